package watermark

import (
	"context"
	"fmt"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Delivery is one arrival of a message. A resend is another.
type Delivery struct {
	cursor   *Cursor
	query    reading.Query
	counted  bool // As gone early.
	released bool // As gone at all.
}

// Wait returns once the message may be handed over. The result is nil unless it
// goes early. The timestamp is the record's, or zero if it has none.
//
// Wait may be called again, to judge anew a message that couldn't be handed over at once.
// A closed watch or tracker holds the message until ctx ends. Errors are those of [Tracker.Wait].
func (d *Delivery) Wait(ctx context.Context, timestamp time.Time) (*Early, error) {
	return d.WaitFunc(ctx, timestamp, nil)
}

// WaitFunc is as Wait, but if the message is about to go early it first calls beforeEarly,
// once. If that fails, the message is not released, and the error also matches that one.
// It isn't called for [EarlySkipped] or [EarlyUnproven], since no wait would change what the dependency has.
func (d *Delivery) WaitFunc(ctx context.Context, timestamp time.Time, beforeEarly func() error) (*Early, error) {
	w, c := d.cursor.watch, d.cursor.core
	if d.query.Partition < 0 || d.query.Offset < 0 {
		return nil, errNegative(Position{c.Cover.Topic, d.query.Partition, d.query.Offset})
	}
	// A callback takes time, in which the watermark may fall or a waiver end. So after each the message is judged again.
	for {
		early, ended, err := w.await(ctx, core.NewMessage(c, d.query, timestamp), holdsAtClose, w.tracker.lock())
		switch {
		case ended != nil && w.config.OnHoldEnd != nil:
			if w.config.OnHoldEnd(ctx, *ended); err != nil {
				return nil, err
			}
		case early != nil && early.CanRecheck() && beforeEarly != nil:
			if err := beforeEarly(); err != nil {
				return nil, fmt.Errorf("%w: %w", ErrHeld, err)
			}
			beforeEarly = nil
		default:
			if err == nil {
				d.countRelease()
			}
			return d.early(early), err
		}
	}
}

// early counts a message that goes with dependencies behind it, and puts that into public form.
func (d *Delivery) early(c *core.EarlyRelease) *Early {
	if c == nil {
		return nil
	}
	t := d.cursor.watch.tracker
	now := t.lock()
	c.NoteGone(!d.counted, now)
	d.counted = true
	t.unlock()

	early := &Early{Reason: earlyReasons[c.Reason]}
	for _, s := range c.Behind {
		early.Behind = append(early.Behind, newStanding(s, now))
	}
	return early
}
