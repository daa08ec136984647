package watermark

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

const (
	reportEvery = 500 * time.Millisecond
	// A hold is long after longWait, or after longTrouble if its state isn't an ordinary one.
	longWait    = 10 * time.Second
	longTrouble = 2 * time.Second
	// The line is repeated at doubling intervals, and on a change of state if it has been quiet for longWait.
	firstRepeat = time.Minute
	lastRepeat  = 15 * time.Minute
)

// holdLog remembers what a watch has logged.
type holdLog struct {
	closed    sync.Once
	long      map[*core.Report]*episode
	early     map[*core.Report]*staleRun
	missing   map[string]bool
	unread    map[reading.Stage]bool // Those that have yet to show whether they ever committed.
	waivers   []Waiver
	keepingUp map[string]*episode // By waived group.
	retention map[*core.Cover]retentionLog
}

// episode is a stretch of time in which something worth a line goes on.
type episode struct {
	since    time.Time
	state    string
	loggedAt time.Time
	repeat   time.Duration
}

// due reports whether it is time for a line, and if so takes it as written.
func (ep *episode) due(state string, now time.Time) bool {
	quiet := now.Sub(ep.loggedAt)
	if quiet < ep.repeat && (state == ep.state || quiet < longWait) {
		return false
	}
	ep.state, ep.loggedAt, ep.repeat = state, now, min(max(2*ep.repeat, firstRepeat), lastRepeat)
	return true
}

// staleRun follows the messages that ReleaseStaleAfter lets past a dependency,
// whose holds never grow long. A run ends after firstRepeat with none.
type staleRun struct {
	episode

	before, total uint64 // The dependency's count when the run began, and now.
	grewAt        time.Time
}

// line writes to a log. It is made under the lock, and called without it.
type line func()

// report logs what needs saying, and clears away the watches that have ended.
func (t *Tracker) report() {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-ticker.C:
		}
		now := t.lock()
		t.shared.closeIdle(now)
		watches, lines := slices.Collect(maps.Keys(t.watches)), append(t.waiverTopicLines(now), t.withoutIDLines()...)
		t.unlock()
		for _, w := range watches {
			lines = append(lines, w.report()...)
		}
		for _, write := range lines {
			write()
		}
	}
}

// withoutIDLines has one line in a tracker's life, if Kafka gives no ID for a topic.
func (t *Tracker) withoutIDLines() []line {
	if t.withoutID == "" || t.saidWithoutID {
		return nil
	}
	t.saidWithoutID = true
	fields := watermill.LogFields{"topic": t.withoutID}
	return []line{func() {
		t.logger.Info("Kafka gives no topic ID: a topic that is deleted and created again may go unnoticed", fields)
	}}
}

func (w *Watch) report() []line {
	now := w.tracker.lock()
	defer w.tracker.unlock()
	covers := slices.DeleteFunc(w.core.Covers(), (*core.Cover).Closed)
	w.forgetReleases()
	if w.ended {
		delete(w.tracker.watches, w)
	}
	return slices.Concat(w.missingTopics(covers), w.neverCommitted(now), w.waiverLines(now), w.longHolds(covers, now),
		w.staleRuns(covers, now), w.skips(covers), w.keepingUp(now), w.retentionLines(covers, now))
}

func waiterFields(h *core.Hold) watermill.LogFields {
	who := h.Cursor.Waiter
	fields := watermill.LogFields(who.Fields).Copy()
	if who.ConsumerGroup != "" {
		fields["consumer_group"] = who.ConsumerGroup
	}
	if who.Handler != "" {
		fields["handler"] = who.Handler
	}
	return fields
}

// dependencyFields cuts the name of a long chain short.
func dependencyFields(r *core.Report) watermill.LogFields {
	d := newDependency(r.Dependency())
	return watermill.LogFields{"topic": d.Topic, "dependency": fmt.Sprintf("%.300s", d)}
}

func (w *Watch) missingTopics(covers []*core.Cover) (lines []line) {
	missing := map[string]bool{}
	for _, c := range covers {
		for _, r := range c.Reports {
			common := sync.OnceValue(func() watermill.LogFields { return dependencyFields(r) }) // A long chain may have many.
			for _, topic := range r.MissingTopics() {
				if !missing[topic] && !w.log.missing[topic] {
					fields := common().Add(watermill.LogFields{"topic": topic})
					lines = append(lines, func() {
						w.logger.Error("A dependency's topic does not exist", fmt.Errorf("no topic %q: create it, or correct the name", topic), fields)
					})
				}
				missing[topic] = true
			}
		}
	}
	w.log.missing = missing
	return lines
}

// expectCommits has each stage of a cover looked at once, but for those of a waived dependency.
func (l *holdLog) expectCommits(c *core.Cover, now time.Time) {
	for _, r := range c.Reports {
		if !r.Waived(now) {
			for _, stage := range r.Dependency().Stages {
				l.unread[stage] = true
			}
		}
	}
}

func (w *Watch) neverCommitted(now time.Time) (lines []line) {
	for stage := range w.log.unread {
		never, known := w.tracker.core.NeverCommitted(stage, now)
		if known {
			delete(w.log.unread, stage)
		}
		if never {
			err := fmt.Errorf("group %q has no commit on topic %q, and holds messages until it has: check its spelling, and that it is running", stage.Group, stage.Topic)
			if len(w.config.Groups) > 0 {
				err = fmt.Errorf("%w; Groups apply to every topic, so if it doesn't read this one, use Dependencies or list the topic in Ungated", err)
			}
			lines = append(lines, func() {
				w.logger.Error("A dependency has never committed on a topic that has records", err, watermill.LogFields{"group": stage.Group, "topic": stage.Topic})
			})
		}
	}
	return lines
}

func (w *Watch) longHolds(covers []*core.Cover, now time.Time) (lines []line) {
	long := map[*core.Report]*episode{}
	for _, c := range covers {
		holds := c.HeldSince(now.Add(-longTrouble))
		for _, r := range c.Reports {
			worst, ordinary := r.Worst(holds, now)
			ep := w.log.long[r]
			if worst == nil || ep == nil && ordinary && now.Sub(worst.Since) < longWait {
				continue
			}
			if ep == nil {
				ep = &episode{since: worst.Since}
			}
			blocker, holding := r.Holding(worst, now)
			if long[r] = ep; holding && ep.due(string(blocker.State), now) {
				lines = append(lines, func() { w.logHold(c, blocker, now) })
			}
		}
	}
	for r, ep := range w.log.long {
		if long[r] == nil {
			fields := dependencyFields(r).Add(watermill.LogFields{"held_for": rounded(now.Sub(ep.since)), "outcome": "released"})
			if r.Waived(now) {
				fields["outcome"] = "waived"
			} else if r.GaveUp() {
				fields["outcome"] = "given_up"
			}
			lines = append(lines, func() { w.logger.Info("Long hold ended", fields) })
		}
	}
	w.log.long = long
	return lines
}

// logHold takes the lock anew, since it looks at every hold, and hundreds of dependencies may have a line at once.
func (w *Watch) logHold(c *core.Cover, standing core.Standing, now time.Time) {
	r, holds := standing.Report, []*core.Hold{standing.Holding}
	locked := w.tracker.lock()
	for h := range c.Held {
		if _, holding := r.Holding(h, locked); holding {
			holds = append(holds, h)
		}
	}
	w.tracker.unlock()

	partitions, holders := map[int32]bool{}, map[string]map[string]bool{}
	for _, h := range holds {
		partitions[h.Partition] = true
		for key, value := range waiterFields(h) {
			if holders[key] == nil {
				holders[key] = map[string]bool{}
			}
			holders[key][fmt.Sprint(value)] = true
		}
	}

	blocker, held := newStanding(standing, now), now.Sub(standing.Holding.Since)
	fields := dependencyFields(r).Add(watermill.LogFields{
		"group": blocker.Stage.Group, "state": string(blocker.State), "held_for": rounded(held),
		"needed": blocker.Needed, "committed": blocker.Committed,
	})
	if c.Topic != noTopic {
		maps.Copy(fields, watermill.LogFields{"partitions": len(partitions), "partition": standing.Holding.Partition, "offset": blocker.Held.Offset})
	}
	if d := blocker.Dependency; d.Origin != "" || len(d.Then) > 0 || c.Topic == noTopic {
		maps.Copy(fields, watermill.LogFields{"stage_topic": blocker.Stage.Topic, "stage_partition": blocker.Partition})
	}
	for key, names := range holders {
		fields[key] = strings.Join(slices.Sorted(maps.Keys(names)), ",")
	}
	routine := standing.State.Ordinary()
	if blocker.State == StateNeverCommitted {
		fields["hint"] = "check the group's name, and that it runs and reads this topic"
		routine = held < ledger.StallAfter // It may only be starting.
	}
	if routine {
		w.logger.Info("Holding messages", fields)
	} else {
		w.logger.Error("Holding messages", errors.New(blocker.String()), fields)
	}
}

func (w *Watch) staleRuns(covers []*core.Cover, now time.Time) (lines []line) {
	runs := map[*core.Report]*staleRun{}
	for _, c := range covers {
		for _, r := range c.Reports {
			run, text := cmp.Or(w.log.early[r], &staleRun{}), ""
			switch runs[r] = run; {
			case r.Totals.Early[core.Stale] > run.total:
				run.total, run.grewAt = r.Totals.Early[core.Stale], now
				if run.due("", now) {
					text = "Releasing stale messages early"
				}
			case run.total > run.before && now.Sub(run.grewAt) > firstRepeat:
				text, runs[r] = "Early releases ended", &staleRun{before: run.total, total: run.total}
			}
			if text != "" {
				fields := dependencyFields(r).Add(watermill.LogFields{"messages": run.total - run.before})
				lines = append(lines, func() { w.logger.Info(text, fields) })
			}
		}
	}
	w.log.early = runs
	return lines
}

func (w *Watch) skips(covers []*core.Cover) (lines []line) {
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
		if waived[group] = cmp.Or(w.log.keepingUp[group], &episode{}); w.core.KeepingUp(group, now) && waived[group].due("", now) {
			lines = append(lines, func() {
				w.logger.Info("A waived dependency is keeping up again, and can be enforced", watermill.LogFields{"group": group})
			})
		}
	}
	w.log.keepingUp = waived
	return lines
}

func rounded(d time.Duration) string { return d.Round(100 * time.Millisecond).String() }
