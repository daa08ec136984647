package watermark

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/ledger"
)

// longHolds returns the lines on holds that have grown long, and on the end of such holds. The caller holds the lock.
func (w *Watch) longHolds(covers []*core.WatchedTopic, now time.Time) (lines []line) {
	long := map[*core.DependencyReport]*episode{}
	for _, c := range covers {
		holds := c.HeldSince(now.Add(-longTrouble))
		for _, r := range c.Reports {
			worst, ordinary := r.Worst(holds, now)
			if worst == nil {
				continue
			}
			ep := w.log.long[r]
			if ep == nil {
				if ordinary && now.Sub(worst.Since) < longWait {
					continue
				}
				ep = &episode{since: worst.Since}
			}
			long[r] = ep
			blocker, holding := r.Holding(worst, now)
			if holding && ep.due(string(blocker.State), now) {
				lines = append(lines, func() { w.logHold(c, blocker, now) })
			}
		}
	}
	for r, ep := range w.log.long {
		if long[r] == nil {
			fields := dependencyFields(r).Add(watermill.LogFields{"held_for": rounded(now.Sub(ep.since)), "outcome": outcome(r, now)})
			lines = append(lines, func() { w.logger.Info("Long hold ended", fields) })
		}
	}
	w.log.long = long
	return lines
}

// outcome says what ended a dependency's long hold.
func outcome(r *core.DependencyReport, now time.Time) string {
	switch {
	case r.Waived(now):
		return "waived"
	case r.GaveUp():
		return "given_up"
	}
	return "released"
}

// logHold writes the line on a dependency that holds messages. It is an error unless the state is an everyday one.
func (w *Watch) logHold(c *core.WatchedTopic, standing core.DependencyStatus, now time.Time) {
	holds := w.heldBy(c, standing)
	blocker := newStanding(standing, now)
	heldFor := now.Sub(standing.Holding.Since)
	catchingUp := c.Topic == noTopic

	fields := dependencyFields(standing.Report).Add(watermill.LogFields{
		"group": blocker.Stage.Group, "state": string(blocker.State), "held_for": rounded(heldFor),
		"needed": blocker.Needed, "committed": blocker.Committed,
	})
	if !catchingUp {
		maps.Copy(fields, watermill.LogFields{"partitions": countPartitions(holds), "partition": standing.Holding.Partition, "offset": blocker.Held.Offset})
	}
	if d := blocker.Dependency; d.Origin != "" || len(d.Then) > 0 || catchingUp {
		maps.Copy(fields, watermill.LogFields{"stage_topic": blocker.Stage.Topic, "stage_partition": blocker.Partition})
	}
	maps.Copy(fields, allWaiterFields(holds))

	routine := standing.State.Ordinary()
	if blocker.State == StateNeverCommitted {
		fields["hint"] = "check the group's name, and that it runs and reads this topic"
		routine = heldFor < ledger.StallAfter // The group may only be starting.
	}
	if routine {
		w.logger.Info("Holding messages", fields)
	} else {
		w.logger.Error("Holding messages", errors.New(blocker.String()), fields)
	}
}

// heldBy returns the messages that a standing's dependency holds, perhaps with repeats. It takes the
// lock anew, since it looks at every hold, and hundreds of dependencies may have a line at once.
func (w *Watch) heldBy(c *core.WatchedTopic, standing core.DependencyStatus) []*core.Message {
	now := w.tracker.lock()
	defer w.tracker.unlock()
	holds := []*core.Message{standing.Holding}
	for h := range c.Held {
		if _, holding := standing.Report.Holding(h, now); holding {
			holds = append(holds, h)
		}
	}
	return holds
}

func countPartitions(holds []*core.Message) int {
	partitions := map[int32]bool{}
	for _, h := range holds {
		partitions[h.Partition] = true
	}
	return len(partitions)
}

// allWaiterFields names everyone who waits. Each field has its distinct values, with commas between them.
func allWaiterFields(holds []*core.Message) watermill.LogFields {
	values := map[string][]string{}
	for _, h := range holds {
		for name, value := range waiterFields(h) {
			values[name] = append(values[name], fmt.Sprint(value))
		}
	}
	fields := watermill.LogFields{}
	for name, all := range values {
		slices.Sort(all)
		fields[name] = strings.Join(slices.Compact(all), ",")
	}
	return fields
}
