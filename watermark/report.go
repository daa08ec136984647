package watermark

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
)

const (
	reportEvery = 250 * time.Millisecond
	// A hold is long after longWait, or after longTrouble if its state isn't an ordinary one.
	longWait    = 10 * time.Second
	longTrouble = 2 * time.Second
	// The line is repeated at doubling intervals, and on a change of state if it has been quiet for longWait.
	firstRepeat = time.Minute
	lastRepeat  = 15 * time.Minute
)

// holdLog remembers what a watch has logged.
type holdLog struct {
	closed  sync.Once
	long    map[*entry]*episode
	early   map[*entry]*staleRun
	missing map[string]bool
}

// episode is a stretch of time in which something worth a line goes on.
type episode struct {
	since    time.Time
	state    State
	loggedAt time.Time
	repeat   time.Duration
}

// due reports whether it is time for a line, and if so takes it as written.
func (ep *episode) due(state State, now time.Time) bool {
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

// summary is all that one dependency holds.
type summary struct {
	hold       *hold // The longest held in the worst state.
	verdict    core.Verdict
	long       bool
	partitions map[int32]bool
	holders    map[string][]string // The cursors' log fields.
}

func (t *Tracker) report() {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-ticker.C:
		}
		var lines []func()
		t.locked(func(now time.Time) {
			for _, w := range t.watches {
				lines = slices.Concat(lines, w.missingTopics(), w.longHolds(now), w.staleRuns(now))
			}
		})
		for _, write := range lines {
			write()
		}
	}
}

func (w *Watch) missingTopics() (lines []func()) {
	missing := map[string]bool{}
	for _, entries := range w.entries {
		for _, e := range entries {
			for _, topic := range e.route.MissingTopics() {
				if !missing[topic] && !w.log.missing[topic] {
					lines = append(lines, func() {
						w.logger.Error("A dependency's topic does not exist", fmt.Errorf("no topic %q: create it, or correct the name", topic),
							watermill.LogFields{"topic": topic, "dependency": e.String()})
					})
				}
				missing[topic] = true
			}
		}
	}
	w.log.missing = missing
	return lines
}

func (w *Watch) longHolds(now time.Time) (lines []func()) {
	long := map[*entry]*episode{}
	for e, s := range w.summaries(now) {
		state, ep := State(s.verdict.State), w.log.long[e]
		if ep == nil {
			ep = &episode{since: s.hold.Since}
		}
		long[e] = ep
		if ep.due(state, now) {
			lines = append(lines, w.holdLine(s, e.standing(s.verdict, s.hold.Partition, now), now))
		}
	}
	for e, ep := range w.log.long {
		if long[e] == nil {
			fields := watermill.LogFields{"topic": e.Topic, "dependency": e.String(), "held_for": rounded(now.Sub(ep.since)), "outcome": "released"}
			if e.waived {
				fields["outcome"] = "waived"
			} else if e.gaveUp {
				fields["outcome"] = "given_up"
			}
			lines = append(lines, func() { w.logger.Info("Long hold ended", fields) })
		}
	}
	w.log.long = long
	return lines
}

func (w *Watch) staleRuns(now time.Time) (lines []func()) {
	for _, entries := range w.entries {
		for _, e := range entries {
			if w.log.early[e] == nil {
				w.log.early[e] = &staleRun{}
			}
			run, line := w.log.early[e], ""
			switch {
			case e.totals.EarlyStale > run.total:
				run.total, run.grewAt = e.totals.EarlyStale, now
				if run.due("", now) {
					line = "Releasing stale messages early"
				}
			case run.total > run.before && now.Sub(run.grewAt) > firstRepeat:
				line, w.log.early[e] = "Early releases ended", &staleRun{before: run.total, total: run.total}
			}
			if line != "" {
				fields := watermill.LogFields{"topic": e.Topic, "dependency": e.String(), "messages": run.total - run.before}
				lines = append(lines, func() { w.logger.Info(line, fields) })
			}
		}
	}
	return lines
}

// summaries has the dependencies that have held a message for long.
func (w *Watch) summaries(now time.Time) map[*entry]*summary {
	summaries := map[*entry]*summary{}
	var oldest time.Duration
	for h := range w.holds {
		oldest = max(oldest, now.Sub(h.Since))
	}
	if oldest < longTrouble {
		return nil
	}
	for h := range w.holds {
		for _, e := range h.cursor.entries {
			v := e.route.Judge(h.Query, now)
			ordinary := State(v.State).ordinary()
			if e.waived || v.State == core.Clear {
				continue
			}
			if summaries[e] == nil {
				summaries[e] = &summary{hold: h, verdict: v, partitions: map[int32]bool{}, holders: map[string][]string{}}
			}
			s := summaries[e]
			if was := State(s.verdict.State).ordinary(); was && !ordinary || was == ordinary && h.Since.Before(s.hold.Since) {
				s.hold, s.verdict = h, v
			}
			held := now.Sub(h.Since)
			s.long = s.long || held >= longWait || held >= longTrouble && (!ordinary || w.log.long[e] != nil)
			s.partitions[h.Partition] = true
			for key, value := range h.cursor.fields {
				if name := fmt.Sprint(value); !slices.Contains(s.holders[key], name) {
					s.holders[key] = append(s.holders[key], name)
				}
			}
		}
	}
	maps.DeleteFunc(summaries, func(_ *entry, s *summary) bool { return !s.long })
	return summaries
}

func (w *Watch) holdLine(s *summary, blocker Standing, now time.Time) func() {
	fields := watermill.LogFields{
		"topic": blocker.Dependency.Topic, "dependency": blocker.Dependency.String(), "group": blocker.Stage.Group,
		"state": string(blocker.State), "partitions": len(s.partitions), "held_for": rounded(now.Sub(s.hold.Since)),
		"partition": s.hold.Partition, "offset": s.hold.Offset, "needed": blocker.Needed, "committed": blocker.Committed,
	}
	if d := blocker.Dependency; d.Origin != "" || len(d.Then) > 0 {
		maps.Copy(fields, watermill.LogFields{"stage_topic": blocker.Stage.Topic, "stage_partition": blocker.Partition})
	}
	for key, names := range s.holders {
		slices.Sort(names)
		fields[key] = strings.Join(names, ",")
	}
	routine := blocker.State.ordinary()
	if blocker.State == StateNeverCommitted {
		fields["hint"] = "check the group's name, and that it runs and reads this topic"
		routine = now.Sub(s.hold.Since) < core.StallAfter // It may only be starting.
	}
	return func() {
		if routine {
			w.logger.Info("Holding messages", fields)
		} else {
			w.logger.Error("Holding messages", errors.New(blocker.String()), fields)
		}
	}
}

func rounded(d time.Duration) string { return d.Round(100 * time.Millisecond).String() }
