package core

import (
	"errors"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// keepsUpWithin is how soon a waived dependency must pass what went early, to be keeping up. A longer hold would be logged.
const keepsUpWithin = 10 * time.Second

// overtaken is the messages of a partition that passed a dependency early, and that it isn't past yet.
type overtaken struct {
	latest reading.Query // Its Since is when the dependency fell behind.
	goneAt time.Time
	// sample is one of them, and its Since is when it went. Once the dependency is past it, the latest takes its place.
	sample reading.Query
	late   bool // The sample before took longer than keepsUpWithin.
}

// NoteGone notes that the message has gone. The first time, it counts for the first dependency behind it.
func (e *EarlyRelease) NoteGone(first bool, now time.Time) {
	q := e.query
	for i, s := range e.Behind {
		r := s.Report
		if skip, ok := errors.AsType[ledger.Skip](s.Err); ok {
			if !r.skips[skip] {
				r.skips[skip] = false
			}
			continue
		}
		if s.State == reading.Unavailable && r.Judge(reading.Query{Partition: q.Partition, Offset: q.Offset}, now).State == reading.Clear {
			continue
		}
		o := r.overtaken[q.Partition]
		if o == nil {
			o = &overtaken{latest: q, sample: q}
			r.overtaken[q.Partition] = o
			o.sample.Since = now
		}
		o.latest.Offset = q.Offset
		o.latest.NotBefore = q.NotBefore
		o.goneAt = now
		e.Behind[i].Overtaken = true
	}
	if first {
		e.Behind[0].Report.Counts.Early[e.Reason]++
	}
}

// refresh is called after any news of the dependency.
func (r *DependencyReport) refresh(now time.Time) {
	for p, o := range r.overtaken {
		if state := r.dependency.judge(o.latest, now).State; state == reading.Clear || state == reading.TopicReplaced {
			delete(r.overtaken, p)
			r.keptUp = true
		} else if r.dependency.judge(o.sample, now).State == reading.Clear {
			o.late = now.Sub(o.sample.Since) > keepsUpWithin
			o.sample = o.latest
			o.sample.Since = o.goneAt
			r.keptUp = r.keptUp || !o.late
		}
	}
	r.keptUp = r.keptUp && r.Waived(now)
}

// KeepingUp reports whether a waived group has been seen to pass what went early, is now close
// behind everywhere, and is reported unavailable nowhere: not for a copy either.
func (w *WatchState) KeepingUp(group string, now time.Time) (keptUp bool) {
	if w.closed || !w.Waived(group, now) {
		return false
	}
	for _, c := range w.covers {
		for _, r := range c.Reports {
			if r.dependency.stageOf(group) != nil {
				keptUp = keptUp || r.keptUp
				if r.fallsShort(now) {
					return false
				}
			}
		}
	}
	return keptUp
}

func (r *DependencyReport) fallsShort(now time.Time) bool {
	for _, o := range r.overtaken {
		if o.late || now.Sub(o.sample.Since) > keepsUpWithin || !r.Judge(o.sample, now).State.Ordinary() {
			return true
		}
	}
	for _, c := range r.dependency.covers {
		for _, cursors := range c.troubled {
			if slices.ContainsFunc(cursors, func(cursor *CursorState) bool { return cursor.outages.shown(r.dependency, now) != nil }) {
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

// keptSkips bounds the memory of what has been logged.
const keptSkips = 10_000
