package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// If retention deletes records before a group reads them, its consumer resets and commits
// past them. Offsets can't tell that step from any other, unless the commit was seen below
// the partition's start before it.

// MarkerGap is how many offsets may well be no more than transaction markers, which a group need not commit past.
const MarkerGap = 2

// start is the offset at which a partition's log was last seen to start.
type start struct {
	offset  int64
	seenAt  time.Time // seenAt is when that offset was first seen.
	askedAt time.Time // askedAt is when the request that showed it was begun.
	// end is where the partition ended at that time. It is the last end known until one has been read since.
	end       int64
	endIsRead bool
}

// deleted has the starts that a commit is known to lie below, or zeros. The group may reset
// to the first, and commit a little past it only once the start has moved on to the last.
type deleted struct {
	first, last int64
	// end is where the partition ended when the last was seen.
	end int64
}

// RecordStarts takes a leader's answer. It returns the commits that may have come to lie below
// a start. Only a reading begun from now on can tell, since a group may delete what it has committed.
func (t *Topic) RecordStarts(r reading.StartsRead, now time.Time) (overtaken []*Commits) {
	for i, p := range r.Share[t.Name] {
		answer := r.Offsets[t.Name][i]
		if !t.Has(p) || answer.Err != nil {
			continue
		}
		end := &t.ends[p]
		if answer.Offset == end.start.offset || !r.At.After(end.start.askedAt) {
			continue
		}
		end.start = start{offset: answer.Offset, seenAt: now, askedAt: r.At, end: end.offset}
		for _, c := range t.groups {
			if max(c.partitions[p].offset, 0) >= answer.Offset {
				continue
			}
			c.WantCheck(p, now) // That has the end read.
			if !slices.Contains(overtaken, c) {
				overtaken = append(overtaken, c)
			}
		}
	}
	return overtaken
}

// noteEnd takes each end that is read, and keeps the first that was asked for after the start.
func (s *start) noteEnd(end int64, askedAt time.Time) {
	if !s.endIsRead && askedAt.After(s.askedAt) {
		s.end = end
		s.endIsRead = true
	}
}

// noteEnd takes the partition's start whenever an end has been read.
func (d *deleted) noteEnd(start start) {
	if d.last > 0 && d.last == start.offset {
		d.end = start.end
	}
}

// followStart takes a partition's commit before it is recorded, and reports whether that changes what is known to be deleted.
func (c *commit) followStart(start start, offset int64, askedAt time.Time) (changed bool) {
	before := c.deleted
	if offset < c.offset || c.crossesStart(offset) {
		c.deleted = deleted{}
	}
	if max(offset, 0) < start.offset && askedAt.After(start.seenAt) {
		if c.deleted.first == 0 || offset != c.offset {
			c.deleted.first = start.offset
		}
		c.deleted.last = start.offset
		c.deleted.end = start.end
	}
	return c.deleted != before
}

// crossesStart reports whether a new commit has reached a start that the one on record lies below.
func (c *commit) crossesStart(offset int64) bool {
	return c.deleted.first > 0 && offset >= c.deleted.first
}

// findStepOverDeleted takes a commit that has risen. If the group had to reset, all of the
// step is taken as skipped, since a reset to the newest offset looks like one to the oldest.
func (c *Commits) findStepOverDeleted(p int32, offset int64) {
	commit := &c.partitions[p]
	if !commit.crossesStart(offset) {
		return
	}
	skip := Skip{
		Stage:     c.Stage,
		Partition: p,
		From:      max(commit.offset, 0),
		To:        offset,
		Evidence:  BelowStart,
		Start:     commit.deleted.last,
	}
	if !commit.hasToReset() {
		skip.To = min(offset, commit.deleted.last)
	}
	skip.MayBeMarkers = commit.mayBeMarkers(commit.deleted.last)
	c.addSkip(skip)
}

// hasToReset reports whether the group's consumer can't go on from where it is. That is not so for
// a new group, or one that had read all but a final marker: its consumer is past the marker, though
// its commit isn't. What such a group commits next is ordinary work.
func (c *commit) hasToReset() bool {
	if c.offset == reading.None || c.deleted.last == 0 {
		return false
	}
	hadBacklog := c.deleted.end-c.offset > MarkerGap
	return hadBacklog || !c.mayBeMarkers(c.deleted.last)
}

// mayBeMarkers reports whether the offsets from the commit up to the given one may hold no record.
func (c *commit) mayBeMarkers(below int64) bool {
	hasRecord := c.wait.isFor(c.offset, below)
	return c.offset != reading.None && below-c.offset <= MarkerGap && !hasRecord
}

// Passed is [Commits.Reached] for a message of the topic itself.
// Its verdict also shows a commit that lies below the partition's start.
func (c *Commits) Passed(q reading.Query, now time.Time) reading.Verdict {
	v := c.Reached(q.Partition, q.Needed(), q.NotBefore, q.Since, now)
	hasMessage := q.Offset != reading.None
	short := v.State == reading.Behind || v.State == reading.Stalled || v.State == reading.Rewound
	idle := v.State == reading.Clear && !hasMessage
	if !short && !idle {
		return v
	}
	commit := &c.partitions[q.Partition]
	messageIsDeleted := hasMessage && q.Offset < commit.deleted.last
	if messageIsDeleted || commit.hasToReset() {
		v.State = reading.DeletedUnread
		v.Err = fmt.Errorf("the log starts at %d, beyond the commit", commit.deleted.last)
	}
	return v
}
