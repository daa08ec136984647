package logging

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// longHold is a stretch of time in which a dependency has always had a message that it has held for long.
type longHold struct {
	repeater

	since time.Time
}

// longHolds returns the lines on holds that have grown long, and on the end of such holds.
func (l *WatchLog) longHolds(topics []*core.WatchedTopic, now time.Time) (lines []Line) {
	long := map[*core.DependencyReport]*longHold{}
	for _, t := range topics {
		held := t.Report.HeldSince(now.Add(-longTrouble))
		for _, r := range t.Report.Dependencies {
			worst, ordinary := r.Worst(held, now)
			if worst == nil {
				continue
			}
			isLong := !ordinary || now.Sub(worst.Since) >= longWait
			if !isLong && l.long[r] == nil {
				continue
			}
			long[r] = cmp.Or(l.long[r], &longHold{since: worst.Since})
			blocker, holding := r.Holding(worst, now)
			if holding && long[r].due(string(blocker.State), now) {
				lines = append(lines, func() { l.writeHold(t, blocker, now) })
			}
		}
	}
	for r, hold := range l.long {
		if long[r] == nil {
			fields := dependencyFields(r)
			fields["held_for"] = rounded(now.Sub(hold.since))
			fields["outcome"] = outcome(r, now)
			lines = append(lines, infoLine(l.logger, "Long hold ended", fields))
		}
	}
	l.long = long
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

// writeHold writes the line on a dependency that holds messages. It is an error unless the state is an everyday one.
func (l *WatchLog) writeHold(t *core.WatchedTopic, blocker core.DependencyStatus, now time.Time) {
	if blocker.Needed <= 0 {
		blocker.Needed = reading.None
	}
	heldFor := now.Sub(blocker.Holding.Since)
	fields := holdFields(blocker, l.heldBy(t, blocker), heldFor)

	routine := blocker.State.Ordinary()
	if blocker.State == reading.NeverCommitted {
		fields["hint"] = "check the group's name, and that it runs and reads this topic"
		routine = heldFor < ledger.StallAfter // The group may only be starting.
	}
	if routine {
		l.logger.Info("Holding messages", fields)
	} else {
		l.logger.Error("Holding messages", errors.New(blocker.Summary()), fields)
	}
}

func holdFields(blocker core.DependencyStatus, held []*core.Message, heldFor time.Duration) watermill.LogFields {
	fields := dependencyFields(blocker.Report).Add(watermill.LogFields{
		"group":     blocker.Stage.Group,
		"state":     string(blocker.State),
		"held_for":  rounded(heldFor),
		"needed":    blocker.Needed,
		"committed": blocker.Committed,
	})
	spec := blocker.Report.Spec()
	if !spec.CatchUp {
		fields["partitions"] = countPartitions(held)
		fields["partition"] = blocker.Holding.Partition
		fields["offset"] = blocker.Holding.Offset
	}
	if spec.CatchUp || spec.Origin || len(spec.Stages) > 1 {
		fields["stage_topic"] = blocker.Stage.Topic
		fields["stage_partition"] = blocker.Partition
	}
	maps.Copy(fields, allRecipientFields(held))
	return fields
}

// heldBy returns the messages that a dependency holds, perhaps with repeats. It takes the lock
// anew, since it looks at every held message, and hundreds of dependencies may have a line at once.
func (l *WatchLog) heldBy(t *core.WatchedTopic, blocker core.DependencyStatus) []*core.Message {
	now := l.driver.Lock()
	defer l.driver.Unlock()
	held := []*core.Message{blocker.Holding}
	for msg := range t.Report.Held {
		if _, holding := blocker.Report.Holding(msg, now); holding {
			held = append(held, msg)
		}
	}
	return held
}

func countPartitions(held []*core.Message) int {
	partitions := map[int32]bool{}
	for _, msg := range held {
		partitions[msg.Partition] = true
	}
	return len(partitions)
}

// allRecipientFields names everyone who waits. Each field has its distinct values, with commas between them.
func allRecipientFields(held []*core.Message) watermill.LogFields {
	values := map[string][]string{}
	for _, msg := range held {
		for name, value := range recipientFields(msg) {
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
