// Tutti plans, explains and applies changes to systems that several teams own.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	if os.Getpid() == 1 {
		// Without a child, the command still works here.
		if code, err := actAsInit(); err == nil {
			os.Exit(code)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks the command to wind down. A second one ends the process.
	context.AfterFunc(ctx, stop)
	a := &app{stdin: os.Stdin, stdout: screen{os.Stdout}, stderr: screen{os.Stderr}}
	os.Exit(int(a.run(ctx, os.Args[1:])))
}
