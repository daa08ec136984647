package watermark

import (
	"cmp"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
)

// A staleRun follows the messages that ReleaseStaleAfter lets past a dependency,
// whose holds never grow long. A run ends after firstRepeat with none.
type staleRun struct {
	episode

	// before is the dependency's count when the run began, and total is its count now.
	before, total uint64
	grewAt        time.Time
}

// follow takes the dependency's count, and returns the line that is due, or "", with the run's number of messages.
func (run *staleRun) follow(total uint64, now time.Time) (text string, messages uint64) {
	messages = total - run.before
	switch {
	case total > run.total:
		run.total = total
		run.grewAt = now
		if run.due("", now) {
			return "Releasing stale messages early", messages
		}
	case messages > 0 && now.Sub(run.grewAt) > firstRepeat:
		*run = staleRun{before: total, total: total}
		return "Early releases ended", messages
	}
	return "", messages
}

// staleRuns returns the lines on messages that went early for their age. The caller holds the lock.
func (w *Watch) staleRuns(covers []*core.WatchedTopic, now time.Time) (lines []line) {
	runs := map[*core.DependencyReport]*staleRun{}
	for _, c := range covers {
		for _, r := range c.Reports {
			runs[r] = cmp.Or(w.log.early[r], &staleRun{})
			text, messages := runs[r].follow(r.Counts.Early[core.Stale], now)
			if text != "" {
				fields := dependencyFields(r).Add(watermill.LogFields{"messages": messages})
				lines = append(lines, func() { w.logger.Info(text, fields) })
			}
		}
	}
	w.log.early = runs
	return lines
}

// skips returns one line for each new range that a dependency did not read, or may not have. The caller holds the lock.
func (w *Watch) skips(covers []*core.WatchedTopic) (lines []line) {
	for _, c := range covers {
		for _, r := range c.Reports {
			for _, skip := range r.TakeSkips() {
				fields := dependencyFields(r).Add(watermill.LogFields{"group": skip.Stage.Group, "stage_topic": skip.Stage.Topic, "partition": skip.Partition})
				text, reason := "Releasing messages that a dependency skipped", EarlySkipped
				if skip.Unproven {
					text, reason = "Releasing messages that a dependency may not have read", EarlyUnproven
				}
				fields["first_"+string(reason)] = skip.From
				fields["last_"+string(reason)] = skip.To - 1
				lines = append(lines, func() { w.logger.Error(text, skip, fields) })
			}
		}
	}
	return lines
}

// keepingUp says when a waiver is no longer needed. Nothing else would: a gate that is the quicker goes on releasing early.
func (w *Watch) keepingUp(now time.Time) (lines []line) {
	waived := map[string]*episode{}
	for _, group := range w.groups {
		if !w.core.Waived(group, now) {
			continue
		}
		waived[group] = cmp.Or(w.log.keepingUp[group], &episode{})
		if w.core.KeepingUp(group, now) && waived[group].due("", now) {
			lines = append(lines, func() {
				w.logger.Info("A waived dependency is keeping up again, and can be enforced", watermill.LogFields{"group": group})
			})
		}
	}
	w.log.keepingUp = waived
	return lines
}
