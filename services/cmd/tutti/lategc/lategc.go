// Package lategc puts the first collection off until the heap is worth collecting, which for most
// commands is never. As a package of its own, it is set up before the others have filled the first 4 MiB.
package lategc

import (
	"runtime"
	"runtime/debug"
)

// firstPercent puts it at 32 MiB instead of 4.
const firstPercent = 800

var usualPercent = debug.SetGCPercent(firstPercent)

func init() {
	// The first collection finds this object dead.
	runtime.AddCleanup(new(*byte), func(struct{}) { Cancel() }, struct{}{})
}

// Cancel has the collector run as usual. A process that runs for long calls it, to stay small.
func Cancel() { debug.SetGCPercent(usualPercent) }
