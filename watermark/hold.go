package watermark

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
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

// EarlyReason says what let a message go early.
type EarlyReason string

// The reasons.
const (
	// EarlyWaived means that every dependency that was behind is waived.
	EarlyWaived EarlyReason = "waived"
	// EarlyStale means that ReleaseStaleAfter had run out.
	EarlyStale EarlyReason = "stale"
)

// Early describes a message that went before its dependencies were known to be past it.
type Early struct {
	Reason EarlyReason
	// Behind has each such dependency. The first is the one that is counted.
	Behind []Standing
}

// holder is who holds a message, and for which dependencies.
type holder struct {
	watch *Watch
	cover *core.Cover
	who   Waiter
}

// waiter is a goroutine that waits with a held message.
type waiter struct {
	woken chan struct{}
	who   Waiter
}

func (w waiter) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

// atClose says what becomes of a wait when its watch or tracker is closed.
type atClose bool

const (
	holdsAtClose atClose = false
	endsAtClose  atClose = true
)

// await returns once the message may go, or with an error if the wait is cut
// short. The first result is nil unless it goes early. The second is for OnHoldEnd, or nil.
// The caller has taken the lock, at now, and await gives it up.
func (h holder) await(ctx context.Context, q reading.Query, timestamp time.Time, closing atClose, now time.Time) (*core.Early, *Hold, error) {
	t, hold := h.watch.tracker, core.NewHold(h.cover, q, timestamp)
	me := waiter{who: h.who}
	// It is judged and enrolled under one lock, so that no reading falls in between.
	for ; ; now = t.lock() {
		early, released := t.core.Release(hold, now)
		cause := ctx.Err()
		if hold.Closed() && (cause != nil || closing == endsAtClose) {
			cause = errors.Join(cause, ErrClosed)
		}
		if released || cause != nil {
			ended, err := h.end(hold, released, cause, now)
			t.unlock()
			return early, ended, err
		}
		if me.woken == nil {
			me.woken = make(chan struct{}, 1)
			t.waiters[hold] = me
		}
		closed, staleAt := h.watch.core.Closed(), hold.StaleAt
		t.unlock()

		if closed {
			h.watch.log.closed.Do(func() { h.watch.logger.Error("Holding every message", ErrClosed, h.who.logFields()) })
		}
		var stale <-chan time.Time
		if !staleAt.IsZero() {
			stale = time.After(staleAt.Sub(now))
		}
		select {
		case <-me.woken:
		case <-stale:
		case <-ctx.Done():
		}
	}
}

// end clears a hold away. The caller holds the lock.
func (h holder) end(hold *core.Hold, released bool, cause error, now time.Time) (*Hold, error) {
	if hold.HeldAt.IsZero() {
		return nil, nil
	}
	t := h.watch.tracker
	delete(t.waiters, hold)
	if released && h.watch.config.OnHoldEnd == nil {
		return nil, nil
	}
	ended := &Hold{
		Position: Position{h.cover.Topic, hold.Partition, hold.Offset}, Since: hold.HeldAt, Duration: now.Sub(hold.HeldAt),
		Blocker: newStanding(hold.Blocker(now), h.who, now), Released: released,
	}
	if released {
		return ended, nil
	}
	t.core.GiveUp(hold, now)
	what := fmt.Sprintf("topic %q partition %d offset %d", h.cover.Topic, hold.Partition, hold.Offset)
	if h.cover.Topic == noTopic {
		what = "catching up"
	}
	return ended, fmt.Errorf("%w: %s was held for %s by %s: %w", ErrHeld, what, now.Sub(hold.Since).Round(time.Millisecond), ended.Blocker, cause)
}
