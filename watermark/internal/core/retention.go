package core

import (
	"iter"
	"maps"
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// retentionAfter is how long a message is held before its topic's retention is asked for.
	retentionAfter = 5 * time.Second
	retentionEvery = time.Minute
)

// retentions is the job that reads a topic's retention, while a message of it has been held for long.
type retentions map[string]*retention

type retention struct {
	known    reading.Retention
	answered bool

	covers   map[*Cover]bool // Those that may hold a message of the topic.
	due      time.Time       // When to look at them next.
	askedAt  time.Time
	inFlight bool
}

func (t *Tracker) followRetention(h *Hold) {
	if !h.hasTimestamp() {
		return
	}
	r := t.retentions[h.cover.Topic]
	if r == nil {
		r = &retention{covers: map[*Cover]bool{}, due: pace.Never}
		t.retentions[h.cover.Topic] = r
	}
	r.covers[h.cover], r.due = true, pace.Earliest(r.due, h.HeldAt.Add(retentionAfter))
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

func unreachable(r reading.Retention) bool {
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
			for h := range c.Holds {
				if h.hasTimestamp() {
					r.due = pace.Earliest(r.due, h.HeldAt.Add(retentionAfter))
				}
			}
		}
		maps.DeleteFunc(r.covers, func(c *Cover, _ bool) bool { return !c.Holding() })
		if !r.due.After(now) {
			r.askedAt, r.inFlight = now, true
			return &reading.ReadRetention{Asked: reading.Asked{At: now}, Topic: topic}
		}
		// It is no longer kept up to date.
		if r.known, r.answered = (reading.Retention{}), false; r.due.Equal(pace.Never) {
			delete(all, topic)
		}
	}
	return nil
}

// record keeps what it knew while Kafka doesn't answer.
func (all retentions) record(e reading.RetentionRead) {
	r := all[e.Topic]
	if !unreachable(e.Retention) || !r.answered {
		r.known = e.Retention
	}
	r.answered, r.inFlight = true, false
}

// Expiry says when retention may delete a held message.
type Expiry struct {
	reading.Retention

	At time.Time // Zero if time deletes nothing, or with Err set.
}

// Soon reports whether less than a quarter of the retention is left.
func (e Expiry) Soon(now time.Time) bool { return !e.At.IsZero() && e.At.Sub(now) < e.Time/4 }

// Expiry is about the oldest of some of a cover's holds. It reports false while that is not known yet.
func (t *Tracker) Expiry(c *Cover, holds iter.Seq[*Hold]) (Expiry, bool) {
	r := t.retentions[c.Topic]
	if r == nil || !r.answered {
		return Expiry{}, false
	}
	oldest := pace.Never
	for h := range holds {
		if h.hasTimestamp() {
			oldest = pace.Earliest(oldest, h.timestamp)
		}
	}
	e := Expiry{Retention: r.known}
	if e.Err == nil && e.Time > 0 {
		e.At = oldest.Add(e.Time)
	}
	return e, !oldest.Equal(pace.Never)
}
