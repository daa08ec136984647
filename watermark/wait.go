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
	// The array keeps the usual call free of allocations.
	var room [8]Dependency
	onTopic := dependenciesFor(position.Topic, dependencies, room[:0])
	if len(onTopic) == 0 {
		return fmt.Errorf("%w: %w", ErrHeld, errNoDependency(position.Topic))
	}

	now := t.driver.Lock()
	w, err := t.share(position.Topic, onTopic, now)
	if err != nil {
		t.driver.Unlock()
		return err
	}
	q := reading.Query{Partition: position.Partition, Offset: position.Offset, Since: now}
	if w.topic.Passes(q, now) {
		t.driver.Unlock()
		return nil
	}
	return w.wait(ctx, w.topic, q, now)
}

// dependenciesFor leaves out the dependencies on other topics. If there are any, it appends the rest to room.
// One whose topic is no name at all stays in, to be refused later, since it may have been meant for this topic.
func dependenciesFor(topic string, dependencies, room []Dependency) []Dependency {
	elsewhere := func(d Dependency) bool { return d.Topic != topic && validName("topic", d.Topic) == nil }
	if !slices.ContainsFunc(dependencies, elsewhere) {
		return dependencies
	}
	for _, d := range dependencies {
		if !elsewhere(d) {
			room = append(room, d)
		}
	}
	return room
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
	specs := make([]core.DependencySpec, len(dependencies))
	for i, d := range dependencies {
		specs[i] = d.spec()
		specs[i].CatchUp = true
	}

	now := t.driver.Lock()
	w, err := t.share(noTopic, dependencies, now)
	if err != nil {
		t.driver.Unlock()
		return err
	}
	topic := t.driver.Machine.WatchTopic(w.state, noTopic, specs, now)
	defer t.unwatch(topic)
	q := t.driver.Machine.CatchUp(topic, now)
	return w.wait(ctx, topic, q, now)
}

func (t *Tracker) unwatch(topic *core.WatchedTopic) {
	now := t.driver.Lock()
	defer t.driver.Unlock()
	t.driver.Machine.UnwatchTopic(topic, now)
}

// noTopic stands in for the held topic of a call of CatchUp, which has no message.
const noTopic = ""

// keepShared is how long a shared watch outlasts its last caller.
const keepShared = 5 * time.Second

// sharedWatch serves all calls of Wait, or all of CatchUp, that have the same dependencies.
// The driver's lock guards its fields.
type sharedWatch struct {
	*Watch

	// topic is what the calls of Wait wait on. It is nil for CatchUp, where each call watches for itself.
	topic  *core.WatchedTopic
	usedAt time.Time
}

// sharedWatches has the shared watches by the topic that their callers wait on.
type sharedWatches map[string][]*sharedWatch

// share finds or makes the watch for a call. The caller holds the lock.
func (t *Tracker) share(topic string, dependencies []Dependency, now time.Time) (*sharedWatch, error) {
	for _, w := range t.shared[topic] {
		if slices.EqualFunc(w.config.Dependencies, dependencies, Dependency.equal) {
			w.use(now)
			return w, nil
		}
	}
	config := WatchConfig{Dependencies: cloneAll(dependencies)}
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrHeld, err)
	}
	w := &sharedWatch{Watch: t.addWatch(config, t.logger, now), usedAt: now}
	if topic != noTopic {
		w.topic = w.watchTopic(topic, now)
	}
	t.shared[topic] = append(t.shared[topic], w)
	return w, nil
}

// wait holds one caller, on a cursor of its own. The caller has taken the lock, at now, and wait gives it up.
func (w *sharedWatch) wait(ctx context.Context, topic *core.WatchedTopic, q reading.Query, now time.Time) error {
	cursor := core.NewCursorState(topic, q.Partition, core.Recipient{})
	msg := core.NewMessage(cursor, q, time.Time{})
	return w.await(ctx, msg, endsAtClose, now).err
}

func (w *sharedWatch) use(now time.Time) { w.usedAt = now }

// closeIfIdle closes the watch if it has had no caller for a while, and reports whether it has.
func (w *sharedWatch) closeIfIdle(now time.Time) (closed bool) {
	if slices.ContainsFunc(w.state.Topics(), (*core.WatchedTopic).Holding) {
		w.use(now)
	}
	if now.Sub(w.usedAt) <= keepShared {
		return false
	}
	w.close(now)
	return true
}

// closeIdle closes and drops the watches that are idle. The caller holds the lock.
func (s sharedWatches) closeIdle(now time.Time) {
	for topic, watches := range s {
		s[topic] = slices.DeleteFunc(watches, func(w *sharedWatch) bool { return w.closeIfIdle(now) })
		if len(s[topic]) == 0 {
			delete(s, topic)
		}
	}
}

func errNegative(p Position) error {
	return fmt.Errorf("%w: topic %.300q has no partition %d and offset %d: neither can be negative",
		ErrHeld, p.Topic, p.Partition, p.Offset)
}
