package spec

import (
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone files.
)

const minutesPerDay = 24 * 60

var dayNames = []string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}

// timeZone is UTC for a value that is absent or bad.
func (n node) timeZone() *time.Location {
	name, ok := n.text()
	if !ok {
		return time.UTC
	}
	zone, err := time.LoadLocation(name)
	// Local would mean one thing where the files are read, and another where they are judged.
	if err != nil || zone == time.Local {
		n.report("there is no time zone %s: write one such as UTC or Europe/Paris", quote(name))
		return time.UTC
	}
	return zone
}

// moment reads a date, with or without a time. With no offset, it is in the given zone.
func (n node) moment(zone *time.Location) (time.Time, bool) {
	text, ok := n.text()
	if !ok {
		return time.Time{}, false
	}
	for _, clock := range []string{"", "T15:04", "T15:04:05", "T15:04Z07:00", "T15:04:05Z07:00"} {
		if t, err := time.ParseInLocation(time.DateOnly+clock, strings.Replace(text, " ", "T", 1), zone); err == nil {
			return t, true
		}
	}
	n.report("%s must be a date such as 2027-01-04, 2027-01-04 08:00 or 2027-01-04T08:00:00+01:00, not %s", n.label, quote(text))
	return time.Time{}, false
}

// timeOfDay returns minutes after midnight.
func (n node) timeOfDay() (uint32, bool) {
	text, ok := n.text()
	if !ok {
		return 0, false
	}
	if text == "24:00" {
		return minutesPerDay, true
	}
	t, err := time.Parse("15:04", text)
	if err != nil {
		n.report("%s must be a time of day from 00:00 to 24:00, not %s", n.label, quote(text))
		return 0, false
	}
	return uint32(t.Hour()*60 + t.Minute()), true
}

// weekdays reads days and ranges of days, such as `fri-mon`. An absent value is every day.
func (n node) weekdays() []uint32 {
	if !n.present() {
		return []uint32{0, 1, 2, 3, 4, 5, 6}
	}
	problems := len(n.file.problems)
	var days []uint32
	for _, item := range n.items() {
		text, ok := item.text()
		if !ok {
			continue
		}
		from, to, isRange := strings.Cut(text, "-")
		if !isRange {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			item.report("%s is not a day such as mon or monday, nor a range such as mon-fri", quote(text))
			continue
		}
		for i := range (last-first+7)%7 + 1 {
			days = append(days, uint32(first+i)%7)
		}
	}
	if len(days) == 0 && len(n.file.problems) == problems {
		n.report("days needs at least one day: for every day, leave it out")
	}
	slices.Sort(days)
	return slices.Compact(days)
}

// weekday finds a day by its first three letters or more, or returns -1.
func weekday(text string) int {
	text = strings.ToLower(strings.TrimSpace(text))
	return slices.IndexFunc(dayNames, func(name string) bool { return len(text) >= 3 && strings.HasPrefix(name, text) })
}
