package watermark

import (
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Retention says how long the oldest held message of a partition has before Kafka may delete it.
type Retention struct {
	// Unknown, if set, says why the topic's settings can't be read. The other fields are then zero.
	Unknown string `json:"unknown,omitempty"`
	// Period is the topic's retention.ms, or zero if time deletes nothing.
	Period time.Duration `json:"period_ns"`
	// Left is the time until the message is that old, and negative once it is.
	Left time.Duration `json:"left_ns"`
	// SizeLimited means that the topic has a retention.bytes, which may delete it sooner.
	SizeLimited bool `json:"size_limited"`
}

// retention returns nil while no message has been held for long enough to ask.
func (t *Tracker) retention(c *core.Cover, holds []*core.Hold, now time.Time) *Retention {
	expiry, known := t.core.Expiry(c, slices.Values(holds))
	switch {
	case !known:
		return nil
	case expiry.Err != nil:
		return &Retention{Unknown: expiry.Err.Error()}
	case expiry.At.IsZero():
		return &Retention{SizeLimited: expiry.SizeLimited}
	}
	return &Retention{Period: expiry.Time, Left: expiry.At.Sub(now), SizeLimited: expiry.SizeLimited}
}

// retentionLog is what has been logged of a topic's retention.
type retentionLog struct {
	episode

	unknown []reading.State // Each kind of cause is said once.
}

// retentionLines warns of held messages that retention is near to. The caller holds the lock.
func (w *Watch) retentionLines(covers []*core.Cover, now time.Time) (lines []line) {
	logs := map[*core.Cover]retentionLog{}
	for _, c := range covers {
		log, fields := w.log.retention[c], watermill.LogFields{"topic": c.Topic}
		switch expiry, known := w.tracker.core.Expiry(c, c.Holds); {
		case !known:
		case expiry.Err != nil && !slices.Contains(log.unknown, reading.FaultOf(expiry.Err).State):
			log.unknown, fields["cause"] = append(log.unknown, reading.FaultOf(expiry.Err).State), expiry.Err.Error()
			lines = append(lines, func() { w.logger.Info("The time that held messages have left is unknown", fields) })
		case expiry.Soon(now) && log.due("", now):
			left := max(expiry.At.Sub(now), 0).Round(time.Second)
			fields["left"], fields["retention"], fields["size_limited"] = left.String(), expiry.Time.String(), expiry.SizeLimited
			err := fmt.Errorf("the oldest may go in %s: raise retention.ms of topic %q, or end the hold", left, c.Topic)
			if expiry.SizeLimited {
				err = fmt.Errorf("%w; retention.bytes may delete it sooner", err)
			}
			lines = append(lines, func() { w.logger.Error("Retention may delete held messages", err, fields) })
		}
		logs[c] = log
	}
	w.log.retention = logs
	return lines
}
