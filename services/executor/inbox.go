package executor

import "sync"

// input is something for a part to take in between two moves.
type input struct {
	apply func(*part)
	// done, if there is one, has room for the news that the input's effects are stored and shown.
	done chan<- error
}

func answer(inputs []input, err error) {
	for _, in := range inputs {
		if in.done != nil {
			in.done <- err
		}
	}
}

// inbox holds what a part hasn't taken in yet. Putting never blocks, so a slow disk holds up no peer.
type inbox struct {
	// filled has a value when there may be something to take.
	filled chan struct{}

	mu     sync.Mutex
	inputs []input
}

func newInbox() *inbox { return &inbox{filled: make(chan struct{}, 1)} }

func (in *inbox) put(next input) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.inputs = append(in.inputs, next)
	in.nudge()
}

// nudge has the part make a move, though there may be nothing to take.
func (in *inbox) nudge() {
	select {
	case in.filled <- struct{}{}:
	default:
	}
}

func (in *inbox) take() []input {
	in.mu.Lock()
	defer in.mu.Unlock()
	inputs := in.inputs
	in.inputs = nil
	return inputs
}

func (in *inbox) empty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.inputs) == 0
}
