package main

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/rpc"
)

// goalFlags say what a request asks for.
var goalFlags = []string{"goals", "allow", "repair", "join"}

func checkSavedAlone(cmd *cobra.Command) error {
	if cmd.Flags().Changed("plan") && slices.ContainsFunc(goalFlags, cmd.Flags().Changed) {
		return usageErrorf("a saved plan has its goals, so --plan doesn't go with --goals, --allow, --repair or --join")
	}
	return nil
}

// save writes the request and its plan to a file.
func (q *request) save(path string, plan *tuttiv1.Plan) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		if _, err := readSaved(path); err != nil {
			return fmt.Errorf("%w, so it is left as it is; give --out another name", err)
		}
	}
	saved := proto.CloneOf(q.wish)
	saved.Plan = plan
	data, err := protojson.MarshalOptions{Multiline: true, UseProtoNames: true}.Marshal(saved)
	if err != nil {
		return err
	}
	// A file that is written over keeps its mode.
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		if err := os.Chmod(path, 0o600); err != nil {
			return fmt.Errorf("can't keep the plan from other users: %w", err)
		}
	}
	if err := os.WriteFile(path, append(data, '\n'), 0o600); err != nil {
		return fmt.Errorf("can't save the plan: %w", err)
	}
	return nil
}

func readSaved(path string) (*tuttiv1.SavedPlan, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > rpc.MaxMessageBytes {
		return nil, usageErrorf("%s is larger than the limit of %d MiB for a saved plan", path, rpc.MaxMessageBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, usageErrorf("can't read the plan: %w", err)
	}
	saved := &tuttiv1.SavedPlan{}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		err = protojson.Unmarshal(data, saved)
	}
	if err != nil {
		return nil, usageErrorf("%s is not a plan that 'tutti plan --out' has saved: %w", path, err)
	}
	if saved.GetPlan() == nil || len(saved.GetGoals()) == 0 {
		return nil, usageErrorf("%s is not a plan that 'tutti plan --out' has saved", path)
	}
	for _, own := range saved.GetGoals() {
		model.SpellForall(own.GetDocuments()...)
	}
	return saved, nil
}

// load makes a saved request this one, and returns its plan.
func (q *request) load(path string) (_ *tuttiv1.Plan, err error) {
	if q.wish, err = readSaved(path); err != nil {
		return nil, err
	}
	foreign := func(sites []string) error {
		if i := slices.IndexFunc(sites, func(site string) bool { return q.site(site) == nil }); i >= 0 {
			return usageErrorf("%s was planned for site %s, for which this command doesn't speak", path, sites[i])
		}
		return nil
	}
	if err := foreign(slices.Sorted(maps.Keys(q.wish.GetGoals()))); err != nil {
		return nil, err
	}
	return q.wish.GetPlan(), foreign(q.joinedSites())
}
