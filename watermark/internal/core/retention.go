package core

import (
	"cmp"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// retentionAfter is the age of a message at the gate at which its topic's retention is asked for.
	retentionAfter = 5 * time.Second
	retentionEvery = time.Minute
	// seenFor is how long a message that has gone still counts as at the gate, with the age that it had.
	seenFor = 10 * time.Second
)

// retentions is the job that reads a topic's retention, while the gate has an old message of it.
type retentions map[string]*retention

type retention struct {
	known    reading.RetentionConfig
	answered bool

	covers   map[*WatchedTopic]bool // Those that may have a message of the topic.
	due      time.Time              // When to look at them next.
	askedAt  time.Time
	inFlight bool
}

// sighting is the latest look at a message of a partition, whether or not it was held.
type sighting struct {
	cursor *CursorState
	age    time.Duration
	at     time.Time
}

// sight notes a message at the gate. Of several cursors on a partition, the one that is furthest behind counts.
func (t *Machine) sight(c *CursorState, timestamp, now time.Time) {
	if !known(timestamp) {
		return
	}
	age := now.Sub(timestamp)
	before := c.Cover.seen[c.Partition]
	if before.cursor == c || age >= before.age || now.Sub(before.at) > seenFor {
		c.Cover.seen[c.Partition] = sighting{c, age, now}
	}
	if age >= retentionAfter {
		t.followRetention(c.Cover, now)
	}
}

// passed is called after a message that goes as usual. If it is the partition's last, and came for the first time, nothing is left to lose.
func (c *CursorState) passed(offset int64) {
	left := c.Cover.end(c.Partition) - (offset + 1)
	isLast := left >= 0 && left <= ledger.MarkerGap // Transaction markers may follow it.
	isLive := c.Cover.watch.CopyTopic == ""
	if isLast && isLive && !c.resent && c.Cover.seen[c.Partition].cursor == c {
		c.Cover.seen[c.Partition] = sighting{}
	}
}

// Age returns that of the oldest message at the gate on a partition, given its holds. It reports false if none has a timestamp.
func (c *WatchedTopic) Age(p int32, holds []*Message, now time.Time) (age time.Duration, ok bool) {
	if seen := c.seen[p]; now.Sub(seen.at) <= seenFor {
		age = max(seen.age, 0)
		ok = true
	}
	for _, h := range holds {
		if known(h.timestamp) {
			age = max(age, now.Sub(h.timestamp))
			ok = true
		}
	}
	return age, ok
}

// Oldest is Age over all partitions.
func (c *WatchedTopic) Oldest(now time.Time) (oldest time.Duration, ok bool) {
	for p := range c.seen {
		age, has := c.Age(p, c.holds[p], now)
		oldest = max(oldest, age)
		ok = ok || has
	}
	return oldest, ok
}

// RetainedIn returns the topic whose retention applies to the cover's messages.
func (c *WatchedTopic) RetainedIn() string { return cmp.Or(c.watch.CopyTopic, c.Topic) }

func (h *Message) retentionDue() time.Time {
	return pace.Earliest(h.HeldAt, h.timestamp).Add(retentionAfter)
}

// retentionDue returns when the cover's retention is needed, if its messages stay.
func (c *WatchedTopic) retentionDue(now time.Time) time.Time {
	if age, _ := c.Oldest(now); age >= retentionAfter {
		return now
	}
	due := pace.Never
	for h := range c.Holds {
		if known(h.timestamp) {
			due = pace.Earliest(due, h.retentionDue())
		}
	}
	return due
}

func (t *Machine) followRetention(c *WatchedTopic, due time.Time) {
	r := t.retentions[c.RetainedIn()]
	if r == nil {
		r = &retention{covers: map[*WatchedTopic]bool{}, due: pace.Never}
		t.retentions[c.RetainedIn()] = r
	}
	r.covers[c] = true
	r.due = pace.Earliest(r.due, due)
	t.ready.Next = pace.Earliest(t.ready.Next, r.dueAt())
}

func (r *retention) dueAt() time.Time {
	if r.inFlight {
		return pace.Never
	}
	pause := retentionEvery
	if !r.answered || unreachable(r.known) {
		pause = retentionAfter
	}
	return pace.Latest(r.due, r.askedAt.Add(pause))
}

func unreachable(r reading.RetentionConfig) bool {
	return r.Err != nil && reading.FaultOf(r.Err).State == reading.Unreachable
}

func (all retentions) DueAt(time.Time) time.Time {
	due := pace.Never
	for _, r := range all {
		due = pace.Earliest(due, r.dueAt())
	}
	return due
}

func (all retentions) Begin(now time.Time) reading.Request {
	for topic, r := range all {
		if now.Before(r.dueAt()) {
			continue
		}
		r.due = pace.Never
		for c := range r.covers {
			due := c.retentionDue(now)
			r.due = pace.Earliest(r.due, due)
			if due.Equal(pace.Never) {
				delete(r.covers, c)
			}
		}
		if !r.due.After(now) {
			r.askedAt = now
			r.inFlight = true
			return &reading.ReadRetention{Asked: reading.Asked{At: now}, Topic: topic}
		}
		// It is no longer kept up to date.
		r.known = (reading.RetentionConfig{})
		r.answered = false
		if r.due.Equal(pace.Never) {
			delete(all, topic)
		}
	}
	return nil
}

// record keeps what it knew while Kafka doesn't answer.
func (all retentions) record(e reading.RetentionRead) {
	r := all[e.Topic]
	if !unreachable(e.RetentionConfig) || !r.answered {
		r.known = e.RetentionConfig
	}
	r.answered = true
	r.inFlight = false
}

// Retention returns the limits on a cover's messages, while they are known.
func (t *Machine) Retention(c *WatchedTopic) (reading.RetentionConfig, bool) {
	if r := t.retentions[c.RetainedIn()]; r != nil {
		return r.known, r.answered
	}
	return reading.RetentionConfig{}, false
}
