package core

import (
	"cmp"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// This file follows the age of the messages at the gate, so that the gate can warn before retention deletes them.

// sampleLasts is how long a message that has gone still counts as at the gate, with the age that it had.
const sampleLasts = 10 * time.Second

// ageSample is the age of a partition's message when it was last judged, whether or not it was held.
type ageSample struct {
	cursor *CursorState
	age    time.Duration
	at     time.Time
}

func (s ageSample) expired(now time.Time) bool { return now.Sub(s.at) > sampleLasts }

// noteAtGate is called when a message is judged. Of several cursors on a partition, the one that is furthest behind counts.
func (r *TopicReport) noteAtGate(c *CursorState, timestamp, now time.Time) {
	if !hasTimestamp(timestamp) {
		return
	}
	age := now.Sub(timestamp)
	before := r.ages[c.Partition]
	if before.cursor == c || age >= before.age || before.expired(now) {
		r.ages[c.Partition] = ageSample{cursor: c, age: age, at: now}
	}
	if age >= retentionAfter {
		r.retentions.follow(r, now)
	}
}

// noteHeld is called when a message is first held. Its topic's retention will be needed if it stays.
func (r *TopicReport) noteHeld(msg *Message) {
	if hasTimestamp(msg.timestamp) {
		r.retentions.follow(r, retentionDueFor(msg))
	}
}

// notePassed is called when a message goes with no mark. If it is the partition's
// last, and came for the first time, retention has nothing left to delete.
func (r *TopicReport) notePassed(c *CursorState, offset int64) {
	left := r.end(c.Partition) - (offset + 1)
	isLast := left >= 0 && left <= ledger.MarkerGap // Transaction markers may follow it.
	isCopy := r.topic.watch.CopyTopic != ""
	if !isLast || isCopy || c.resent {
		return
	}
	if r.ages[c.Partition].cursor == c {
		r.ages[c.Partition] = ageSample{}
	}
}

// Age returns the age of the oldest message at the gate on a partition, given
// the messages that are held there. It reports false if none has a timestamp.
func (r *TopicReport) Age(p int32, held []*Message, now time.Time) (age time.Duration, ok bool) {
	if sample := r.ages[p]; !sample.expired(now) {
		age = max(sample.age, 0)
		ok = true
	}
	for _, msg := range held {
		if hasTimestamp(msg.timestamp) {
			age = max(age, now.Sub(msg.timestamp))
			ok = true
		}
	}
	return age, ok
}

// Oldest returns the greatest Age of all partitions.
func (r *TopicReport) Oldest(now time.Time) (oldest time.Duration, ok bool) {
	for p := range r.ages {
		age, hasAge := r.Age(p, r.topic.held[p], now)
		oldest = max(oldest, age)
		ok = ok || hasAge
	}
	return oldest, ok
}

// RetainedIn returns the topic whose retention applies to the messages. For copies, that is the topic that they lie in.
func (r *TopicReport) RetainedIn() string { return cmp.Or(r.topic.watch.CopyTopic, r.topic.Name) }

// Retention returns that topic's limits, and reports whether they are known.
func (r *TopicReport) Retention() (reading.RetentionConfig, bool) {
	return r.retentions.of(r.RetainedIn())
}

// retentionDue returns when the retention will be needed if the messages stay, or pace.Never.
func (r *TopicReport) retentionDue(now time.Time) time.Time {
	if age, _ := r.Oldest(now); age >= retentionAfter {
		return now
	}
	due := pace.Never
	for msg := range r.topic.allHeld {
		if hasTimestamp(msg.timestamp) {
			due = pace.Earliest(due, retentionDueFor(msg))
		}
	}
	return due
}

// retentionDueFor returns when a held message is old enough for its topic's retention to be needed.
func retentionDueFor(msg *Message) time.Time {
	return pace.Earliest(msg.HeldAt, msg.timestamp).Add(retentionAfter)
}
