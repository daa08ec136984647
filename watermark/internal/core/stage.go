package core

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// everyPartition stands for all of a topic's partitions, where one could be named.
const everyPartition int32 = -1

// followedStage is one group on one topic: its commits, and the partitions on which messages wait for them.
type followedStage struct {
	*ledger.Commits

	group      *group
	dependents dependents
	waiting    pace.Waiting
	// asked has the partitions that the group's latest request named for this topic.
	asked []int32
}

// wanted reports whether the stage's commits can be read, and are needed.
func (s *followedStage) wanted() bool { return s.Topic.Readable() && s.dependents.anyUsed() }

// demand asks for a reading that is begun after now, of one partition or of everyPartition.
func (s *followedStage) demand(p int32, now time.Time) {
	if p == everyPartition {
		s.group.demandWhole(now)
		return
	}
	s.group.demand(now)
	s.waiting.Add(p, 0) // The next reading names the partition, though no message waits on it yet.
}

// countWaiter counts the messages that wait on one partition or on everyPartition, up or down by one.
func (s *followedStage) countWaiter(p int32, delta int, now time.Time) {
	s.group.countWaiter(p, delta, now)
	if p == everyPartition {
		return
	}
	s.waiting.Add(p, int32(delta))

	// Readings of other partitions may have seen a commit of the group that this partition has missed.
	if delta > 0 && s.Topic.Has(p) {
		_, readAt := s.Latest(p)
		if s.group.schedule.Missed(readAt) {
			s.demand(everyPartition, now)
		}
	}
}

// ask chooses the partitions for the group's next request, and reports whether it leaves out any that is wanted.
func (s *followedStage) ask(whole bool, now time.Time) (partial bool) {
	all := s.Topic.Partitions()
	s.asked = s.waiting.Names(len(all), &s.group.schedule, now)
	switch {
	case !s.wanted():
		s.asked = nil
		return false
	case whole:
		s.asked = all
	}
	return len(s.asked) < len(all)
}

// record takes the commits on the partitions that were asked for, and reports whether they had no error.
// The schedule is told which have moved, since it learns from that when the group commits.
func (s *followedStage) record(offsets []reading.Offset, askedAt, now time.Time) (good bool) {
	for i, p := range s.asked {
		before, readAt := s.Latest(p)
		moved := offsets[i].Err == nil && max(offsets[i].Offset, reading.None) != before
		s.group.schedule.Saw(s.waiting.Partition(p), readAt, moved)
	}
	return s.Record(s.asked, offsets, askedAt, now)
}
