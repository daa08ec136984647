package core

import (
	"iter"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// retentionAfter is how long a message is held before its topic's retention is asked for.
	retentionAfter = 5 * time.Second
	retentionEvery = time.Minute
)

// retention is the job that reads one topic's retention, while a message of it has been held for long.
type retention struct {
	topic    string
	known    Retention
	answered bool

	holds    map[*Hold]struct{} // Those that have a timestamp.
	due      time.Time          // When to look at them next.
	askedAt  time.Time
	inFlight bool
}

func (r *retention) hold(h *Hold) {
	if h.hasTimestamp() {
		r.holds[h], r.due = struct{}{}, earliest(r.due, h.HeldAt.Add(retentionAfter))
	}
}

func (r *retention) drop(h *Hold) { delete(r.holds, h) }

func (r *retention) dueAt(time.Time) time.Time {
	if r.inFlight {
		return Never
	}
	pause := retentionEvery
	if !r.answered || r.known.Err != nil && FaultOf(r.known.Err).State == Unreachable {
		pause = retentionAfter
	}
	return latest(r.due, r.askedAt.Add(pause))
}

func (r *retention) begin(now time.Time) Request {
	r.due = Never
	for h := range r.holds {
		r.due = earliest(r.due, h.HeldAt.Add(retentionAfter))
	}
	if r.due.After(now) {
		r.known, r.answered = Retention{}, false // It is no longer kept up to date.
		return nil
	}
	r.askedAt, r.inFlight = now, true
	return &ReadRetention{Asked: Asked{At: now}, Topic: r.topic}
}

// record keeps what it knew while Kafka doesn't answer.
func (r *retention) record(answer Retention) {
	if f := FaultOf(answer.Err); f == nil || f.State != Unreachable || !r.answered {
		r.known = answer
	}
	r.answered, r.inFlight = true, false
}

// Expiry says when retention may delete a held message.
type Expiry struct {
	Retention

	At time.Time // Zero if time deletes nothing, or with Err set.
}

// Unknown returns why the retention can't be read, or "" if it can.
func (e Expiry) Unknown() State {
	if e.Err == nil {
		return ""
	}
	return FaultOf(e.Err).State
}

// Soon reports whether less than a quarter of the retention is left.
func (e Expiry) Soon(now time.Time) bool { return !e.At.IsZero() && e.At.Sub(now) < e.Time/4 }

// expiry is about the oldest of some holds. It reports false while that is not known yet.
func (r *retention) expiry(holds iter.Seq[*Hold]) (Expiry, bool) {
	if !r.answered {
		return Expiry{}, false
	}
	oldest := Never
	for h := range holds {
		if h.hasTimestamp() {
			oldest = earliest(oldest, h.timestamp)
		}
	}
	e := Expiry{Retention: r.known}
	if e.Err == nil && e.Time > 0 {
		e.At = oldest.Add(e.Time)
	}
	return e, !oldest.Equal(Never)
}
