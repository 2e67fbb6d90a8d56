package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tutti-mesh/tutti/services/internal/model"
	"github.com/tutti-mesh/tutti/services/internal/render"
	"github.com/tutti-mesh/tutti/services/internal/spec"
)

// exitCode is also an error: a command that has said all there is to say returns its code.
type exitCode int

const (
	exitSuccess exitCode = iota
	exitFailure
	exitBadInput
	exitConflict
	exitUndecided
	exitWaiting
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// usageError is a mistake on the command line.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func (e usageError) Unwrap() error { return e.error }

// waitError is what a command has left to happen without it.
type waitError struct{ error }

var errInterrupted = errors.New("interrupted")

func isCancellation(err error) bool {
	return errors.Is(err, context.Canceled) || status.Code(err) == codes.Canceled
}

// report shows a command's error, and returns the exit code for it.
func (a *app) report(err error) exitCode {
	if code, ok := errors.AsType[exitCode](err); ok {
		return code
	}
	code, failure := exitFailure, render.Failure{Outcome: render.OutcomeError, Error: plainMessage(err), Blockers: render.NewBlockers(model.Blockers(err))}
	text := "tutti: " + failure.Error + "\n"
	if invalid, ok := errors.AsType[*spec.Error](err); ok {
		code, failure, text = exitBadInput, render.NewInvalid(invalid.Problems), render.Problems(invalid.Problems)
	} else if errors.As(err, new(usageError)) || status.Code(err) == codes.InvalidArgument {
		code, failure.Outcome = exitBadInput, render.OutcomeInvalid
	} else if errors.As(err, new(waitError)) || slices.ContainsFunc(model.Blockers(err), render.NeedsPerson) || slices.ContainsFunc(model.Blockers(err), model.AwaitsProbe) {
		code = exitWaiting
	}
	fmt.Fprint(a.stderr, text)
	if a.output != textOutput && !a.printed {
		_ = a.print(failure, func() string { return render.MarkdownFailure(text) }) // The cause is on standard error already.
	}
	return code
}

// plainMessage leaves out the code with which gRPC prefixes a service's message.
func plainMessage(err error) string {
	type remoteError interface {
		error
		GRPCStatus() *status.Status
	}
	if remote, ok := errors.AsType[remoteError](err); ok {
		return strings.Replace(err.Error(), remote.Error(), remote.GRPCStatus().Message(), 1)
	}
	return err.Error()
}
