package spec

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
)

const (
	usualInterval, shortestInterval = 10 * time.Second, 10 * time.Millisecond
	usualProbeTimeout               = 10 * time.Second
	usualFailures                   = 3
	// maxCount bounds the thresholds of probes and of reconciling.
	maxCount = 1000
)

// readProbe comes once the type has its runs, which say where a component can rest.
func (t *lifeCycle) readProbe(n node) {
	if n.empty() {
		return
	}
	f := n.fields("the probe of type "+t.def.GetName(), "run", "failed", "interval", "timeout", "failures", "successes", "grace", "places")
	if f.has("run") && f.get("run").empty() {
		f.get("run").report("the probe of type %s has nothing to run", t.def.GetName())
	}
	t.def.Probe = &tuttiv1.HealthProbe{
		Action:    readAction(f.need("run")),
		Failed:    t.places.one(f.need("failed")),
		Interval:  f.get("interval").durationOr(shortestInterval, usualInterval),
		Timeout:   f.get("timeout").durationOr(time.Millisecond, usualProbeTimeout),
		Failures:  f.get("failures").countOr(1, usualFailures),
		Successes: f.get("successes").countOr(1, 1),
		Grace:     f.get("grace").duration(0),
	}
	t.readProbedPlaces(f.get("places"))
	switch failed := t.def.GetProbe().GetFailed(); {
	case failed == "" || t.compiled == nil:
	case failed == t.def.GetRunning():
		f.get("failed").report("a component that fails can't be recorded in %s, where it is running: name another place", failed)
	case slices.Contains(t.compiled.Resting, failed):
	case t.compiled.Bypassed(failed):
		f.get("failed").report("a component can't rest in %s, which is on one of several parallel branches: name another place", failed)
	default:
		t.def.Stops = []string{failed}
		t.compile()
	}
}

// readProbedPlaces leaves out the running place, in which a probe always applies.
func (t *lifeCycle) readProbedPlaces(n node) {
	probe, places := t.def.GetProbe(), t.places.some(n)
	isDown := func(place string) bool { return place == t.def.GetInitial() || place == probe.GetFailed() }
	if i := slices.IndexFunc(places, isDown); i >= 0 {
		n.report("a component doesn't serve in %s, so it can't be probed there", places[i])
	}
	if !n.present() {
		for _, p := range t.def.GetProvides() {
			places = append(places, p.GetPlaces()...)
		}
	}
	probe.Places = slices.DeleteFunc(model.Distinct(places), func(place string) bool { return isDown(place) || place == t.def.GetRunning() })
}

func (n node) durationOr(least, usual time.Duration) *durationpb.Duration {
	return cmp.Or(n.duration(least), durationpb.New(usual))
}

func (n node) countOr(least, usual int) uint32 {
	count, _ := n.integer(least, maxCount)
	return uint32(cmp.Or(count, usual))
}
