package integration

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

// verification is what the tests read of the JSON of `verify`.
type verification struct {
	Outcome    string
	Judgements []struct {
		Question, Finding, Reason string
		Trace                     struct {
			Steps  []struct{ Event string }
			Stalls []struct {
				Event    string
				WaitsFor string `json:"waits_for"`
			}
		}
	}
}

// tamper copies upgrade.plan to edited.plan, with a change.
func (c *chain) tamper(change func(*tuttiv1.Plan)) {
	c.t.Helper()
	saved := &tuttiv1.SavedPlan{}
	c.check(protojson.Unmarshal([]byte(c.read("upgrade.plan")), saved))
	change(saved.GetPlan())
	c.write("edited.plan", "\ufeff"+strings.ReplaceAll(protojson.Format(saved), "\n", "\r\n"))
}

// forget takes a site out of a plan, with all that waits for it and that it waits for.
func forget(plan *tuttiv1.Plan, site string) {
	plan.Sites = slices.DeleteFunc(plan.Sites, func(part *tuttiv1.SitePlan) bool { return part.GetSite() == site })
	for _, part := range plan.GetSites() {
		part.Order = slices.DeleteFunc(part.Order, func(e *tuttiv1.Edge) bool { return strings.HasPrefix(e.GetUser(), site+"/") })
	}
}

func TestAPlanEditedByHandIsVerifiedAsItIsWritten(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"in one process", "served"} {
		t.Run(mode, func(t *testing.T) {
			c := newChain(t, plainTCP)
			tutti := func(code int, args ...string) result {
				return run(t, command(t, c.dir, append(args, "types.yaml", "data.yaml", "api.yaml", "web.yaml")...), code)
			}
			if mode == "served" {
				c.start()
				tutti = c.data.run
			}
			tutti(0, "plan", "--goals", "db-v2.yaml", "--out", "upgrade.plan")
			c.says(tutti(0, "verify", "--plan", "upgrade.plan"), "Verified", "Total time: 6s", "6s web/shop.http", "2s data/db.sql")

			c.tamper(func(plan *tuttiv1.Plan) {
				plan.Sites[0].Order = append(plan.Sites[0].Order, &tuttiv1.Edge{
					Before: &tuttiv1.EventRef{Component: "data/db", Kind: tuttiv1.EventKind_EVENT_KIND_END, Name: "migrate"},
					After:  &tuttiv1.EventRef{Component: "api/api", Kind: tuttiv1.EventKind_EVENT_KIND_START, Name: "stop"},
				})
			})
			stuck := decode[verification](t, tutti(3, "verify", "--plan", "edited.plan", "--output", "json")).Judgements[0]
			if got := fmt.Sprint(stuck.Finding, len(stuck.Trace.Steps), stuck.Trace.Stalls[:2]); got !=
				"broken6 [{api/api#0:start:stop data/db#0:end:migrate} {data/db#0:leave:running api/api#0:end:stop}]" {
				t.Errorf("the deadlock is %s", got)
			}
			c.says(tutti(1, "apply", "--plan", "edited.plan"), "was refused")

			// The user that is left out is at a site that the plan no longer has.
			c.tamper(func(plan *tuttiv1.Plan) { forget(plan, "web") })
			c.says(tutti(3, "verify", "--plan", "edited.plan"), "holds it finishes",
				"web/shop.backend can be active without the providers that it needs", "in 1 step: api/api stop leave serving")

			c.tamper(func(plan *tuttiv1.Plan) { plan.Sites[0].Components[0].Steps[0].Behavior = "halt" })
			c.says(tutti(2, "verify", "--plan", "edited.plan"), "api/api: type service has no behavior halt")
			c.tamper(func(plan *tuttiv1.Plan) { plan.Sites[0].Order[0].Before.Step = 7 })
			c.says(tutti(2, "verify", "--plan", "edited.plan"), "#7:", "is no event of its steps")
			c.write("edited.plan", strings.Replace(c.read("upgrade.plan"), `"order"`, `"ordre"`, 1))
			c.says(tutti(2, "verify", "--plan", "edited.plan"), `unknown field "ordre"`)
			c.wantRan()

			tutti(0, "apply", "--plan", "upgrade.plan")
			c.says(tutti(1, "verify", "--plan", "upgrade.plan"), "has moved since the plan was made")
		})
	}
}

// keep gives a site one more file, from its next start.
func (c *chain) keep(s *servedSite, properties string) {
	c.t.Helper()
	name := filepath.Join("kept", s.name+".yaml")
	c.write(name, properties)
	s.paths = append(s.paths, name)
}

func TestASitesPropertiesBindAnotherTeamsChange(t *testing.T) {
	c := newChain(t, mutualTLS)
	// The shop is down for as long as its providers' actions take, which web never hears of.
	c.keep(c.web, "sites: {web: {properties: {brief: {max_outage: 5s}}}}")
	c.start()
	c.says(c.data.run(1, "plan", "--goals", "db-v2.yaml"), "This plan can't be applied", "web/shop.http can be down for 6s")
	refused := c.report(c.data, 1, "apply", "--goals", "db-v2.yaml", "--yes", "--id", "blind")
	expectText(t, refused.Reason, "the plan breaks the property brief of site web")
	c.wantRan()
	c.data.run(0, "apply", "--goals", "lamp.yaml", "--yes")

	c.says(c.data.run(3, "verify", "--goals", "db-v2.yaml", "--property", "{first: web/shop:behavior=stop, then: db:behavior=update}"),
		"broken web/brief", "holds web/shop:behavior=stop before data/db:behavior=update")
	c.says(c.data.run(2, "verify", "--goals", "db-v2.yaml", "--property", "never: web/shop:status=gone"), `web/shop has no place "gone"`)
	c.says(run(t, c.data.commandBy("viewer@data", "verify", "--goals", "db-v2.yaml"), 1), "takes the role operator")

	c.web.kill()
	c.edit("kept/web.yaml", "5s", "6s")
	c.start()
	c.data.run(0, "apply", "--goals", "db-v2.yaml", "--yes")
	c.wantRan(append([]string{"lamp-light"}, chainUpgrade...)...)
}

func TestTwoChangesCannotBreakAPropertyTogether(t *testing.T) {
	c := newChain(t, plainTCP)
	// The lamp and the sign aren't connected, so nothing else brings their sites into one change.
	c.data.peers, c.web.peers = append(c.data.peers, "web"), append(c.web.peers, "data")
	for _, s := range []*servedSite{c.data, c.web} {
		c.keep(s, "properties: {one-light: {never: [data/lamp:status=lit, web/sign:status=lit]}}")
	}
	c.start()
	open := c.gate("lamp-light")
	lamp := c.begin(c.data.command("apply", "--goals", "lamp.yaml", "--yes"))
	c.awaitAction("lamp-light")
	sign := c.begin(c.web.command("apply", "--goals", "sign.yaml", "--yes", "--id", "sign"))
	sign.await("Submitted")
	c.awaitState(c.web, "sign", "waiting")
	open()
	lamp.end(0)
	c.says(sign.end(1), "the plan breaks the property one-light: it can reach data/lamp:status=lit with web/sign:status=lit")
	c.wantRan("lamp-light")
}

func TestAPropertyAboutASiteOutOfReachIsNeverTakenToHold(t *testing.T) {
	c := newChain(t, plainTCP)
	c.keep(c.data, "properties: {one-light: {never: [lamp:status=lit, web/sign:status=lit]}}")
	c.start()
	c.says(c.data.run(1, "apply", "--goals", "lamp.yaml", "--yes"), "a property names a site that can't be asked", "site data has no peer named web")
	c.wantRan()
}
