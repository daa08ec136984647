// Package retry paces the attempts at something that a message waits for. It imports nothing of ours.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// errAgain stands in for the cause. That may come from a user's code, and backoff gives up on one that wraps its Permanent.
var errAgain = errors.New("the attempt failed")

// Until reports whether attempt succeeded before ctx ended. The pauses double from 50 ms to longest.
// A failure is lasting once they have reached a second, or longest if that is less.
func Until(ctx context.Context, longest time.Duration, attempt func() error, failed func(err error, lasting bool)) bool {
	var cause error
	_, err := backoff.Retry(ctx, func() (_ struct{}, err error) {
		if cause = attempt(); cause != nil {
			err = errAgain
		}
		return
	},
		backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, Multiplier: 2, MaxInterval: longest}),
		backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(_ error, pause time.Duration) { failed(cause, pause >= min(time.Second, longest)) }))
	return err == nil
}
