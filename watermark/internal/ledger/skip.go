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

const (
	// MarkerGap is how many offsets may well be no more than transaction markers, which a group need not commit past.
	MarkerGap = 2
	// keptMarks bounds a partition's marks. The oldest two are joined, with what lies between them.
	keptMarks = 64
)

// start is the offset at which a partition's log was last seen to start.
type start struct {
	offset  int64
	seenAt  time.Time // When that offset was first seen.
	askedAt time.Time // Of the request that showed it.
}

// deleted has the starts that a commit is known to lie below, or zeros. The group may reset
// to the first, and commit a little past it only once the start has moved on to the last.
type deleted struct{ first, last int64 }

// Skip is one step of a group's commit, from below a partition's start to that start or beyond.
type Skip struct {
	Stage     reading.Stage
	Partition int32
	From, To  int64 // To is the first offset that is not taken as skipped.
	Start     int64
}

func (s Skip) Error() string {
	return fmt.Sprintf("group %q went past offsets %d to %d of topic %q partition %d in one step, after all below %d had been deleted",
		s.Stage.Group, s.From, s.To-1, s.Stage.Topic, s.Partition, s.Start)
}

// Verdict returns the verdict on a message that the skip concerns. Its Err is the skip.
func (s Skip) Verdict() reading.Verdict {
	return reading.Verdict{State: reading.DeletedUnread, Stage: s.Stage, Partition: s.Partition, Committed: reading.None, End: reading.None, Err: s}
}

// Mark is a run of a partition's messages that a skip concerns.
type Mark struct {
	From, To int64
	Skip     Skip
}

// Marks are by partition, and in order.
type Marks map[int32][]Mark

// Add adds a mark, unless it is empty. Those that it reaches back over become part of it.
func (m *Marks) Add(p int32, mark Mark) {
	if mark.From >= mark.To {
		return
	}
	if *m == nil {
		*m = Marks{}
	}
	marks := (*m)[p]
	for n := len(marks) - 1; n >= 0 && marks[n].To > mark.From; n-- {
		mark.From, mark.To, marks = min(mark.From, marks[n].From), max(mark.To, marks[n].To), marks[:n]
	}
	if marks = append(marks, mark); len(marks) > keptMarks {
		marks[1].From, marks = marks[0].From, marks[1:]
	}
	(*m)[p] = marks
}

// Next returns the mark that has an offset, or else the first above it, or else nil.
func (m Marks) Next(p int32, offset int64) *Mark {
	for i, mark := range m[p] {
		if offset < mark.To {
			return &m[p][i]
		}
	}
	return nil
}

// cut unmarks the offsets from one on.
func (m Marks) cut(p int32, from int64) {
	if marks := m[p]; len(marks) > 0 {
		for i := range marks {
			marks[i].To = min(marks[i].To, from)
		}
		m[p] = slices.DeleteFunc(marks, func(mark Mark) bool { return mark.From >= mark.To })
	}
}

// RecordStarts takes a leader's answer. It returns the commits that may have come to lie below
// a start. Only a reading begun from now on can tell, since a group may delete what it has committed.
func (t *Topic) RecordStarts(r reading.StartsRead, now time.Time) (overtaking []*Commits) {
	for i, p := range r.Share[t.Name] {
		if answer := r.Offsets[t.Name][i]; t.Has(p) && answer.Err == nil && answer.Offset != t.ends[p].start.offset && r.At.After(t.ends[p].start.askedAt) {
			t.ends[p].start = start{answer.Offset, now, r.At}
			for _, c := range t.groups {
				if max(c.partitions[p].offset, 0) < answer.Offset && !slices.Contains(overtaking, c) {
					overtaking = append(overtaking, c)
				}
			}
		}
	}
	return overtaking
}

// followStart takes a partition's commit before it is recorded, and reports whether that changes what is known to be deleted.
func (c *Commits) followStart(p int32, offset int64, askedAt time.Time) bool {
	commit, start := &c.partitions[p], c.Topic.ends[p].start
	before := commit.deleted
	switch {
	case offset < commit.offset:
		commit.deleted = deleted{}
		c.marks.cut(p, max(offset, start.offset)) // The group is given what is left once more.
	case before.first > 0 && offset >= before.first:
		skip := Skip{Stage: c.Stage, Partition: p, From: max(commit.offset, 0), To: offset, Start: before.last}
		if !commit.hasToReset() {
			skip.To = min(offset, before.last)
		}
		commit.deleted, c.skips = deleted{}, append(c.skips, skip)
		c.marks.Add(p, Mark{skip.From, skip.To, skip})
	}
	if max(offset, 0) < start.offset && askedAt.After(start.seenAt) {
		if commit.deleted.last = start.offset; commit.deleted.first == 0 || offset != commit.offset {
			commit.deleted.first = start.offset
		}
	}
	return commit.deleted != before
}

// hasToReset is false for a group that is new, or may stand only before a marker. What it
// commits next is ordinary work, and only the offsets that were deleted are in doubt.
func (c *commit) hasToReset() bool {
	return c.offset != reading.None && c.deleted.last-c.offset > MarkerGap
}

// Passed is [Commits.Reached] for a message of the topic itself. It says if the commit lies below the partition's start.
func (c *Commits) Passed(q reading.Query, now time.Time) reading.Verdict {
	v := c.Reached(q.Partition, q.Needed(), q.NotBefore, q.Since, now)
	if v.State == reading.Behind || v.State == reading.Stalled || v.State == reading.Rewound || v.State == reading.Clear && q.Offset == reading.None {
		if commit := &c.partitions[q.Partition]; commit.hasToReset() || q.Offset != reading.None && q.Offset < commit.deleted.last {
			v.State, v.Err = reading.DeletedUnread, fmt.Errorf("the log starts at %d, beyond the commit", commit.deleted.last)
		}
	}
	return v
}

// Skips returns those that the latest reading showed.
func (c *Commits) Skips() []Skip { return c.skips }

// Marks returns the offsets that the group has skipped.
func (c *Commits) Marks() Marks { return c.marks }
