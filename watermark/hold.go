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
)

// Early describes a message that went before its dependencies were known to be past it.
type Early struct {
	Reason EarlyReason
	// Behind has each such dependency. The first is the one that is counted.
	Behind []Standing
}

// hold is a delivery inside Wait.
type hold struct {
	core.Waiter

	cursor  *Cursor
	blocker *entry // Nil until the message has been held.
	verdict core.Verdict
	heldAt  time.Time
}

// Wait returns once the message may be handed over. The result is nil unless it
// goes early. The timestamp is the record's, for ReleaseStaleAfter, or zero if it has none.
//
// Wait may be called again, to judge anew a message that couldn't be handed over
// at once. A closed tracker holds the message until ctx ends. Errors are those of [Tracker.Wait].
func (d *Delivery) Wait(ctx context.Context, timestamp time.Time) (*Early, error) {
	if d.query.Partition < 0 || d.query.Offset < 0 {
		return nil, fmt.Errorf("%w: %w", ErrHeld, errNegative(d.position()))
	}
	for {
		h := &hold{Waiter: core.Waiter{Query: d.query, Bell: core.NewBell()}, cursor: d.cursor}
		behind, err := d.await(ctx, h, timestamp)
		// The callback takes time, in which the watermark may fall.
		if called := d.end(ctx, h, err); err != nil || !called {
			return d.early(behind), err
		}
	}
}

// lag is a dependency that is not past a message.
type lag struct {
	entry    *entry
	standing Standing
}

func (d *Delivery) await(ctx context.Context, h *hold, timestamp time.Time) ([]lag, error) {
	w := d.cursor.watch
	for {
		var behind []lag
		var held bool
		var wake time.Duration
		w.tracker.locked(func(now time.Time) { behind, held, wake = d.judge(h, timestamp, now) })
		if !held {
			return behind, nil
		}
		if h.verdict.State == core.Closed {
			if w == w.tracker.loose {
				return nil, d.unmet(h, ErrClosed)
			}
			w.log.closed.Do(func() { w.logger.Error("Holding every message", ErrClosed, d.cursor.fields) })
		}
		var timeout <-chan time.Time
		if wake > 0 {
			timeout = time.After(wake)
		}
		select {
		case <-h.Bell:
		case <-timeout:
		case <-ctx.Done():
			w.tracker.locked(func(now time.Time) { d.judge(h, timestamp, now) })
			if h.verdict.State == core.Closed {
				return nil, d.unmet(h, errors.Join(ctx.Err(), ErrClosed))
			}
			return nil, d.unmet(h, ctx.Err())
		}
	}
}

// judge parks h on each dependency that holds it, under the same lock as the
// check, so that no reading falls in between. If it is held, wake is the time
// until it may go stale. If not, behind has the dependencies that it passes early.
func (d *Delivery) judge(h *hold, timestamp, now time.Time) (behind []lag, held bool, wake time.Duration) {
	w := d.cursor.watch
	var unread bool
	var verdicts [8]core.Verdict
	judged := verdicts[:0]
	for _, e := range d.cursor.entries {
		v := e.route.Judge(d.query, now)
		if e.waived && v.State == core.Unread {
			// No fresh reading is waited for, so the latest must tell whether the message is early.
			v = e.route.Judge(core.Query{Partition: h.Partition, Offset: h.Offset, Since: h.Since}, now)
		}
		judged = append(judged, v)
		if v.State == core.Clear || e.waived {
			e.route.Unpark(&h.Waiter)
			continue
		}
		e.route.Park(&h.Waiter, v.State, now)
		if !held || worse(v, h.verdict) {
			h.blocker, h.verdict = e, v
		}
		held, unread = true, unread || v.State == core.Unread
	}

	if limit := w.config.ReleaseStaleAfter; held && limit > 0 && h.verdict.State != core.Closed {
		from := d.query.Since
		if !unread && timestamp.UnixMilli() > 0 && timestamp.Before(from) {
			from = timestamp
		}
		wake = limit - now.Sub(from)
		held = wake > 0
	}
	if held {
		if h.heldAt.IsZero() {
			h.heldAt = now
			w.holds[h] = struct{}{}
		}
		return nil, true, wake
	}
	for i, e := range d.cursor.entries {
		if judged[i].State != core.Clear {
			behind = append(behind, lag{e, e.standing(judged[i], d.query.Partition, now)})
			e.overtake(d.query, now)
		}
	}
	return behind, false, 0
}

func (e *entry) overtake(q core.Query, now time.Time) {
	if before, ok := e.overtaken[q.Partition]; ok && e.route.Judge(before, now).State != core.Clear {
		q.Since = before.Since
	}
	e.overtaken[q.Partition] = q
}

// worse reports whether a is more of a blocker than b: trouble comes before an
// ordinary wait, and then the greater distance.
func worse(a, b core.Verdict) bool {
	if x, y := State(a.State).ordinary(), State(b.State).ordinary(); x != y {
		return y
	}
	return a.Needed-a.Committed > b.Needed-b.Committed
}

// end clears h away, and reports whether it called OnHoldEnd.
func (d *Delivery) end(ctx context.Context, h *hold, err error) bool {
	w := d.cursor.watch
	ended := Hold{Position: d.position(), Since: h.heldAt, Released: err == nil}
	w.tracker.locked(func(now time.Time) {
		for _, e := range d.cursor.entries {
			e.route.Unpark(&h.Waiter)
		}
		if !h.heldAt.IsZero() {
			delete(w.holds, h)
			ended.Duration, ended.Blocker = now.Sub(h.heldAt), h.standing(now)
			h.blocker.totals.held(ended.Duration)
			for _, e := range d.cursor.entries {
				e.gaveUp = err != nil
			}
		}
	})
	if h.heldAt.IsZero() || w.config.OnHoldEnd == nil {
		return false
	}
	w.config.OnHoldEnd(ctx, ended)
	return true
}

func (h *hold) standing(now time.Time) Standing {
	s := h.blocker.standing(h.verdict, h.Partition, now)
	s.Holding, s.Held = true, h.message()
	return s
}

func (h *hold) message() HeldMessage {
	group, _ := h.cursor.fields["consumer_group"].(string)
	handler, _ := h.cursor.fields["handler"].(string)
	return HeldMessage{Offset: h.Offset, Since: h.Since, ConsumerGroup: group, Handler: handler}
}

// early marks and counts a message that goes with dependencies behind it.
func (d *Delivery) early(behind []lag) *Early {
	if len(behind) == 0 {
		return nil
	}
	early, count := &Early{Reason: EarlyWaived}, &behind[0].entry.totals.EarlyWaived
	if i := slices.IndexFunc(behind, func(l lag) bool { return !l.standing.Waived }); i >= 0 {
		behind[0], behind[i] = behind[i], behind[0]
		early.Reason, count = EarlyStale, &behind[0].entry.totals.EarlyStale
	}
	for _, l := range behind {
		early.Behind = append(early.Behind, l.standing)
	}
	if !d.counted {
		d.counted = true
		d.cursor.watch.tracker.locked(func(time.Time) { *count++ })
	}
	return early
}

func (d *Delivery) unmet(h *hold, cause error) error {
	var blocker Standing
	d.cursor.watch.tracker.locked(func(now time.Time) { blocker = h.standing(now) })
	return fmt.Errorf("%w: topic %q partition %d offset %d was held for %s by %s: %w", ErrHeld,
		d.cursor.topic, d.query.Partition, d.query.Offset, time.Since(d.query.Since).Round(time.Millisecond), blocker, cause)
}

func (d *Delivery) position() Position {
	return Position{d.cursor.topic, d.query.Partition, d.query.Offset}
}
