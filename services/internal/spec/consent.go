package spec

import (
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/types/known/timestamppb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

var (
	stancesBySite = []string{"allow", "approve", "refuse"}
	stancesByTime = []string{"wait", "approve", "refuse"}
)

func (s *site) defineConsent(e entry) {
	consent := readConsent(e.value)
	if s.consent != nil {
		e.key.reportTwice("the consent of site "+s.name, s.consentKey)
		return
	}
	s.consent, s.consentKey = consent, e.key
}

func readConsent(n node) *tuttiv1.Consent {
	if n.is(yaml.ScalarNode) {
		return &tuttiv1.Consent{General: n.stance(stancesBySite)}
	}
	f := n.fields("consent", "default", "sites", "time_zone", "freezes", "windows", "outside_windows")
	zone := f.get("time_zone").timeZone()
	consent := &tuttiv1.Consent{
		General:        f.get("default").stance(stancesBySite),
		OutsideWindows: f.get("outside_windows").stance(stancesByTime),
		TimeZone:       zone.String(),
	}
	for _, e := range f.get("sites").definitions("site") {
		e.key.mention(e.name, aSite)
		consent.Exceptions = append(consent.Exceptions, &tuttiv1.Consent_Exception{Site: e.name, Stance: e.value.stance(stancesBySite)})
	}
	for _, item := range f.get("freezes").items() {
		consent.Freezes = append(consent.Freezes, readFreeze(item, zone))
	}
	for _, item := range f.get("windows").items() {
		consent.Windows = append(consent.Windows, readWindow(item))
	}
	if f.has("outside_windows") && len(consent.Windows) == 0 && !f.get("windows").is(yaml.MappingNode) {
		f.byKey["outside_windows"].key.report("outside_windows needs at least one window")
	}
	n.checkCount("consent", len(consent.Freezes), "freezes", maxFreezes)
	n.checkCount("consent", len(consent.Windows), "windows", maxWindows)
	return consent
}

func (n node) stance(words []string) tuttiv1.Stance {
	word, _ := n.keyword(words...)
	return tuttiv1.Stance(tuttiv1.Stance_value["STANCE_"+strings.ToUpper(word)])
}

func readFreeze(n node, zone *time.Location) *tuttiv1.Freeze {
	f := n.fields("a freeze", "from", "until", "reason", "during")
	freeze := &tuttiv1.Freeze{During: f.get("during").stance(stancesByTime)}
	if reason, ok := f.get("reason").text(); ok {
		freeze.Reason = strings.Join(strings.Fields(reason), " ")
	}
	from, begins := f.get("from").moment(zone)
	if begins {
		freeze.From = timestamppb.New(from)
	}
	until, ends := f.need("until").moment(zone)
	freeze.Until = timestamppb.New(until)
	if begins && ends && !until.After(from) {
		f.get("until").report("a freeze must end after it begins (a date alone means the start of that day)")
	}
	return freeze
}

func readWindow(n node) *tuttiv1.Window {
	f := n.fields("a window", "days", "from", "to")
	window := &tuttiv1.Window{Days: f.get("days").weekdays(), ToMinute: minutesPerDay}
	if !f.has("from") && !f.has("to") {
		if !f.has("days") {
			f.reportMissing(`"days", or "from" and "to"`)
		}
		return window
	}
	from, opens := f.need("from").timeOfDay()
	to, closes := f.need("to").timeOfDay()
	window.FromMinute, window.ToMinute = from, to
	switch {
	case opens && from == minutesPerDay:
		f.get("from").report("a window can't open at 24:00: write 00:00, on the next day")
	case opens && closes && from == to:
		f.get("to").report("a window can't close when it opens: for whole days, leave out from and to")
	}
	return window
}
