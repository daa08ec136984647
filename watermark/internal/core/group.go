package core

import (
	"fmt"
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// everyPartition stands for all of a topic's partitions, where one could be named.
const everyPartition int32 = -1

// group is the job that reads one consumer group's commits, one reading at a time.
//
// A whole reading names every partition, and is taken about once a second. Those
// in between name only the partitions that messages wait on.
type group struct {
	GroupCounts

	commits     []*commits           // One for each topic.
	asked       map[*commits][]int32 // The partitions of the latest reading. A topic may be forgotten and taken up again before the answer.
	coordinator int32
	schedule    schedule

	awaited      *usage // Counts the tracker's groups that have waiters.
	waiters      int
	wholeWaiters int       // Those that wait on every partition.
	wantedAt     time.Time // A reading begun after this is needed.
	wantWhole    bool
	prunedAt     time.Time
	inFlight     bool
	due          time.Time // Zero if it has to be worked out again.
}

// GroupCounts counts the readings of a group that were taken, and those that failed in whole or part.
type GroupCounts struct {
	Name             string
	Readings, Errors uint64
}

func (g *group) add(c *commits) { g.commits = append(g.commits, c) }

// keep drops the topics that have been forgotten.
func (g *group) keep(known func(*commits) bool) {
	g.commits = slices.DeleteFunc(g.commits, func(c *commits) bool { return !known(c) })
	g.schedule.timer.keep(known)
}

func wanted(c *commits) bool { return c.used() && c.topic.readable() }

func (g *group) dueAt(time.Time) time.Time {
	if g.due.IsZero() {
		g.due = Never
		if !g.inFlight && slices.ContainsFunc(g.commits, wanted) {
			g.due = g.schedule.next(g.waiters, g.awaited.users, !g.schedule.askedAt.After(g.wantedAt))
		}
	}
	return g.due
}

// demand asks for a reading of a partition that is begun after now.
func (g *group) demand(c *commits, p int32, now time.Time) {
	g.wantedAt, g.due = now, time.Time{}
	if p == everyPartition {
		g.wantWhole = true
	} else {
		c.waiting.add(p, 0)
	}
}

// wait counts the messages that wait on a partition up or down by one.
func (g *group) wait(c *commits, p int32, delta int, now time.Time) {
	if g.waiters += delta; g.waiters == max(delta, 0) {
		g.awaited.use(delta)
		g.due = time.Time{}
	}
	if delta > 0 && g.schedule.prompt.waiting(now) {
		g.due = time.Time{}
	}
	if p == everyPartition {
		g.wholeWaiters += delta
		return
	}
	c.waiting.add(p, int32(delta))
	if delta > 0 && g.schedule.missedTick() && c.topic.has(p) && c.partitions[p].readAt.Before(g.schedule.movedAt) {
		g.demand(c, everyPartition, now)
	}
}

// begin returns the next reading, or nil if none of the group's topics can be read any more.
func (g *group) begin(now time.Time) Request {
	whole := g.wantWhole || g.wholeWaiters > 0 || g.schedule.wholeIsDue(now)
	r := &ReadCommits{Asked: Asked{At: now}, Group: g.Name, Partitions: Partitions{}}
	g.asked = map[*commits][]int32{}
	allNamed, prune := true, now.Sub(g.prunedAt) >= g.schedule.idle
	for _, c := range g.commits {
		if partitions := c.toRead(whole); wanted(c) {
			if allNamed = allNamed && len(partitions) == len(c.all); len(partitions) > 0 {
				r.Partitions[c.Topic], g.asked[c] = partitions, partitions
			}
		}
		if prune {
			g.prunedAt = now
			c.waiting.prune()
		}
	}
	g.schedule.begun(allNamed, now)
	g.wantWhole, g.inFlight, g.due = false, len(r.Partitions) > 0, time.Time{}
	if !g.inFlight {
		return nil
	}
	return r
}

// discard follows an answer that can't be used.
func (g *group) discard(now time.Time) {
	g.inFlight = false
	g.demand(nil, everyPartition, now)
}

func (g *group) record(r CommitsRead, now time.Time) {
	fault := FaultOf(r.Err)
	good := fault == nil
	for _, c := range g.commits {
		if partitions := g.asked[c]; fault != nil {
			c.fail(fault)
		} else if len(partitions) > 0 {
			g.schedule.saw(c, partitions, r.Offsets[c.Topic])
			good = c.record(partitions, r.Offsets[c.Topic], r.At, now) && good
		}
	}
	g.schedule.finished(now, fault != nil)
	g.coordinator, g.inFlight, g.due = r.Coordinator, false, time.Time{}
	g.Readings++
	if !good {
		// Only a whole reading shows that all is well again.
		g.Errors, g.wantWhole = g.Errors+1, true
	}
}

// brokerGone voids the readings that came from a broker.
func (g *group) brokerGone(broker int32, now time.Time) {
	for _, c := range g.commits {
		c.retract(broker)
		if g.coordinator == broker {
			c.fail(&Fault{State: Unreachable, Err: fmt.Errorf("coordinator %d has left the cluster", broker)})
			g.demand(c, everyPartition, now)
		}
	}
}
