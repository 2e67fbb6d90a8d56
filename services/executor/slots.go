package executor

// Slots limits how many actions run at once.
type Slots struct{ limit uint }

// NewSlots returns that many slots, or nil for 0.
func NewSlots(limit uint) *Slots {
	if limit == 0 {
		return nil
	}
	return &Slots{limit}
}
