// Package ballast keeps the collector from running before the heap is worth collecting, which for
// most commands is never. It imports next to nothing, and so is set up before the packages that allocate.
package ballast

import "runtime"

// It is never touched, and so takes no memory.
var weight []byte //nolint:unused // It only has to be there.

func init() {
	// A keeper has one thread, and allocates too little for this to pay.
	if runtime.GOMAXPROCS(0) > 1 {
		weight = make([]byte, 16<<20)
	}
}

// Drop is for a process that runs for long, and should stay small.
func Drop() { weight = nil }
