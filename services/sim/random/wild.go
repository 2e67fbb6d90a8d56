package random

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

func (d dice) wilds() []*member {
	members := d.members(pick(d, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5), d.wildType)
	for i, m := range members {
		for range pick(d, 0, 1, 1, 1, 1, 2) {
			others := slices.Delete(slices.Clone(members), i, i+1)
			d.wildUse(m, providePorts(pick(d, others, others, others, members)...))
		}
		for _, t := range some(d, 8, m.transitions()) {
			t.Takes = pick(d, durationpb.New(0), durationpb.New(0), nil)
		}
	}
	if len(members) <= 3 && d.percent(50) {
		d.addVersions(members, d.between(2, 5-len(members)))
	}
	return members
}

func (d dice) wildUse(m *member, candidates []*tuttiv1.PortRef) {
	places, neededBy := d.wildPlaces(m.lifecycle), some(d, 12, m.transitions())
	if d.percent(15) {
		places, neededBy = nil, several(d, d.between(1, 2), m.transitions())
	}
	providers := several(d, pick(d, 1, 1, 1, 2, 2, 3), candidates)
	if d.percent(5) {
		providers = nil
	}
	m.use(places, neededBy, d.between(1, max(1, len(providers))), providers...)
}

// wildType may be invalid.
func (d dice) wildType() *tuttiv1.Type {
	places := append([]string{absent, up}, []string{"blue", "green", "red"}[:pick(d, 1, 1, 2, 2, 3)]...)
	t := &tuttiv1.Type{Places: places, Initial: absent, Running: up}
	add := func(paths ...[]string) {
		t.Behaviors = append(t.Behaviors, d.behavior(fmt.Sprintf("b%c", 'a'+len(t.GetBehaviors())), paths...))
	}
	// A tour of the places keeps most goals within a component's own reach.
	tour := append(several(d, d.between(1, len(places)-2), places[2:]), absent, up)
	tour = several(d, len(tour), tour)
	for i, from := range tour {
		if d.percent(90) {
			add([]string{from, tour[(i+1)%len(tour)]})
		}
	}
	for range d.between(1, 2) {
		add(d.wildPaths(t)...)
	}
	for _, name := range []string{"service", "config"}[:d.between(1, 2)] {
		provided := d.wildPlaces(t)
		if len(provided) == 0 {
			provided = []string{up}
		}
		t.Provides = append(t.Provides, &tuttiv1.ProvidePort{Name: name, Places: provided})
	}
	switch d.IntN(4) {
	case 0:
		protect(t)
	case 1:
		pick(d, t.GetBehaviors()...).Destructive = true
	}
	return t
}

// wildPaths draws the shape of a behavior, and may add places to the type for it to pass through.
func (d dice) wildPaths(t *tuttiv1.Type) [][]string {
	from, to := pick(d, up, pick(d, t.GetPlaces()...)), pick(d, up, pick(d, t.GetPlaces()...))
	branch := func(stops int) []string {
		path := []string{from}
		for range stops {
			t.Places = append(t.Places, fmt.Sprintf("via%d", len(t.GetPlaces())))
			path = append(path, t.GetPlaces()[len(t.GetPlaces())-1])
		}
		return append(path, to)
	}
	switch d.IntN(6) {
	case 0, 1:
		return [][]string{branch(pick(d, 1, 1, 2, 3)), branch(pick(d, 0, 1, 1))}
	case 2:
		return [][]string{branch(d.between(0, 3))}
	case 3:
		return [][]string{several(d, 3, t.GetPlaces())}
	}
	var edges [][]string
	for range d.between(1, 4) {
		edges = append(edges, several(d, 2, t.GetPlaces()))
	}
	return edges
}

func (d dice) wildPlaces(t *tuttiv1.Type) []string {
	return slices.DeleteFunc(slices.Clone(t.GetPlaces()), func(place string) bool {
		switch place {
		case absent:
			return d.percent(90)
		case up:
			return d.percent(20)
		}
		return d.percent(55)
	})
}
