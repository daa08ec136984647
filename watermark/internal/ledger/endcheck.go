package ledger

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// EndCheck is the job that reads the ends which commits are checked against. It
// doesn't wait for its answers, so that one slow leader delays no other.
type EndCheck struct {
	limits pace.Limits
	wanted func(*Commits) bool

	owing   []*Commits
	urgency urgency // The greatest among them.
	askedAt time.Time
}

// NewEndCheck returns the job. It checks only the commits that are still wanted.
func NewEndCheck(limits pace.Limits, wanted func(*Commits) bool) *EndCheck {
	return &EndCheck{limits: limits, wanted: wanted}
}

// staleBefore is cut to whole periods, so that all idle partitions fall due together, in one request.
func staleBefore(now time.Time) time.Time { return now.Truncate(checkIdle) }

// Consider follows any change to these partitions' commits or ends.
func (e *EndCheck) Consider(c *Commits, partitions []int32, now time.Time) {
	most, stale := notOwed, staleBefore(now)
	for _, p := range partitions {
		most = max(most, c.owed(p, stale))
	}
	if most != notOwed && !slices.Contains(e.owing, c) {
		e.owing = append(e.owing, c)
	}
	e.urgency = max(e.urgency, most)
}

// DueAt returns when to call Begin.
func (e *EndCheck) DueAt(time.Time) time.Time {
	switch e.urgency {
	case awaited:
		return e.askedAt.Add(e.limits.Spacing(1))
	case repeated:
		return e.askedAt.Add(Retry)
	case routine:
		return e.askedAt.Add(checkEvery)
	case failing:
		return e.askedAt.Add(2 * checkEvery)
	}
	return pace.Never
}

// Begin returns the ends to read, if any. Each serves all the groups on its partition.
func (e *EndCheck) Begin(now time.Time) reading.Request {
	r, stale := &reading.ReadEnds{Asked: reading.Asked{At: now}, Partitions: reading.Partitions{}}, staleBefore(now)
	for _, c := range e.owing {
		if !e.wanted(c) {
			continue
		}
		var partitions []int32
		for _, p := range c.Topic.all {
			if c.owed(p, stale) != notOwed {
				partitions = append(partitions, p)
			}
		}
		if len(partitions) > 0 {
			r.Partitions[c.Topic.Name] = append(r.Partitions[c.Topic.Name], partitions...)
			c.Topic.askEnds(partitions, now)
		}
	}
	e.owing, e.urgency = nil, notOwed
	if len(r.Partitions) == 0 {
		return nil
	}
	e.askedAt = now
	return r
}
