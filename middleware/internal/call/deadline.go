package call

import (
	"context"
	"sync/atomic"
	"time"
)

// withTimeLeft returns the handler's context after a wait. It has the time that was left
// when the message came to the gate, and still ends with the subscription.
func (c *call) withTimeLeft(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.deadline.IsZero() && ctx.Err() == nil {
		return ctx, func() {}
	}
	ctx, stop := c.Source.WhileRead(ctx)
	if c.deadline.IsZero() {
		return ctx, stop
	}
	ctx, cancel := context.WithTimeout(ctx, max(c.timeLeft, c.allowance))
	return ctx, func() {
		cancel()
		stop()
	}
}

// isPastDeadline reports whether the deadline of the middleware outside has passed since the message came.
func (c *call) isPastDeadline() bool {
	return c.timeLeft > 0 && !time.Now().Before(c.deadline)
}

// longest is the longest of the durations that it was told. It is safe for concurrent use.
type longest struct{ nanoseconds atomic.Int64 }

func (l *longest) note(d time.Duration) {
	for {
		before := l.nanoseconds.Load()
		if int64(d) <= before || l.nanoseconds.CompareAndSwap(before, int64(d)) {
			return
		}
	}
}

func (l *longest) get() time.Duration { return time.Duration(l.nanoseconds.Load()) }
