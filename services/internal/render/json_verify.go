package render

import (
	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/verify"
)

// Verification is the document of `verify`. Its outcome is `holds`, `broken` or `undecided`.
type Verification struct {
	Outcome    Outcome     `json:"outcome"`
	Judgements []judgement `json:"judgements"`
	Bounds     *bounds     `json:"bounds,omitzero"`
	Untimed    []untimed   `json:"untimed,omitempty"`
}

// untimed is an action with no `takes`. Its basis is `timeout`, `past_runs`, `no_command` or `nothing`.
type untimed struct {
	traceStep
	Basis string `json:"basis"`
}

type judgement struct {
	Question string   `json:"question"`
	Name     string   `json:"name,omitzero"`
	Site     string   `json:"site,omitzero"`
	Rule     string   `json:"rule,omitzero"`
	Finding  string   `json:"finding"`
	Reason   string   `json:"reason,omitzero"`
	Trace    *witness `json:"trace,omitzero"`
}

type witness struct {
	Steps    []traceStep `json:"steps"`
	Shortest bool        `json:"shortest"`
	Stalls   []stall     `json:"stalls,omitempty"`
	Slow     []traceStep `json:"slow,omitempty"`
}

type traceStep struct {
	Event       string `json:"event,omitzero"`
	Behavior    string `json:"behavior,omitzero"`
	Site        string `json:"site,omitzero"`
	Instruction string `json:"instruction,omitzero"`
}

type stall struct {
	traceStep
	WaitsFor string `json:"waits_for"`
}

type bounds struct {
	Time         secondsRange    `json:"time"`
	Outages      []longestOutage `json:"outages"`
	Actions      *countRange     `json:"actions"`
	TimedActions *countRange     `json:"timed_actions,omitzero"`
}

// secondsRange has null for no limit.
type secondsRange struct {
	Least *float64 `json:"least_seconds"`
	Most  *float64 `json:"most_seconds"`
}

type longestOutage struct {
	Component string `json:"component"`
	Port      string `json:"port"`
	secondsRange
	StaysDown bool `json:"stays_down"`
}

type countRange struct {
	Least uint32 `json:"least"`
	Most  uint32 `json:"most"`
}

// NewVerification converts one.
func NewVerification(v *tuttiv1.Verification) Verification {
	document := Verification{Outcome: Outcome(findingName(verify.Worst(v))), Judgements: convert(v.GetJudgements(), newJudgement)}
	for _, u := range v.GetUntimed() {
		document.Untimed = append(document.Untimed, untimed{newTraceStep(u.GetAction()), model.EnumName(u.GetBasis(), "TIME_BASIS_")})
	}
	if b := v.GetBounds(); b != nil {
		document.Bounds = &bounds{
			Time: newSecondsRange(b.GetTime()), Actions: newCountRange(b.GetActions()), TimedActions: newCountRange(b.GetTimedActions()),
			Outages: convert(b.GetOutages(), func(o *tuttiv1.LongestOutage) longestOutage {
				return longestOutage{o.GetPort().GetComponent(), o.GetPort().GetPort(), newSecondsRange(o.GetLongest()), o.GetStaysDown()}
			}),
		}
	}
	return document
}

func newJudgement(j *tuttiv1.Judgement) judgement {
	document := judgement{
		Question: model.EnumName(j.GetQuestion(), "QUESTION_"), Finding: findingName(j.GetFinding()), Reason: j.GetReason(),
	}
	if p := j.GetProperty(); p != nil {
		document.Name, document.Site, document.Rule = p.GetName(), p.GetSite(), Text{Full: true}.rule(p)
	}
	if trace := j.GetTrace(); trace != nil {
		document.Trace = &witness{
			Steps: convert(trace.GetSteps(), newTraceStep), Shortest: trace.GetShortest(), Slow: convert(trace.GetSlow(), newTraceStep),
			Stalls: convert(trace.GetStalls(), func(s *tuttiv1.Stall) stall { return stall{newTraceStep(s.GetStep()), s.GetWaitsFor()} }),
		}
	}
	return document
}

func newTraceStep(s *tuttiv1.TraceStep) traceStep {
	step := traceStep{Behavior: s.GetBehavior(), Site: s.GetSite(), Instruction: s.GetInstruction()}
	if s.GetEvent() != nil {
		step.Event = model.EventOf(s.GetEvent()).String()
	}
	return step
}

func newSecondsRange(r *tuttiv1.TimeRange) secondsRange {
	end := func(d *durationpb.Duration) *float64 {
		if d == nil {
			return nil
		}
		return new(seconds(d))
	}
	return secondsRange{end(r.GetLeast()), end(r.GetMost())}
}

func newCountRange(r *tuttiv1.CountRange) *countRange {
	if r == nil {
		return nil
	}
	return &countRange{r.GetLeast(), r.GetMost()}
}
