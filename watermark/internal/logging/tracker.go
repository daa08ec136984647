package logging

import (
	"errors"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/driver"
	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
)

// TrackerLog remembers what has been logged of a tracker as a whole.
type TrackerLog struct {
	driver *driver.Driver
	logger watermill.LoggerAdapter

	saidWithoutID bool

	// problem is what was last logged as wrong with the waiver topic, or "" if all was well.
	problem        string
	problemRepeats repeater
	// voidedBy and voidedAt are what last ended every waiver, while that is recent.
	voidedBy string
	voidedAt time.Time
	// begun has the fleet's waivers that came into force between the last two calls of Lines.
	begun []reading.WaiverTerms
}

// NewTrackerLog returns a log that has said nothing yet.
func NewTrackerLog(d *driver.Driver, logger watermill.LoggerAdapter) *TrackerLog {
	return &TrackerLog{driver: d, logger: logger}
}

// Connected says which cluster the tracker reads. It is called once, without the lock.
func (l *TrackerLog) Connected() {
	if id := l.driver.ClusterID(); id != "" {
		l.logger.Info("Tracker connected", watermill.LogFields{"cluster_id": id})
	} else {
		l.logger.Info("Tracker connected, to a cluster that gives no ID: it can't be told from another", nil)
	}
}

// Lines returns the lines that are due. It is called before those of the watches, and the caller holds the lock.
func (l *TrackerLog) Lines(now time.Time) (lines []Line) {
	if waivers := l.driver.Machine.Waivers(); waivers != nil {
		l.begun = waivers.TakeBegun()
		lines = slices.Concat(l.waiversVoided(waivers, now), l.waiverTopicProblem(waivers, now))
	}
	return append(lines, l.topicWithoutID()...)
}

// waiversVoided returns a line if something new has ended every waiver.
func (l *TrackerLog) waiversVoided(waivers *waiver.Follower, now time.Time) []Line {
	voiding, recent := waivers.Voided(now)
	if !recent {
		l.voidedBy = ""
		return nil
	}
	cause := voiding.Cause.Error()
	if cause == l.voidedBy && voiding.At.Equal(l.voidedAt) {
		return nil
	}
	l.voidedBy = cause
	l.voidedAt = voiding.At
	fields := watermill.LogFields{"waiver_topic": waivers.Name()}
	return []Line{errorLine(l.logger, "Every earlier waiver of the fleet has ended", errors.New(cause), fields)}
}

// waiverTopicProblem returns a line while the waiver topic can't be read, and one when it can again.
func (l *TrackerLog) waiverTopicProblem(waivers *waiver.Follower, now time.Time) []Line {
	fields := watermill.LogFields{"waiver_topic": waivers.Name()}
	err := waivers.Problem(now)
	switch {
	case errors.Is(err, waiver.ErrUnread):
		return nil
	case err == nil && l.problem == "":
		return nil
	case err == nil:
		l.problem = ""
		l.problemRepeats = repeater{}
		return []Line{infoLine(l.logger, "The waiver topic is readable again", fields)}
	}

	problem := waiver.Explain(waivers.Name(), err).Error()
	if !l.problemRepeats.due(problem, now) {
		return nil
	}
	l.problem = problem
	return []Line{errorLine(l.logger, "No waiver of the fleet is in force", errors.New(problem), fields)}
}

// topicWithoutID returns one line in a tracker's life, if Kafka gives no ID for a topic.
func (l *TrackerLog) topicWithoutID() []Line {
	topic := l.driver.TopicWithoutID()
	if topic == "" || l.saidWithoutID {
		return nil
	}
	l.saidWithoutID = true
	const text = "Kafka gives no topic ID: a topic that is deleted and created again may go unnoticed"
	return []Line{infoLine(l.logger, text, watermill.LogFields{"topic": topic})}
}
