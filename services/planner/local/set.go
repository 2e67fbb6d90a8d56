package local

import "strings"

// Set is an immutable set of small numbers. It is a string so that it can be compared and hashed.
type Set string

// SetOf returns the numbers below n that pass the test.
func SetOf(n int, member func(int) bool) Set {
	bits := make([]byte, (n+7)/8)
	for i := range n {
		if member(i) {
			bits[i/8] |= 1 << (i % 8)
		}
	}
	return Set(strings.TrimRight(string(bits), "\x00"))
}

// Has reports whether i is in the set.
func (s Set) Has(i int) bool { return i/8 < len(s) && s[i/8]&(1<<(i%8)) != 0 }

// With returns the set with i added.
func (s Set) With(i int) Set {
	bits := make([]byte, max(len(s), i/8+1))
	copy(bits, s)
	bits[i/8] |= 1 << (i % 8)
	return Set(bits)
}

func (s Set) union(other Set) Set {
	if len(s) < len(other) {
		s, other = other, s
	}
	bits := []byte(s)
	for i := range len(other) {
		bits[i] |= other[i]
	}
	return Set(bits)
}

// meets reports whether two sets have a number in common.
func (s Set) meets(other Set) bool {
	for i := range min(len(s), len(other)) {
		if s[i]&other[i] != 0 {
			return true
		}
	}
	return false
}

// within reports whether s is a subset of other.
func (s Set) within(other Set) bool {
	for i := range len(s) {
		if i >= len(other) || s[i]&^other[i] != 0 {
			return false
		}
	}
	return true
}
