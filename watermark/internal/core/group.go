package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// everyPartition stands for all of a topic's partitions, where one could be named.
const everyPartition int32 = -1

// group is the job that reads one consumer group's commits, one reading at a time.
type group struct {
	GroupCounts

	stages      []*followedStage // stages has one for each topic.
	coordinator int32
	schedule    pace.Schedule
	inFlight    *reading.ReadCommits

	awaited      *int // awaited is the tracker's count of groups that have waiters.
	waiters      int
	wholeWaiters int // wholeWaiters counts those that wait on every partition.
	wantWhole    bool
}

// GroupCounts counts the readings of a group that were taken, and those that failed in whole or part.
type GroupCounts struct {
	Name             string
	Readings, Errors uint64
}

// followedStage is a group on one topic.
type followedStage struct {
	*ledger.Commits

	group        *group
	dependencies []*dependency
	waiting      pace.Waiting
	asked        []int32 // asked has the partitions of the latest reading.
}

func (s *followedStage) wanted() bool { return s.Topic.Readable() && anyUsed(s.dependencies) }

// demand asks for a reading of a partition that is begun after now.
func (s *followedStage) demand(p int32, now time.Time) {
	s.group.schedule.Demand(now)
	if p == everyPartition {
		s.group.wantWhole = true
	} else {
		s.waiting.Add(p, 0)
	}
}

// wait counts the messages that wait on a partition up or down by one.
func (s *followedStage) wait(p int32, delta int, now time.Time) {
	g := s.group
	g.waiters += delta
	if g.waiters == max(delta, 0) {
		*g.awaited += delta
	}
	if delta > 0 {
		g.schedule.Waiting(now)
	}
	if p == everyPartition {
		g.wholeWaiters += delta
		return
	}
	s.waiting.Add(p, int32(delta))
	if delta > 0 && s.Topic.Has(p) {
		if _, readAt := s.Latest(p); g.schedule.Missed(readAt) {
			s.demand(everyPartition, now)
		}
	}
}

func (g *group) DueAt(time.Time) time.Time {
	if g.inFlight != nil || !slices.ContainsFunc(g.stages, (*followedStage).wanted) {
		return pace.Never
	}
	return g.schedule.Next(g.waiters, *g.awaited)
}

func (g *group) Begin(now time.Time) reading.Request {
	whole := g.wantWhole || g.wholeWaiters > 0 || g.schedule.WholeIsDue(now)
	allNamed := true
	r := &reading.ReadCommits{Asked: reading.Asked{At: now}, Group: g.Name, Partitions: reading.Partitions{}}
	for _, s := range g.stages {
		all := s.Topic.Partitions()
		s.asked = s.waiting.Names(len(all), &g.schedule, now)
		switch {
		case !s.wanted():
			s.asked = nil
		case whole:
			s.asked = all
		case len(s.asked) < len(all):
			allNamed = false
		}
		if len(s.asked) > 0 {
			r.Partitions[s.Topic.Name] = s.asked
		}
	}
	g.schedule.Begun(allNamed, now)
	g.wantWhole = false
	if len(r.Partitions) == 0 {
		return nil
	}
	g.inFlight = r
	return r
}

// discard is called after an answer that can't be used.
func (g *group) discard(now time.Time) {
	g.inFlight = nil
	g.wantWhole = true
	g.schedule.Demand(now)
}

func (g *group) record(r reading.CommitsRead, now time.Time) {
	fault := reading.FaultOf(r.Err)
	good := fault == nil
	for _, s := range g.stages {
		if fault != nil {
			s.Fail(fault)
		} else if len(s.asked) > 0 {
			good = s.record(r.Offsets[s.Topic.Name], r.At, now) && good
		}
	}
	if fault != nil {
		g.schedule.Failed(now)
	} else {
		g.schedule.Finished()
	}
	g.coordinator = r.Coordinator
	g.inFlight = nil
	g.Readings++
	if !good {
		// Only a whole reading shows that all is well again.
		g.Errors++
		g.wantWhole = true
	}
}

func (s *followedStage) record(offsets []reading.Offset, askedAt, now time.Time) (good bool) {
	for i, p := range s.asked {
		before, readAt := s.Latest(p)
		s.group.schedule.Saw(s.waiting.Partition(p), readAt, offsets[i].Err == nil && max(offsets[i].Offset, reading.None) != before)
	}
	return s.Record(s.asked, offsets, askedAt, now)
}

// brokerGone voids the readings that came from a broker.
func (g *group) brokerGone(broker int32, now time.Time) {
	for _, s := range g.stages {
		s.Retract(broker)
		if g.coordinator == broker {
			s.Fail(reading.FaultOf(fmt.Errorf("coordinator %d has left the cluster", broker)))
			s.demand(everyPartition, now)
		}
	}
}
