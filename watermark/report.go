package watermark

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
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
	long      map[*core.DependencyReport]*episode
	early     map[*core.DependencyReport]*staleRun
	missing   map[string]bool
	unread    map[reading.GroupTopic]bool // These stages have yet to show whether they ever committed.
	waivers   []Waiver
	keepingUp map[string]*episode // The key is a waived group.
	retention map[*core.WatchedTopic]retentionLog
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
	changed := state != ep.state && quiet >= longWait
	if quiet < ep.repeat && !changed {
		return false
	}
	ep.state = state
	ep.loggedAt = now
	ep.repeat = min(max(2*ep.repeat, firstRepeat), lastRepeat)
	return true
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
		watches := slices.Collect(maps.Keys(t.watches))
		lines := append(t.waiverTopicLines(now), t.withoutIDLines()...)
		t.unlock()
		for _, w := range watches {
			lines = append(lines, w.report()...)
		}
		for _, write := range lines {
			write()
		}
	}
}

// withoutIDLines gives one line in a tracker's life, if Kafka gives no ID for a topic.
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
	covers := slices.DeleteFunc(w.core.Topics(), (*core.WatchedTopic).Closed)
	w.forgetReleases()
	if w.ended {
		delete(w.tracker.watches, w)
	}
	return slices.Concat(w.missingTopics(covers), w.neverCommitted(now), w.waiverLines(now), w.longHolds(covers, now),
		w.staleRuns(covers, now), w.skips(covers), w.keepingUp(now), w.retentionLines(covers, now))
}

func waiterFields(h *core.Message) watermill.LogFields {
	who := h.Cursor.Recipient
	fields := watermill.LogFields(who.Fields).Copy()
	if who.ConsumerGroup != "" {
		fields["consumer_group"] = who.ConsumerGroup
	}
	if who.Handler != "" {
		fields["handler"] = who.Handler
	}
	return fields
}

// dependencyFields names a dependency in the log. It cuts the name of a long chain short.
func dependencyFields(r *core.DependencyReport) watermill.LogFields {
	d := newDependency(r.Spec())
	return watermill.LogFields{"topic": d.Topic, "dependency": fmt.Sprintf("%.300s", d)}
}

func (w *Watch) missingTopics(covers []*core.WatchedTopic) (lines []line) {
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

// expectCommits has neverCommitted look once at each stage of the topic's dependencies that aren't waived.
func (l *holdLog) expectCommits(c *core.WatchedTopic, now time.Time) {
	for _, r := range c.Reports {
		if !r.Waived(now) {
			for _, stage := range r.Spec().Stages {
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

func rounded(d time.Duration) string { return d.Round(100 * time.Millisecond).String() }
