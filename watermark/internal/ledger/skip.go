package ledger

import (
	"fmt"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// A consumer with no commit to go on from starts where its config says, by default at the newest
// offset. Its next commit passes records that it never read, and looks like any other. The ledger
// has three ways to tell, and uses the last two only for a commit that states nothing:
//
//   - The commit states the offset from which the group has read without a break.
//   - The commit before it was seen below the partition's start; see deleted.go.
//   - It came late, and landed at the partition's end; see unproven.go.

// Evidence says how a skip came to be known.
type Evidence int

// These are the kinds of evidence.
const (
	// BelowStart means that the group's commit went from below the partition's start to that start or beyond.
	BelowStart Evidence = iota
	// Stated means that the group's commit says so.
	Stated
	// LateAtEnd means that the group had no commit to go on from, and that its next came late and at the end.
	LateAtEnd
	// Stored means that the gated service had found the skip before, and kept it with its own commit.
	Stored
)

// Skip is a run of offsets that a group has committed past, and has not read or may not have.
type Skip struct {
	Stage     reading.GroupTopic
	Partition int32
	From, To  int64 // To is the first offset that is not taken as skipped.
	Evidence  Evidence
	// Start is the partition's start, if the evidence is BelowStart.
	Start int64
	// Unproven means that the group may well have what the marked messages need.
	Unproven bool
	// MayBeMarkers means that the offsets are few enough to be transaction markers, and no record is known among them.
	MayBeMarkers bool
}

// Error says what was skipped, and how that is known. A skip is an error so that a verdict can carry it.
func (s Skip) Error() string {
	offsets := fmt.Sprintf("offsets %d to %d of topic %q partition %d", s.From, s.To-1, s.Stage.Topic, s.Partition)
	switch s.Evidence {
	case Stated:
		return fmt.Sprintf("group %q went past %s, and states that it has read without a break only from %d",
			s.Stage.Group, offsets, s.To)
	case LateAtEnd:
		return fmt.Sprintf("group %q had no commit to go on from, and then went past %s in one step: "+
			"it may have started at the newest offset",
			s.Stage.Group, offsets)
	case Stored:
		return fmt.Sprintf("%s were marked for group %q before a restart or a rebalance", offsets, s.Stage.Group)
	}
	return fmt.Sprintf("group %q went past %s in one step, after all below %d had been deleted", s.Stage.Group, offsets, s.Start)
}

// Verdict returns the verdict on a message that the skip concerns. Its Err is the skip.
// Its state is Clear if the skip is unproven, since the group is past the message for all that is known.
func (s Skip) Verdict() reading.Verdict {
	v := reading.Verdict{
		State:     reading.DeletedUnread,
		Stage:     s.Stage,
		Partition: s.Partition,
		Committed: reading.None,
		End:       reading.None,
		Err:       s,
	}
	if s.Unproven {
		v.State = reading.Clear
	}
	return v
}

// Skips returns the skips that the latest reading showed to have happened since the reading before.
func (c *Commits) Skips() []Skip { return c.skips }

// Skipped returns the offsets that the group has skipped, or may have.
func (c *Commits) Skipped() Ranges { return c.skipped }

// Restore takes a range that the gated service had stored. The next reading cuts it to what the group is still past.
func (c *Commits) Restore(p int32, stored Range, now time.Time) {
	c.skipped.Add(p, stored)
	if c.restoredAt == nil {
		c.restoredAt = map[int32]time.Time{}
	}
	c.restoredAt[p] = now
}

// findSkips compares a partition's new commit with the one before, which is still the one on record.
func (c *Commits) findSkips(p int32, answer reading.Offset, askedAt time.Time) {
	commit := &c.partitions[p]
	fell := answer.Offset < commit.offset
	if fell {
		commit.unbroken = reading.Unbroken{}
	}
	restoredAt, restored := c.restoredAt[p]
	checksRestored := restored && askedAt.After(restoredAt)
	if checksRestored {
		delete(c.restoredAt, p)
	}
	if fell || checksRestored {
		// The group will be given what is left above its commit once more.
		c.skipped.cut(p, max(answer.Offset, c.Topic.ends[p].start.offset))
	}

	// A tool that sets an offset back may leave the metadata as it was.
	if answer.Unbroken.Stated && answer.Unbroken.From <= answer.Offset {
		c.takeStatement(p, answer.Unbroken)
	} else if answer.Offset > commit.offset {
		c.findStepOverDeleted(p, answer.Offset)
		c.findLateStepToEnd(p, answer.Offset, askedAt)
	}
}

// takeStatement takes the offset from which a group says that it has read a partition without a break.
func (c *Commits) takeStatement(p int32, unbroken reading.Unbroken) {
	commit := &c.partitions[p]
	if len(c.skipped[p]) > 0 {
		c.skipped.cut(p, unbroken.From)
	}
	if unbroken == commit.unbroken {
		return
	}
	commit.unbroken = unbroken

	skip := Skip{Stage: c.Stage, Partition: p, To: unbroken.From, Evidence: Stated}
	// The break began at the commit before, if that is known.
	if commit.offset != reading.None && commit.offset <= unbroken.From {
		skip.From = commit.offset
		skip.MayBeMarkers = commit.mayBeMarkers(unbroken.From)
	}
	c.addSkip(skip)
}

func (c *Commits) addSkip(skip Skip) {
	if skip.From >= skip.To {
		return
	}
	c.skipped.Add(skip.Partition, Range{From: skip.From, To: skip.To, Skip: skip})
	// What the first reading shows may be years old.
	if !c.partitions[skip.Partition].readAt.IsZero() {
		c.skips = append(c.skips, skip)
	}
}
