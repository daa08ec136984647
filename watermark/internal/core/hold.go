package core

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// notHeld stands in for the state of a dependency that doesn't hold a message.
const notHeld reading.Condition = ""

// Message is one delivery that may have to wait. Its caller gives it to [Machine.Release]
// at first, again whenever [Ready.Wake] has it, and again at WakeAt.
type Message struct {
	reading.Query

	Cursor *CursorState
	// HeldAt is when the message was first held. It is zero if it never was.
	HeldAt time.Time
	// WakeAt is when time alone may release the message, since a pause ends or it turns stale. It is zero if time won't.
	WakeAt time.Time

	topic *WatchedTopic
	// timestamp is the record's, or zero.
	timestamp time.Time
	// heldIn has the state in which each dependency's readings hold the message, or notHeld.
	heldIn []reading.Condition
	// waitsFor counts those of the states that a reading could end.
	waitsFor int
	// blocker is the index of the worst dependency when the message was last held, and verdict is that one's.
	blocker int
	verdict reading.Verdict
}

// NewMessage returns a message that has arrived at a cursor. The timestamp is the record's, or zero.
func NewMessage(c *CursorState, q reading.Query, timestamp time.Time) *Message {
	return &Message{
		Query:     q,
		Cursor:    c,
		topic:     c.Topic,
		timestamp: timestamp,
		heldIn:    make([]reading.Condition, len(c.Topic.dependencies)),
	}
}

// Release reports whether a message may go, which ends its hold. If it goes early, the first result says why.
// A message that may not go is held from then on, until a later call releases it or [Machine.GiveUp] is called.
func (m *Machine) Release(msg *Message, now time.Time) (early *EarlyRelease, released bool) {
	report := msg.topic.Report
	report.noteAtGate(msg.Cursor, msg.timestamp, now)

	held := msg.judge(now)
	if held {
		msg.beginHold(now)
		m.expect(msg.topic, msg.Partition, now)
		return nil, false
	}

	early = msg.early(now)
	msg.Cursor.outages.released(msg, early)
	if early == nil {
		report.notePassed(msg.Cursor, msg.Offset)
	}
	msg.endHold(true, now)
	m.endIfUnused(msg.topic, now)
	return early, true
}

// GiveUp ends the hold of a message that doesn't go, as at a rebalance or a shutdown.
func (m *Machine) GiveUp(msg *Message, now time.Time) {
	msg.Cursor.dropOutages()
	msg.endHold(false, now)
	m.endIfUnused(msg.topic, now)
}

// judge reports whether the message is held. It is held while any dependency holds it, unless it has turned stale.
func (msg *Message) judge(now time.Time) (held bool) {
	msg.WakeAt = time.Time{}
	var awaitsReading, ignoresAge bool
	for i := range msg.topic.dependencies {
		v, how := msg.judgeDependency(i, now)
		if how == letsGo {
			continue
		}
		if !held || v.Worse(&msg.verdict) {
			msg.blocker = i
			msg.verdict = v
		}
		held = true
		awaitsReading = awaitsReading || v.State == reading.Unread
		ignoresAge = ignoresAge || how == holdsAtAnyAge
	}

	mayTurnStale := msg.topic.watch.staleAfter > 0 && !ignoresAge
	if !held || !mayTurnStale {
		return held
	}
	staleAt := msg.staleAt(awaitsReading)
	msg.wakeBy(staleAt)
	return now.Before(staleAt)
}

// effect is what one dependency does to a message.
type effect int

const (
	letsGo effect = iota
	// holdsUntilStale is the usual hold, which ReleaseStaleAfter can end.
	holdsUntilStale
	holdsAtAnyAge
)

// judgeDependency says what one dependency does to the message. It can hold it in two
// ways: by its commits, or by the pause after a handler has reported it unavailable.
func (msg *Message) judgeDependency(i int, now time.Time) (reading.Verdict, effect) {
	t := msg.topic
	d := t.dependencies[i]

	v := t.judge(d, msg.Query, now)
	heldByCommits := t.holdsIn(d, v.State, now)
	if heldByCommits {
		msg.setHeldIn(i, v.State, now)
	} else {
		msg.setHeldIn(i, notHeld, now)
	}

	paused := msg.Cursor.outages.pausing(d, now)
	binding := paused != nil && paused.binding
	heldByPause := binding || (paused != nil && !t.waives(d, now))
	if heldByPause {
		v = paused.explain(d, v)
		msg.wakeBy(paused.until)
	}

	switch {
	case !heldByCommits && !heldByPause:
		return v, letsGo
	case binding || v.State.Final():
		return v, holdsAtAnyAge
	}
	return v, holdsUntilStale
}

// staleAt returns when ReleaseStaleAfter runs out. It counts from the record's timestamp, if that is before the
// arrival. While a reading is awaited it counts from the arrival alone, or an old message would go early for nothing.
func (msg *Message) staleAt(awaitsReading bool) time.Time {
	from := msg.Since
	if !awaitsReading && hasTimestamp(msg.timestamp) {
		from = pace.Earliest(from, msg.timestamp)
	}
	return from.Add(msg.topic.watch.staleAfter)
}

// hasTimestamp reports whether a record's timestamp is a real one. Kafka gives -1 for none.
func hasTimestamp(timestamp time.Time) bool { return timestamp.UnixMilli() > 0 }

// wakeBy makes sure that the message is judged again no later than the given time.
func (msg *Message) wakeBy(at time.Time) {
	if msg.WakeAt.IsZero() || at.Before(msg.WakeAt) {
		msg.WakeAt = at
	}
}

// Closed reports whether the message is held because its watch or tracker is closed.
func (msg *Message) Closed() bool { return msg.verdict.State == reading.Closed }

// beginHold lists the message as held, unless it is listed already.
func (msg *Message) beginHold(now time.Time) {
	if !msg.HeldAt.IsZero() {
		return
	}
	msg.HeldAt = now
	msg.topic.addHeld(msg)
	msg.Cursor.outages.heldAgain()
	msg.topic.Report.noteHeld(msg)
}

// endHold stops the message's waiting for its dependencies, and takes it off the list if it was ever held.
func (msg *Message) endHold(released bool, now time.Time) {
	for i := range msg.heldIn {
		msg.setHeldIn(i, notHeld, now)
	}
	if !msg.HeldAt.IsZero() {
		msg.topic.removeHeld(msg)
		msg.topic.Report.noteHoldEnded(msg, released, now)
	}
}

// waitsIn reports whether a reading could end a hold in the given state.
func waitsIn(state reading.Condition) bool { return state != notHeld && !state.Final() }

// setHeldIn records the state in which a dependency holds the message.
// The dependency counts the messages that wait for it, since it is read more often while any does.
func (msg *Message) setHeldIn(i int, state reading.Condition, now time.Time) {
	d := msg.topic.dependencies[i]
	before := msg.heldIn[i]
	msg.heldIn[i] = state

	switch {
	case waitsIn(state) && !waitsIn(before):
		msg.waitsFor++
		d.countWaiter(msg.Partition, +1, now)
	case waitsIn(before) && !waitsIn(state):
		msg.waitsFor--
		d.countWaiter(msg.Partition, -1, now)
	}
	if waitsIn(state) && d.direct != nil {
		d.direct.AwaitRecord(msg.Partition, msg.Offset, now)
	}
	msg.topic.Report.noteHeldIn(i, before, state)
}

// refresh is called after news of one dependency, and reports whether the message's caller must be woken.
func (msg *Message) refresh(i int, now time.Time) (wake bool) {
	before := msg.heldIn[i]
	if !waitsIn(before) {
		return false
	}
	state := msg.topic.dependencies[i].judge(msg.Query, now).State
	if state == before {
		return false
	}

	fewLeft := msg.waitsFor <= 2
	readingCameOrWent := before == reading.Unread || state == reading.Unread
	staleAtMayMove := readingCameOrWent && !msg.WakeAt.IsZero()
	if fewLeft || staleAtMayMove || state.Final() {
		return msg.rejudge(now)
	}

	// Others still hold the message, and to judge them all at each one's news would cost the square of their number.
	if state == reading.Clear {
		state = notHeld
	}
	msg.setHeldIn(i, state, now)
	return false
}

// rejudge judges a held message anew, and reports whether its caller must be woken.
func (msg *Message) rejudge(now time.Time) (wake bool) {
	wakeAt := msg.WakeAt
	held := msg.judge(now)
	return !held || !msg.WakeAt.Equal(wakeAt) || msg.Closed()
}
