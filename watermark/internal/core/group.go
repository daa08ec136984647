package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// noCoordinator is a group's coordinator until the first answer names one.
const noCoordinator int32 = -1

// group is the job that reads one consumer group's commits, with one OffsetFetch in flight at most.
// A whole reading names every partition. The others name only those on which messages wait.
type group struct {
	GroupCounts

	// stages has one element for each topic on which the group is followed.
	stages []*followedStage
	// coordinator is the broker that gave the latest answer.
	coordinator int32
	schedule    pace.Schedule
	inFlight    *reading.ReadCommits
	// wantWhole is true if the next reading must be a whole one.
	wantWhole bool

	// waiters counts the messages that wait for the group, and wholeWaiters those of them that need every partition.
	waiters, wholeWaiters int
	// awaitedGroups is shared by all groups, and counts those that have waiters. The schedule depends on it.
	awaitedGroups *int
}

// GroupCounts counts the readings of a group that were taken, and those that failed in whole or in part.
type GroupCounts struct {
	Name             string
	Readings, Errors uint64
}

func newGroup(name string, schedule pace.Schedule, awaitedGroups *int) *group {
	return &group{
		GroupCounts:   GroupCounts{Name: name},
		coordinator:   noCoordinator,
		schedule:      schedule,
		awaitedGroups: awaitedGroups,
	}
}

func (g *group) addStage(s *followedStage)    { g.stages = append(g.stages, s) }
func (g *group) removeStage(s *followedStage) { g.stages = without(g.stages, s) }

// demand asks for a reading that is begun after now.
func (g *group) demand(now time.Time) { g.schedule.Demand(now) }

// demandWhole asks for a whole reading that is begun after now.
func (g *group) demandWhole(now time.Time) {
	g.demand(now)
	g.wantWhole = true
}

// countWaiter counts the messages that wait on one partition or on everyPartition, up or down by one.
func (g *group) countWaiter(p int32, delta int, now time.Time) {
	hadWaiters := g.waiters > 0
	g.waiters += delta
	hasWaiters := g.waiters > 0
	if hasWaiters != hadWaiters {
		*g.awaitedGroups += delta
	}
	if p == everyPartition {
		g.wholeWaiters += delta
	}
	if delta > 0 {
		g.schedule.Waiting(now)
	}
}

// DueAt returns when the next reading is due.
func (g *group) DueAt(time.Time) time.Time {
	if g.inFlight != nil || !slices.ContainsFunc(g.stages, (*followedStage).wanted) {
		return pace.Never
	}
	return g.schedule.Next(g.waiters, *g.awaitedGroups)
}

// Begin returns the request for a reading, or nil if no partition needs one.
func (g *group) Begin(now time.Time) reading.Request {
	whole := g.wantWhole || g.wholeWaiters > 0 || g.schedule.WholeIsDue(now)
	partitions := reading.Partitions{}
	allNamed := true
	for _, s := range g.stages {
		partial := s.ask(whole, now)
		if partial {
			allNamed = false
		}
		if len(s.asked) > 0 {
			partitions[s.Topic.Name] = s.asked
		}
	}
	g.schedule.Begun(allNamed, now)
	g.wantWhole = false
	if len(partitions) == 0 {
		return nil
	}
	g.inFlight = &reading.ReadCommits{Asked: reading.Asked{At: now}, Group: g.Name, Partitions: partitions}
	return g.inFlight
}

// discard drops an answer that can't be used, and asks for a whole reading in its place.
func (g *group) discard(now time.Time) {
	g.inFlight = nil
	g.demandWhole(now)
}

// record takes the answer to the request that is in flight.
func (g *group) record(answer reading.CommitsRead, now time.Time) {
	good := false
	if answer.Err == nil {
		good = g.recordOffsets(answer, now)
		g.schedule.Finished()
	} else {
		g.fail(reading.FaultOf(answer.Err))
		g.schedule.Failed(now)
	}
	g.coordinator = answer.Coordinator
	g.inFlight = nil
	g.Readings++
	if !good {
		g.Errors++
		g.wantWhole = true // Only a whole reading shows that all is well again.
	}
}

// recordOffsets gives each stage its part of an answer, and reports whether no partition had an error.
func (g *group) recordOffsets(answer reading.CommitsRead, now time.Time) (good bool) {
	good = true
	for _, s := range g.stages {
		if len(s.asked) == 0 {
			continue
		}
		stageIsGood := s.record(answer.Offsets[s.Topic.Name], answer.At, now)
		good = good && stageIsGood
	}
	return good
}

// fail has the group hold its messages on every topic, until a reading succeeds.
func (g *group) fail(fault *reading.Fault) {
	for _, s := range g.stages {
		s.Fail(fault)
	}
}

// brokerGone voids what a broker has said of the group's commits, as a leader or as the coordinator.
func (g *group) brokerGone(broker int32, now time.Time) {
	for _, s := range g.stages {
		s.Retract(broker)
	}
	if g.coordinator == broker {
		g.fail(reading.FaultOf(fmt.Errorf("coordinator %d has left the cluster", broker)))
		g.demandWhole(now)
	}
}
