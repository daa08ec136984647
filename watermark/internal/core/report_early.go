package core

import (
	"errors"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// keepsUpWithin is how soon a waived dependency must pass what went early, to be keeping up. A longer hold would be logged.
	keepsUpWithin = 10 * time.Second
	// keptSkips bounds the memory of the skips that have been logged.
	keptSkips = 10_000
)

// overtaken stands for the messages of a partition that passed a dependency early, and that it isn't past yet.
type overtaken struct {
	// latest is the last of them, but its Since is when the dependency fell behind. It went at goneAt.
	latest reading.Query
	goneAt time.Time
	// sample is one of them, and its Since is when it went. The dependency is timed until it is past the sample.
	sample reading.Query
	// late is true if the sample before took longer than keepsUpWithin.
	late bool
}

func newOvertaken(first reading.Query, now time.Time) *overtaken {
	o := &overtaken{latest: first, sample: first}
	o.sample.Since = now
	return o
}

// add takes a message that has gone early.
func (o *overtaken) add(q reading.Query, now time.Time) {
	o.latest.Offset = q.Offset
	o.latest.NotBefore = q.NotBefore
	o.goneAt = now
}

// nextSample is called when the dependency is past the sample. The latest message takes its place.
func (o *overtaken) nextSample(now time.Time) {
	o.late = now.Sub(o.sample.Since) > keepsUpWithin
	o.sample = o.latest
	o.sample.Since = o.goneAt
}

// NoteGone tells the reports that the message has gone. A delivery may be judged more
// than once, so it is counted only if first is true, for the first dependency behind it.
func (e *EarlyRelease) NoteGone(first bool, now time.Time) {
	for i, behind := range e.Behind {
		overtook := behind.Report.noteEarly(e.query, behind.Verdict, now)
		if overtook {
			e.Behind[i].Overtaken = true
		}
	}
	if first {
		e.Behind[0].Report.Counts.addEarly(e.Reason)
	}
}

// noteEarly takes a message that has gone early, and reports whether the dependency has yet to commit past it.
func (r *DependencyReport) noteEarly(q reading.Query, v reading.Verdict, now time.Time) (overtook bool) {
	if skip, ok := errors.AsType[ledger.Skip](v.Err); ok {
		if _, known := r.skips[skip]; !known {
			r.skips[skip] = false
		}
		return false
	}
	if v.State == reading.Unavailable {
		byCommits := r.Judge(reading.Query{Partition: q.Partition, Offset: q.Offset}, now)
		if byCommits.State == reading.Clear {
			return false
		}
	}
	if r.overtaken[q.Partition] == nil {
		r.overtaken[q.Partition] = newOvertaken(q, now)
	}
	r.overtaken[q.Partition].add(q, now)
	return true
}

// refreshOvertaken looks how far the dependency has caught up with what went early.
func (r *DependencyReport) refreshOvertaken(now time.Time) {
	for p, o := range r.overtaken {
		state := r.dependency.judge(o.latest, now).State
		switch {
		case state == reading.Clear || state == reading.TopicReplaced:
			delete(r.overtaken, p)
			r.keptUp = true
		case r.dependency.judge(o.sample, now).State == reading.Clear:
			o.nextSample(now)
			r.keptUp = r.keptUp || !o.late
		}
	}
	r.keptUp = r.keptUp && r.Waived(now)
}

// KeepingUp reports whether a waived group could be enforced with no long hold. It must have been
// seen to pass what went early, be close behind everywhere, and be reported unavailable nowhere.
func (w *WatchState) KeepingUp(group string, now time.Time) (keptUp bool) {
	if w.closed || !w.Waived(group, now) {
		return false
	}
	for _, t := range w.topics {
		for _, r := range t.Report.Dependencies {
			if !r.dependency.has(group) {
				continue
			}
			if r.lags(now) || r.unavailableAnywhere(now) {
				return false
			}
			keptUp = keptUp || r.keptUp
		}
	}
	return keptUp
}

// lags reports whether the dependency is far behind what went early on any partition, or is in trouble there.
func (r *DependencyReport) lags(now time.Time) bool {
	for _, o := range r.overtaken {
		slow := o.late || now.Sub(o.sample.Since) > keepsUpWithin
		if slow || !r.Judge(o.sample, now).State.Ordinary() {
			return true
		}
	}
	return false
}

// unavailableAnywhere reports whether a cursor of any watch shows an outage of the dependency. That includes those of copies.
func (r *DependencyReport) unavailableAnywhere(now time.Time) bool {
	showsOutage := func(c *CursorState) bool { return r.shownOutage(c, now) != nil }
	for _, t := range r.dependency.watchers {
		for _, cursors := range t.Report.inOutage {
			if slices.ContainsFunc(cursors, showsOutage) {
				return true
			}
		}
	}
	return false
}

// TakeSkips returns each skip once, when a message has been marked for it.
func (r *DependencyReport) TakeSkips() (skips []ledger.Skip) {
	for skip, taken := range r.skips {
		if !taken {
			r.skips[skip] = true
			skips = append(skips, skip)
		}
	}
	if len(r.skips) > keptSkips {
		clear(r.skips)
	}
	return skips
}
