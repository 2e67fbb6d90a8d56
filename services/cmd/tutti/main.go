// Tutti plans, explains and applies changes to systems that several teams own.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// ballast keeps the collector from running before the heap has a size worth collecting, which most
// commands never reach. It is never touched, and so takes no memory. A served site lets go of it.
var ballast []byte

func main() {
	ballast = make([]byte, 16<<20)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks the command to wind down. A second one ends the process.
	context.AfterFunc(ctx, stop)
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(int(a.run(ctx, os.Args[1:])))
}
