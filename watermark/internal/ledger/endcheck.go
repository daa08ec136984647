package ledger

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// checkEvery is the least pause between routine checks.
	checkEvery = 750 * time.Millisecond
	// checkIdle keeps the end current for the status, when no commit calls for it.
	checkIdle = 5 * time.Second
	// quickRetries is how often an end that can't be read is asked for again after only [Retry].
	quickRetries = 3
)

// urgency says how soon a commit needs its partition's end.
type urgency int

const (
	notNeeded urgency = iota
	failing           // The end could not be read, several times in a row.
	routine           // The commit has passed the last end, or that is old.
	repeated          // The last end was low, or could not be read.
	awaited           // A release may be waiting.
)

// urgency says how soon a partition's commit needs a check. A check from before staleAt is an old one.
func (c *Commits) urgency(p int32, staleAt time.Time) urgency {
	commit := &c.partitions[p]
	end := &c.Topic.ends[p]
	inFlight := !end.askedAt.IsZero()
	if inFlight || commit.readAt.IsZero() {
		return notNeeded
	}
	settled := commit.beyondEnd && commit.underCheck.readAt.Sub(commit.low.at) > retractFor
	wanted := !commit.checkedAt.After(commit.wantedAt) && commit.readAt.After(commit.checkedAt)
	passedEnd := commit.offset > end.offset
	checkIsOld := commit.readAt.After(staleAt) && !commit.checkedAt.After(staleAt)
	needed := wanted || passedEnd || checkIsOld

	switch {
	case settled || !needed:
		return notNeeded
	case end.failures > quickRetries:
		return failing
	case commit.beyondEnd:
		return routine
	case end.fault != nil || !commit.low.at.IsZero():
		return repeated
	case wanted:
		return awaited
	}
	return routine
}

// EndCheck is the job that reads the ends which commits are checked against. It
// doesn't wait for its answers, so that one slow leader delays no other.
type EndCheck struct {
	limits pace.Limits
	wanted func(*Commits) bool

	unchecked []*Commits // These have a partition that needs a check.
	urgency   urgency    // This is the greatest among them.
	askedAt   time.Time
}

// NewEndCheck returns the job. It checks only the commits that are still wanted.
func NewEndCheck(limits pace.Limits, wanted func(*Commits) bool) *EndCheck {
	return &EndCheck{limits: limits, wanted: wanted}
}

// staleBefore returns the time before which a check is old. It is cut to whole
// periods, so that all idle partitions fall due together, in one request.
func staleBefore(now time.Time) time.Time { return now.Truncate(checkIdle) }

// Consider is called after any change to these partitions' commits or ends.
func (e *EndCheck) Consider(c *Commits, partitions []int32, now time.Time) {
	staleAt := staleBefore(now)
	greatest := notNeeded
	for _, p := range partitions {
		greatest = max(greatest, c.urgency(p, staleAt))
	}
	if greatest != notNeeded && !slices.Contains(e.unchecked, c) {
		e.unchecked = append(e.unchecked, c)
	}
	e.urgency = max(e.urgency, greatest)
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

// Begin returns the ends to read, if any. Each end serves all the groups on its partition.
func (e *EndCheck) Begin(now time.Time) reading.Request {
	r := &reading.ReadEnds{Asked: reading.Asked{At: now}, Partitions: reading.Partitions{}}
	staleAt := staleBefore(now)
	for _, c := range e.unchecked {
		if !e.wanted(c) {
			continue
		}
		var partitions []int32
		for _, p := range c.Topic.all {
			if c.urgency(p, staleAt) != notNeeded {
				partitions = append(partitions, p)
			}
		}
		if len(partitions) > 0 {
			r.Partitions[c.Topic.Name] = append(r.Partitions[c.Topic.Name], partitions...)
			c.Topic.askEnds(partitions, now)
		}
	}
	e.unchecked = nil
	e.urgency = notNeeded
	if len(r.Partitions) == 0 {
		return nil
	}
	e.askedAt = now
	return r
}
