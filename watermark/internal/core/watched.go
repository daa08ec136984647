package core

import (
	"maps"
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// rules are what a watch allows besides the readings.
type rules struct {
	staleAfter time.Duration
	waived     map[string]bool // By this process.
	fleet      *WaiverTopic    // Nil if the fleet's waivers don't apply.
	gate       string          // The name by which they address the watch.
}

func (r *rules) isWaived(group string, now time.Time) bool {
	return r.fleet.waives(r.gate, group, now) || r.waived[group]
}

func (r *rules) waive(group string, waived bool) (switched bool) {
	switched = r.waived[group] != waived
	r.waived[group] = waived
	return switched
}

// Watched is a dependency as one watch has it: with its waivers, and what it has held.
type Watched struct {
	Totals Totals

	dependency *dependency
	rules      *rules
	closed     bool
	gaveUp     bool // On the latest message that it held.
	// overtaken has, for a partition, the latest message that passed this dependency
	// early and that it isn't past yet. Its Since is when the dependency fell behind.
	overtaken map[int32]Query
}

// HoldBuckets are the upper bounds by which holds are counted.
var HoldBuckets = [...]time.Duration{
	5 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 15 * time.Second, time.Minute, 5 * time.Minute, 30 * time.Minute,
}

// Totals counts the holds whose last blocker a dependency was, and the messages that passed it early.
type Totals struct {
	Holds                   uint64
	HeldFor                 time.Duration
	UpTo                    [len(HoldBuckets)]uint64
	EarlyWaived, EarlyStale uint64
}

// Standing is where a dependency stands on a partition of the held topic.
type Standing struct {
	Verdict

	Dependency Dependency
	Watermark  int64
	Waived     bool
	Overtaken  bool
	Holding    *Hold
}

// Dependency returns what is watched.
func (w *Watched) Dependency() Dependency { return w.dependency.Dependency }

// Waived reports whether any of its groups is.
func (w *Watched) Waived(now time.Time) bool {
	return !w.closed && slices.ContainsFunc(w.dependency.Stages, func(s Stage) bool { return w.rules.isWaived(s.Group, now) })
}

// GaveUp reports whether the latest hold was cut short, or will be.
func (w *Watched) GaveUp() bool { return w.gaveUp }

// MissingTopics returns the dependency's topics that Kafka says don't exist.
func (w *Watched) MissingTopics() (names []string) {
	for _, t := range w.dependency.topics() {
		if t.missing() {
			names = append(names, t.name)
		}
	}
	return names
}

// Judge says whether the dependency is past a message, whether or not it is waived.
func (w *Watched) Judge(q Query, now time.Time) Verdict {
	return w.unlessClosed(w.dependency.judge(q, now))
}

func (w *Watched) unlessClosed(v Verdict) Verdict {
	if w.closed {
		v.State, v.Err = Closed, nil
	}
	return v
}

// Holds reports whether a verdict holds its message. No waiver lifts a final one.
func (w *Watched) Holds(v *Verdict, now time.Time) bool {
	return v.State != Clear && (v.State.Final() || !w.Waived(now))
}

// Standing completes a verdict on a message of partition p. The hold may be nil.
func (w *Watched) Standing(v Verdict, p int32, holding *Hold, now time.Time) Standing {
	_, overtaken := w.overtaken[p]
	return Standing{Verdict: v, Dependency: w.Dependency(), Watermark: w.watermark(p, now), Waived: w.Waived(now), Overtaken: overtaken, Holding: holding}
}

func (w *Watched) watermark(p int32, now time.Time) int64 {
	if w.closed {
		return None
	}
	return w.dependency.watermark(p, now)
}

// current is how the dependency stands for the first of these that it isn't past:
// a held message, the latest that went early, or no message at all.
func (w *Watched) current(p int32, holds []*Hold, now time.Time) Standing {
	early, overtaken := w.overtaken[p]
	for _, h := range holds {
		q := h.Query
		if overtaken {
			q.Since = earliest(q.Since, early.Since) // With ReleaseStaleAfter, no one hold lasts long enough to show a stall.
		}
		if v := w.Judge(q, now); w.Holds(&v, now) {
			return w.Standing(v, p, h, now)
		}
	}
	if overtaken {
		return w.Standing(w.Judge(early, now), p, nil, now)
	}
	return w.Standing(w.unlessClosed(w.dependency.idle(p, now)), p, nil, now)
}

func (w *Watched) overtake(q Query) {
	if before, ok := w.overtaken[q.Partition]; ok {
		q.Since = before.Since
	}
	w.overtaken[q.Partition] = q
}

// refresh follows any news of the dependency.
func (w *Watched) refresh(now time.Time) {
	maps.DeleteFunc(w.overtaken, func(_ int32, q Query) bool {
		state := w.dependency.judge(q, now).State
		return state == Clear || state == TopicReplaced
	})
}

func (w *Watched) close(holding bool)      { w.closed, w.gaveUp = true, w.gaveUp || holding }
func (w *Watched) holdEnded(released bool) { w.gaveUp = !released }

func (t *Totals) countHold(d time.Duration) {
	t.Holds++
	t.HeldFor += d
	for i, limit := range HoldBuckets {
		if d <= limit {
			t.UpTo[i]++
		}
	}
}

func (t *Totals) countEarly(stale bool) {
	if stale {
		t.EarlyStale++
	} else {
		t.EarlyWaived++
	}
}
