package game

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	tuttiv1 "github.com/tutti-mesh/tutti/gen/tutti/v1"
)

const (
	defaultBackoff = time.Second
	// longestPause ends the doubling. A backoff that is longer to begin with stays as it is.
	longestPause = 5 * time.Minute
)

// nextRetry returns nil if the action has used its retries up. It has no time yet.
func (t *task) nextRetry() *tuttiv1.Retry {
	if t.retried >= t.Transition.GetRetries() {
		return nil
	}
	pause := defaultBackoff
	if backoff := t.Transition.GetBackoff(); backoff != nil {
		pause = backoff.AsDuration()
	}
	for n := t.retried; n > 0 && 0 < pause && pause < longestPause; n-- {
		pause = min(2*pause, longestPause)
	}
	return &tuttiv1.Retry{Number: t.retried + 1, Limit: t.Transition.GetRetries(), Pause: durationpb.New(pause)}
}

// timePause says when a failure's pause ends. That is by this site's clock, which entries' times may
// be ahead of. A clock that is set back doesn't stretch what is left beyond a whole pause.
func (t *task) timePause(now time.Time) {
	retry := t.failure.GetRetry()
	if retry == nil {
		return
	}
	latest := now.Add(retry.GetPause().AsDuration())
	if retry.GetAt() == nil {
		retry.At = timestamppb.New(latest)
	}
	if t.wake.IsZero() {
		t.wake = retry.GetAt().AsTime()
	}
	if t.wake.After(latest) {
		t.wake = latest
	}
}

// pausing is false once a person has asked for the retry.
func (t *task) pausing(now time.Time) bool { return !t.retry && t.wake.After(now) }
