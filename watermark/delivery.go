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
	cursor *Cursor
	query  reading.Query
	// A delivery may be judged several times, but is counted at most once as released and once as early.
	countedRelease, countedEarly bool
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
	c := d.cursor
	if d.query.Partition < 0 || d.query.Offset < 0 {
		return nil, errNegative(Position{Topic: c.state.Topic.Name, Partition: d.query.Partition, Offset: d.query.Offset})
	}
	onHoldEnd := c.watch.config.OnHoldEnd

	// A callback takes time, in which the watermark may fall or a waiver end. So after each the message is judged again.
	for {
		msg := core.NewMessage(c.state, d.query, timestamp)
		now := c.driver.Lock()
		result := c.watch.await(ctx, msg, holdsAtClose, now)

		callOnHoldEnd := result.hold != nil && onHoldEnd != nil
		if callOnHoldEnd {
			onHoldEnd(ctx, *result.hold)
		}
		if result.err != nil {
			return nil, result.err
		}
		if callOnHoldEnd {
			continue
		}

		canRecheck := result.early != nil && result.early.CanRecheck()
		if !canRecheck || beforeEarly == nil {
			return d.release(result.early), nil
		}
		if err := beforeEarly(); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrHeld, err)
		}
		beforeEarly = nil
	}
}

// release counts a message that goes. It returns the message's mark, or nil if it isn't early.
func (d *Delivery) release(early *core.EarlyRelease) *Early {
	d.countRelease()
	if early == nil {
		return nil
	}
	now := d.cursor.driver.Lock()
	early.NoteGone(!d.countedEarly, now)
	d.cursor.driver.Unlock()
	d.countedEarly = true
	return newEarly(early, now)
}

func (d *Delivery) countRelease() {
	if !d.countedRelease {
		d.countedRelease = true
		d.cursor.releases.Add(1)
	}
}
