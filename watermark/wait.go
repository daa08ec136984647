package watermark

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Wait returns nil once every dependency on the position's topic has committed
// past it. Dependencies on other topics play no part, but one must name this one.
//
// Every error matches [ErrHeld]. If ctx ends or the tracker closes first, the
// error also matches ctx.Err() or [ErrClosed], and names the blocker.
//
// Wait can't tell a redelivery from a first one, so any reading within MaxAge
// will do. A [Cursor] can. The groups are read until 5 s after the last call.
func (t *Tracker) Wait(ctx context.Context, position Position, dependencies ...Dependency) error {
	if position.Partition < 0 || position.Offset < 0 {
		return errNegative(position)
	}
	// A topic that is no name at all may have been meant for this one, and is refused below.
	elsewhere := func(d Dependency) bool { return d.Topic != position.Topic && validName("topic", d.Topic) == nil }
	onTopic := dependencies
	if slices.ContainsFunc(dependencies, elsewhere) {
		var room [8]Dependency
		onTopic = room[:0]
		for _, d := range dependencies {
			if !elsewhere(d) {
				onTopic = append(onTopic, d)
			}
		}
	}
	if len(onTopic) == 0 {
		return fmt.Errorf("%w: %w", ErrHeld, errUncovered(position.Topic))
	}

	now := t.lock()
	w, err := t.share(position.Topic, onTopic, now)
	if err != nil {
		t.unlock()
		return err
	}
	if len(w.covered) == 0 {
		w.covered[position.Topic] = []*core.WatchedTopic{w.cover(position.Topic, now)}
	}
	cover := w.covered[position.Topic][0]
	q := reading.Query{Partition: position.Partition, Offset: position.Offset, Since: now}
	if cover.Passes(q, now) {
		t.unlock()
		return nil
	}
	return w.wait(ctx, cover, q, now)
}

// CatchUp returns nil once the dependencies are past all that their topics held
// when it was called. That covers the caller's own write once Kafka has acknowledged
// it, which on Redpanda takes acks=all. Its errors are those of [Tracker.Wait].
//
// A group need not commit past transaction markers, aborted records or what
// retention has deleted. Telling the first two from records takes Read on the topic.
func (t *Tracker) CatchUp(ctx context.Context, dependencies ...Dependency) error {
	if len(dependencies) == 0 {
		return fmt.Errorf("%w: no dependency to catch up with: give one", ErrHeld)
	}
	now := t.lock()
	w, err := t.share(noTopic, dependencies, now)
	if err != nil {
		t.unlock()
		return err
	}
	specs := make([]core.DependencySpec, len(dependencies))
	for i, d := range dependencies {
		specs[i] = d.spec()
		specs[i].CatchUp = true
	}
	cover := t.core.WatchTopic(w.core, noTopic, specs, now)
	defer func() {
		t.core.UnwatchTopic(cover, t.lock())
		t.unlock()
	}()
	return w.wait(ctx, cover, t.core.CatchUp(cover, now), now)
}

// noTopic is what the callers of CatchUp wait on.
const noTopic = ""

// keepShared is how long a shared watch outlasts its last caller.
const keepShared = 5 * time.Second

// sharedWatch serves all calls of Wait or CatchUp that have the same dependencies.
type sharedWatch struct {
	*Watch

	usedAt time.Time
}

// wait holds one caller. It has taken the lock, at now, and wait gives it up.
func (w *sharedWatch) wait(ctx context.Context, c *core.WatchedTopic, q reading.Query, now time.Time) error {
	_, _, err := w.await(ctx, core.NewMessage(core.NewCursorState(c, q.Partition, core.Recipient{}), q, time.Time{}), endsAtClose, now)
	return err
}

// sharedWatches are by the topic that is waited on.
type sharedWatches map[string][]*sharedWatch

// share finds or makes the watch for a call. The caller holds the lock.
func (t *Tracker) share(topic string, dependencies []Dependency, now time.Time) (*sharedWatch, error) {
	for _, w := range t.shared[topic] {
		if slices.EqualFunc(w.config.Dependencies, dependencies, Dependency.equal) {
			w.usedAt = now
			return w, nil
		}
	}
	config := WatchConfig{Dependencies: cloneAll(dependencies)}
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrHeld, err)
	}
	w := &sharedWatch{Watch: t.newWatch(config, t.logger, now), usedAt: now}
	t.shared[topic] = append(t.shared[topic], w)
	return w, nil
}

// closeIdle closes the watches that have had no caller for a while. The caller holds the lock.
func (s sharedWatches) closeIdle(now time.Time) {
	for topic, watches := range s {
		s[topic] = slices.DeleteFunc(watches, func(w *sharedWatch) bool {
			if slices.ContainsFunc(w.core.Topics(), (*core.WatchedTopic).Holding) {
				w.usedAt = now
			}
			idle := now.Sub(w.usedAt) > keepShared
			if idle {
				w.close(now)
			}
			return idle
		})
		if len(s[topic]) == 0 {
			delete(s, topic)
		}
	}
}

func errUncovered(topic string) error {
	return fmt.Errorf("no dependency names topic %.300q: add one", topic)
}

func errNegative(p Position) error {
	return fmt.Errorf("%w: topic %.300q has no partition %d and offset %d: neither can be negative", ErrHeld, p.Topic, p.Partition, p.Offset)
}
