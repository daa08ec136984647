package watermark

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// EarlyReason says what let a message go early.
type EarlyReason string

// The reasons.
const (
	// EarlyWaived means that every dependency that was behind is waived.
	EarlyWaived EarlyReason = "waived"
	// EarlyStale means that ReleaseStaleAfter had run out.
	EarlyStale EarlyReason = "stale"
	// EarlySkipped means that a dependency has committed past the message without reading it, or what was made
	// from it: it started later, or retention had deleted that. No wait would help. It gives way to the two above.
	EarlySkipped EarlyReason = "skipped"
	// EarlyUnproven means that a dependency has committed past the message, but may have started at the newest
	// offset and never read it. It may well have the data, so [Early.Lacks] is false. It gives way to the others.
	EarlyUnproven EarlyReason = "unproven"
)

var earlyReasons = [...]EarlyReason{core.Stale: EarlyStale, core.Waived: EarlyWaived, core.Skipped: EarlySkipped, core.Unproven: EarlyUnproven}

// Early describes a message that went before its dependencies were known to be past it, or that one has skipped or may have.
type Early struct {
	Reason EarlyReason
	// Behind has each such dependency. The first is the one that is counted.
	// A dependency for which the message is only unproven has the state [StateClear].
	Behind []Standing
}

// Lacks reports whether a dependency that has the group, in any stage, is behind the message or has skipped it.
func (e Early) Lacks(group string) bool {
	if e.Reason == EarlyUnproven {
		return false
	}
	return slices.ContainsFunc(e.Behind, func(s Standing) bool {
		return s.State != StateClear && slices.Contains(s.Dependency.Groups(), group)
	})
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
func (w *Watch) await(ctx context.Context, hold *core.Message, closing atClose, now time.Time) (*core.EarlyRelease, *Hold, error) {
	t := w.tracker
	var woken chan struct{}
	// It is judged and enrolled under one lock, so that no reading falls in between.
	for ; ; now = t.lock() {
		early, released := t.core.Release(hold, now)
		cause := ctx.Err()
		if hold.Closed() && (cause != nil || closing == endsAtClose) {
			cause = errors.Join(cause, ErrClosed)
		}
		if released || cause != nil {
			ended, err := w.endHold(hold, released, cause, now)
			t.unlock()
			return early, ended, err
		}
		if woken == nil {
			woken = make(chan struct{}, 1)
			t.waiters[hold] = woken
		}
		closed, wakeAt := w.core.Closed(), hold.WakeAt
		t.unlock()

		if closed {
			w.log.closed.Do(func() { w.logger.Error("Holding every message", ErrClosed, waiterFields(hold)) })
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
	}
}

// endHold clears a hold away. The caller holds the lock.
func (w *Watch) endHold(hold *core.Message, released bool, cause error, now time.Time) (*Hold, error) {
	if hold.HeldAt.IsZero() {
		return nil, nil
	}
	t := w.tracker
	delete(t.waiters, hold)
	if released && w.config.OnHoldEnd == nil {
		return nil, nil
	}
	topic := hold.Cursor.Cover.Topic
	ended := &Hold{
		Position: Position{topic, hold.Partition, hold.Offset}, Since: hold.HeldAt, Duration: now.Sub(hold.HeldAt),
		Blocker: newStanding(hold.Blocker(now), now), Released: released,
	}
	if released {
		return ended, nil
	}
	t.core.GiveUp(hold, now)
	what := fmt.Sprintf("topic %q partition %d offset %d", topic, hold.Partition, hold.Offset)
	if topic == noTopic {
		what = "catching up"
	}
	return ended, fmt.Errorf("%w: %s was held for %s by %s: %w", ErrHeld, what, now.Sub(hold.Since).Round(time.Millisecond), ended.Blocker, cause)
}
