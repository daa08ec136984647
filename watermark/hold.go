package watermark

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
)

// Hold is a wait that has ended.
type Hold struct {
	Position Position
	Since    time.Time
	Duration time.Duration
	// Blocker is the last dependency to hold the message, as it stood then.
	Blocker Standing
	// Released is false if the wait was cut short, and the message given up to be
	// delivered again. A released one is judged once more as it is handed over.
	Released bool
}

// atClose says what becomes of a wait when its watch or tracker is closed.
type atClose bool

const (
	// holdsAtClose is for a gate. An error would nack the message, which would only come again.
	holdsAtClose atClose = false
	// endsAtClose is for Wait and CatchUp, whose callers get ErrClosed.
	endsAtClose atClose = true
)

// waitResult is how a wait has ended.
type waitResult struct {
	// err is nil if the message may go.
	err error
	// early is nil unless it goes early.
	early *core.EarlyRelease
	// hold is for OnHoldEnd. It is nil if the message was never held, and may be if there is no OnHoldEnd.
	hold *Hold
}

// await returns once a message may go, or its wait is cut short. The caller has taken the lock, at now, and await gives it up.
//
// The message is judged and made a waiter under one lock, so that no reading falls in between.
// To be woken releases nothing: each time, the message is judged again.
func (w *Watch) await(ctx context.Context, msg *core.Message, closing atClose, now time.Time) waitResult {
	var woken <-chan struct{}
	for {
		result, over := w.tryRelease(ctx, msg, closing, now)
		if over {
			w.driver.Unlock()
			return result
		}
		if woken == nil {
			woken = w.driver.AddWaiter(msg)
		}
		closed := w.state.Closed()
		wakeAt := msg.WakeAt
		w.driver.Unlock()

		if closed {
			w.log.HoldingAll(msg, ErrClosed)
		}
		var due <-chan time.Time
		if !wakeAt.IsZero() {
			due = time.After(wakeAt.Sub(now))
		}
		select {
		case <-woken:
		case <-due:
		case <-ctx.Done():
		}
		now = w.driver.Lock()
	}
}

// tryRelease judges a message once, and reports whether its wait is over. The caller holds the lock.
func (w *Watch) tryRelease(ctx context.Context, msg *core.Message, closing atClose, now time.Time) (result waitResult, over bool) {
	early, released := w.driver.Machine.Release(msg, now)
	if released {
		w.driver.RemoveWaiter(msg)
		result.early = early
		if !msg.HeldAt.IsZero() && w.config.OnHoldEnd != nil {
			result.hold = newHold(msg, true, now)
		}
		return result, true
	}

	cause := ctx.Err()
	if msg.Closed() && (cause != nil || closing == endsAtClose) {
		cause = errors.Join(cause, ErrClosed)
	}
	if cause == nil {
		return result, false
	}
	w.driver.RemoveWaiter(msg)
	result.hold = newHold(msg, false, now)
	result.err = errCutShort(result.hold, now.Sub(msg.Since), cause)
	w.driver.Machine.GiveUp(msg, now)
	return result, true
}

// newHold describes a hold that ends now. The caller holds the lock.
func newHold(msg *core.Message, released bool, now time.Time) *Hold {
	return &Hold{
		Position: Position{Topic: msg.Cursor.Topic.Name, Partition: msg.Partition, Offset: msg.Offset},
		Since:    msg.HeldAt,
		Duration: now.Sub(msg.HeldAt),
		Blocker:  newStanding(msg.Blocker(now), now),
		Released: released,
	}
}

// errCutShort says what was held, for how long and by whom, and why the wait has ended.
func errCutShort(hold *Hold, waited time.Duration, cause error) error {
	p := hold.Position
	what := fmt.Sprintf("topic %q partition %d offset %d", p.Topic, p.Partition, p.Offset)
	if p.Topic == noTopic {
		what = "catching up"
	}
	return fmt.Errorf("%w: %s was held for %s by %s: %w", ErrHeld, what, waited.Round(time.Millisecond), hold.Blocker, cause)
}
