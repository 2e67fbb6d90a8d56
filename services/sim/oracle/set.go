package oracle

import (
	"fmt"
	"iter"
	"math/bits"
	"slices"
)

// set holds indexes below setCapacity: of places, ports, versions, transitions, behaviors or goals.
type set uint64

const setCapacity = 64

func only(i int) set  { return 1 << i }
func below(n int) set { return 1<<n - 1 }

func (s set) has(i int) bool        { return s&only(i) != 0 }
func (s set) covers(other set) bool { return other&^s == 0 }
func (s set) size() int             { return bits.OnesCount64(uint64(s)) }
func (s set) first() int            { return bits.TrailingZeros64(uint64(s)) }

func (s set) members() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest := s; rest != 0 && yield(rest.first()); {
			rest &= rest - 1
		}
	}
}

func indexOf(kind, name string, among []string) (int, error) {
	i := slices.Index(among, name)
	if i < 0 {
		return 0, fmt.Errorf("unknown %s %q", kind, name)
	}
	return i, nil
}

func setOf(kind string, names, among []string) (set, error) {
	var s set
	for _, name := range names {
		i, err := indexOf(kind, name, among)
		if err != nil {
			return 0, err
		}
		s |= only(i)
	}
	return s, nil
}

// checkNames makes sure that a set can tell the names apart.
func checkNames(kind string, names []string) error {
	if len(names) > setCapacity {
		return fmt.Errorf("%w: %d %s names", ErrTooLarge, len(names), kind)
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("%s %q is named twice", kind, name)
		}
	}
	return nil
}

func namesOf[T interface{ GetName() string }](items []T) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.GetName()
	}
	return names
}
