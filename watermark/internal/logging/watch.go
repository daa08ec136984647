package logging

import (
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/driver"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Subject is the watch that a [WatchLog] is about.
type Subject struct {
	State *core.WatchState
	// Name is the gate's name, by which the fleet's waivers address it.
	Name               string
	IgnoreFleetWaivers bool
	// Groups has the groups of all its dependencies, and DependsOn returns an error for any other.
	Groups    []string
	DependsOn func(group string) error
	// GroupsOnEveryTopic is true if the config has Groups, and not Dependencies.
	GroupsOnEveryTopic bool
}

// WatchLog remembers what has been logged of one watch. Each round builds most of its
// maps anew from the watch's topics, so that it keeps nothing of a topic that has gone.
type WatchLog struct {
	tracker *TrackerLog
	driver  *driver.Driver
	logger  watermill.LoggerAdapter
	watch   Subject

	saidClosed sync.Once
	// missing has the topics that were logged as missing.
	missing map[string]bool
	// unread has the stages that have yet to show whether they ever committed.
	unread    map[reading.GroupTopic]bool
	long      map[*core.DependencyReport]*longHold
	stale     map[*core.DependencyReport]*staleRun
	retention map[*core.WatchedTopic]*retentionLog
	// waivers has the fleet's waivers as they were last logged.
	waivers []reading.WaiverTerms
	// keepingUp has an entry for each waived group.
	keepingUp map[string]*repeater
}

// NewWatchLog returns the log of one of the tracker's watches.
func (l *TrackerLog) NewWatchLog(watch Subject, logger watermill.LoggerAdapter) *WatchLog {
	return &WatchLog{
		tracker: l,
		driver:  l.driver,
		logger:  logger,
		watch:   watch,
		unread:  map[reading.GroupTopic]bool{},
	}
}

// Lines returns the lines that are due. The caller holds the lock.
func (l *WatchLog) Lines(now time.Time) []Line {
	topics := slices.DeleteFunc(l.watch.State.Topics(), (*core.WatchedTopic).Closed)
	return slices.Concat(
		l.missingTopics(topics),
		l.neverCommitted(now),
		l.fleetWaivers(now),
		l.longHolds(topics, now),
		l.staleRuns(topics, now),
		l.skips(topics),
		l.waivedButKeepingUp(now),
		l.retentionWarnings(topics, now),
	)
}

// HoldingAll says, once in the watch's life, that a message is held because the watch is closed. It is called without the lock.
func (l *WatchLog) HoldingAll(msg *core.Message, cause error) {
	l.saidClosed.Do(func() { l.logger.Error("Holding every message", cause, recipientFields(msg)) })
}

// dependenciesOf yields the report of each dependency on each topic.
func dependenciesOf(topics []*core.WatchedTopic) iter.Seq[*core.DependencyReport] {
	return func(yield func(*core.DependencyReport) bool) {
		for _, t := range topics {
			for _, r := range t.Report.Dependencies {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// missingTopics returns a line for each topic that has newly been found not to exist.
func (l *WatchLog) missingTopics(topics []*core.WatchedTopic) (lines []Line) {
	missing := map[string]bool{}
	for r := range dependenciesOf(topics) {
		// A long chain may lack many topics, and its name is costly to make.
		common := sync.OnceValue(func() watermill.LogFields { return dependencyFields(r) })
		for _, topic := range r.MissingTopics() {
			if !missing[topic] && !l.missing[topic] {
				fields := common().Add(watermill.LogFields{"topic": topic})
				err := fmt.Errorf("no topic %q: create it, or correct the name", topic)
				lines = append(lines, errorLine(l.logger, "A dependency's topic does not exist", err, fields))
			}
			missing[topic] = true
		}
	}
	l.missing = missing
	return lines
}

// ExpectCommits has the log look once whether each stage on a topic has ever committed.
// Dependencies that are waived are left out. The caller holds the lock.
func (l *WatchLog) ExpectCommits(t *core.WatchedTopic, now time.Time) {
	for _, r := range t.Report.Dependencies {
		if r.Waived(now) {
			continue
		}
		for _, stage := range r.Spec().Stages {
			l.unread[stage] = true
		}
	}
}

// neverCommitted returns a line for each of those stages that turns out to have no commit, as a misspelt group hasn't.
func (l *WatchLog) neverCommitted(now time.Time) (lines []Line) {
	for stage := range l.unread {
		never, known := l.driver.Machine.NeverCommitted(stage, now)
		if known {
			delete(l.unread, stage)
		}
		if !never {
			continue
		}
		err := fmt.Errorf("group %q has no commit on topic %q, and holds messages until it has: "+
			"check its spelling, and that it is running", stage.Group, stage.Topic)
		if l.watch.GroupsOnEveryTopic {
			err = fmt.Errorf("%w; Groups apply to every topic, so if it doesn't read this one, "+
				"use Dependencies or list the topic in Ungated", err)
		}
		fields := watermill.LogFields{"group": stage.Group, "topic": stage.Topic}
		lines = append(lines, errorLine(l.logger, "A dependency has never committed on a topic that has records", err, fields))
	}
	return lines
}
