package core

import (
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// endCheck is the job that reads the ends which commits are checked against. It
// doesn't wait for its answers, so that one slow leader delays no other.
type endCheck struct {
	limits Limits
	topics index

	owing   []*commits
	urgency urgency // The greatest among them.
	askedAt time.Time
}

// staleBefore is cut to whole periods, so that all idle partitions fall due together, in one request.
func staleBefore(now time.Time) time.Time { return now.Truncate(checkIdle) }

// consider follows any change to these partitions' commits or ends.
func (e *endCheck) consider(c *commits, partitions []int32, now time.Time) {
	most, stale := notOwed, staleBefore(now)
	for _, p := range partitions {
		most = max(most, c.owed(p, stale))
	}
	if most != notOwed && !slices.Contains(e.owing, c) {
		e.owing = append(e.owing, c)
	}
	e.urgency = max(e.urgency, most)
}

func (e *endCheck) dueAt(time.Time) time.Time {
	switch e.urgency {
	case awaited:
		return e.askedAt.Add(e.limits.spacing(1))
	case repeated:
		return e.askedAt.Add(checkRetry)
	case routine:
		return e.askedAt.Add(checkEvery)
	case failing:
		return e.askedAt.Add(2 * checkEvery)
	}
	return Never
}

// begin returns the ends to read, if any. Each serves all the groups on its partition.
func (e *endCheck) begin(now time.Time) Request {
	r, stale := &ReadEnds{Asked: Asked{At: now}, Partitions: Partitions{}}, staleBefore(now)
	for _, c := range e.owing {
		if !wanted(c) {
			continue
		}
		partitions := r.Partitions[c.Topic]
		for _, p := range c.all {
			if c.owed(p, stale) != notOwed {
				c.topic.askEnd(p, now)
				partitions = append(partitions, p)
			}
		}
		if len(partitions) > 0 {
			r.Partitions[c.Topic] = partitions
		}
	}
	for topic, partitions := range r.Partitions {
		for _, reader := range e.topics[topic].readers {
			reader.claim(partitions)
		}
	}
	e.owing, e.urgency = nil, notOwed
	if len(r.Partitions) == 0 {
		return nil
	}
	e.askedAt = now
	return r
}
