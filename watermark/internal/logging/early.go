package logging

import (
	"cmp"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/ledger"
)

// staleRun follows the messages that ReleaseStaleAfter lets past a dependency. Their holds
// never grow long, so they need lines of their own. A run ends after firstRepeat with none.
type staleRun struct {
	repeater

	// before is the dependency's count when the run began, and total is its count since grewAt.
	before, total uint64
	grewAt        time.Time
}

// follow takes the dependency's count. It returns the text that is due, or "", with the run's number of messages.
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

// staleRuns returns the lines on messages that went early for their age.
func (l *WatchLog) staleRuns(topics []*core.WatchedTopic, now time.Time) (lines []Line) {
	runs := map[*core.DependencyReport]*staleRun{}
	for r := range dependenciesOf(topics) {
		runs[r] = cmp.Or(l.stale[r], &staleRun{})
		text, messages := runs[r].follow(r.Counts.Early[core.Stale], now)
		if text != "" {
			fields := dependencyFields(r)
			fields["messages"] = messages
			lines = append(lines, infoLine(l.logger, text, fields))
		}
	}
	l.stale = runs
	return lines
}

// skips returns one line for each new range that a dependency did not read, or may not have.
func (l *WatchLog) skips(topics []*core.WatchedTopic) (lines []Line) {
	for r := range dependenciesOf(topics) {
		for _, skip := range r.TakeSkips() {
			lines = append(lines, l.skipLine(r, skip))
		}
	}
	return lines
}

func (l *WatchLog) skipLine(r *core.DependencyReport, skip ledger.Skip) Line {
	fields := dependencyFields(r).Add(watermill.LogFields{
		"group":       skip.Stage.Group,
		"stage_topic": skip.Stage.Topic,
		"partition":   skip.Partition,
	})
	if skip.Unproven {
		fields["first_unproven"] = skip.From
		fields["last_unproven"] = skip.To - 1
		return errorLine(l.logger, "Releasing messages that a dependency may not have read", skip, fields)
	}
	fields["first_skipped"] = skip.From
	fields["last_skipped"] = skip.To - 1
	return errorLine(l.logger, "Releasing messages that a dependency skipped", skip, fields)
}
