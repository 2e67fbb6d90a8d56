package executor

import (
	"sync"

	"github.com/tutti-mesh/tutti/services/executor/game"
)

// inbox holds what a game hasn't been told yet. Putting never blocks, so a slow disk holds up no peer.
type inbox struct {
	// filled has a value when there may be something to take.
	filled chan struct{}

	mu     sync.Mutex
	inputs []func(*game.Game)
}

func newInbox() *inbox { return &inbox{filled: make(chan struct{}, 1)} }

func (in *inbox) put(input func(*game.Game)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.inputs = append(in.inputs, input)
	select {
	case in.filled <- struct{}{}:
	default:
	}
}

func (in *inbox) take() []func(*game.Game) {
	in.mu.Lock()
	defer in.mu.Unlock()
	inputs := in.inputs
	in.inputs = nil
	return inputs
}
