package watermark

import (
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Retention says how long the oldest message at the gate on a partition has before Kafka may delete it.
type Retention struct {
	// Topic is set for a copy, to the topic that it lies in. The retention is then that topic's.
	Topic string `json:"topic,omitempty"`
	// Unknown, if set, says why the topic's settings can't be read. The fields below are then zero.
	Unknown string `json:"unknown,omitempty"`
	// Period is how long the topic keeps a record, or zero if time deletes nothing.
	Period time.Duration `json:"period_ns"`
	// Setting is the one that gave Period: retention.ms, or on a compacted topic perhaps delete.retention.ms.
	Setting string `json:"setting,omitempty"`
	// Left is the time until the message is that old, and negative once it is.
	Left time.Duration `json:"left_ns"`
	// SizeLimited means that the topic has a retention.bytes, which may delete it sooner.
	SizeLimited bool `json:"size_limited"`
}

// retention returns nil if the message has no age, or none has been old enough to ask. The caller holds the lock.
func (w *Watch) retention(c *core.WatchedTopic, age time.Duration, hasAge bool) *Retention {
	limits, known := w.tracker.core.Retention(c)
	switch {
	case !known || !hasAge:
		return nil
	case limits.Err != nil:
		return &Retention{Topic: w.config.CopyTopic, Unknown: limits.Err.Error()}
	case limits.Time == 0:
		return &Retention{Topic: w.config.CopyTopic, SizeLimited: limits.SizeLimited}
	}
	return &Retention{Topic: w.config.CopyTopic, Period: limits.Time, Setting: limits.Setting, Left: limits.Time - age, SizeLimited: limits.SizeLimited}
}

// retentionLog is what has been logged of a topic's retention.
type retentionLog struct {
	episode

	// unknown has the kinds of cause for which the retention couldn't be read. Each is logged once.
	unknown []reading.Condition
}

// retentionLines warns of messages that retention is near to. The caller holds the lock.
func (w *Watch) retentionLines(covers []*core.WatchedTopic, now time.Time) (lines []line) {
	logs := map[*core.WatchedTopic]retentionLog{}
	for _, c := range covers {
		log := w.log.retention[c]
		limits, known := w.tracker.core.Retention(c)
		age, hasAge := c.Oldest(now)
		switch {
		case !known || !hasAge:
		case limits.Err != nil:
			if log.firstOfItsKind(limits.Err) {
				lines = append(lines, w.retentionUnknownLine(c.RetainedIn(), limits.Err))
			}
		case limits.Near(age) && log.due("", now):
			lines = append(lines, w.retentionNearLine(c.RetainedIn(), limits, age))
		}
		logs[c] = log
	}
	w.log.retention = logs
	return lines
}

// firstOfItsKind reports whether no such cause has been logged, and takes this one as logged.
func (l *retentionLog) firstOfItsKind(cause error) bool {
	kind := reading.FaultOf(cause).State
	if slices.Contains(l.unknown, kind) {
		return false
	}
	l.unknown = append(l.unknown, kind)
	return true
}

func (w *Watch) retentionUnknownLine(topic string, cause error) line {
	fields := watermill.LogFields{"topic": topic, "cause": cause.Error()}
	return func() { w.logger.Info("The time that held messages have left is unknown", fields) }
}

func (w *Watch) retentionNearLine(topic string, limits reading.RetentionConfig, age time.Duration) line {
	left := max(limits.Time-age, 0).Round(time.Second)
	fields := watermill.LogFields{"topic": topic, "left": left.String(), "retention": limits.Time.String(), "size_limited": limits.SizeLimited}
	err := fmt.Errorf("the oldest may go in %s: raise %s of topic %q, or end the hold", left, limits.Setting, topic)
	if limits.SizeLimited {
		err = fmt.Errorf("%w; retention.bytes may delete it sooner", err)
	}
	return func() { w.logger.Error("Retention may delete held messages", err, fields) }
}
