// Package retry paces the attempts at something that a message waits for. It imports nothing of ours.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// firstPause is the time between the first two attempts.
const firstPause = 50 * time.Millisecond

// LogAgainAfter is the time between two log lines about a failure that lasts.
const LogAgainAfter = 15 * time.Minute

// errAgain stands in for an attempt's error. That may come from a user's code, and backoff gives up on one that wraps its Permanent.
var errAgain = errors.New("the attempt failed")

// Until reports whether attempt succeeded before ctx ended. The pauses double from 50 ms to longest.
//
// It calls failed before each pause. A failure is lasting once the pauses have reached a second, or longest if that is less.
func Until(ctx context.Context, longest time.Duration, attempt func() error, failed func(err error, lasting bool)) bool {
	var cause error
	operation := func() (struct{}, error) {
		cause = attempt()
		if cause != nil {
			return struct{}{}, errAgain
		}
		return struct{}{}, nil
	}
	notify := func(_ error, pause time.Duration) {
		lasting := pause >= min(time.Second, longest)
		failed(cause, lasting)
	}
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstPause, Multiplier: 2, MaxInterval: longest}
	_, err := backoff.Retry(ctx, operation, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0), backoff.WithNotify(notify))
	return err == nil
}
