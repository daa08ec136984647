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
func (w *Watch) retention(c *core.Cover, age time.Duration, aged bool) *Retention {
	limits, known := w.tracker.core.Retention(c)
	switch {
	case !known || !aged:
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

	unknown []reading.State // Each kind of cause is said once.
}

// retentionLines warns of messages that retention is near to. The caller holds the lock.
func (w *Watch) retentionLines(covers []*core.Cover, now time.Time) (lines []line) {
	logs := map[*core.Cover]retentionLog{}
	for _, c := range covers {
		log, fields := w.log.retention[c], watermill.LogFields{"topic": c.RetainedIn()}
		limits, known := w.tracker.core.Retention(c)
		switch age, aged := c.Oldest(now); {
		case !known || !aged:
		case limits.Err != nil:
			if cause := reading.FaultOf(limits.Err).State; !slices.Contains(log.unknown, cause) {
				log.unknown, fields["cause"] = append(log.unknown, cause), limits.Err.Error()
				lines = append(lines, func() { w.logger.Info("The time that held messages have left is unknown", fields) })
			}
		case limits.Near(age) && log.due("", now):
			left := max(limits.Time-age, 0).Round(time.Second)
			fields["left"], fields["retention"], fields["size_limited"] = left.String(), limits.Time.String(), limits.SizeLimited
			err := fmt.Errorf("the oldest may go in %s: raise %s of topic %q, or end the hold", left, limits.Setting, c.RetainedIn())
			if limits.SizeLimited {
				err = fmt.Errorf("%w; retention.bytes may delete it sooner", err)
			}
			lines = append(lines, func() { w.logger.Error("Retention may delete held messages", err, fields) })
		}
		logs[c] = log
	}
	w.log.retention = logs
	return lines
}
