package core

import (
	"math"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Backlog splits what is left of the cursor's partition, from an offset on, into
// the offsets that may pass now and those that would be held.
func (c *CursorState) Backlog(from int64, now time.Time) (releasable, held int64) {
	report := c.Topic.Report
	end := report.end(c.Partition)
	watermark, enforced := report.watermarkFor(c, now)
	if !enforced {
		watermark = end
	}

	// A final transaction marker is no backlog, since no consumer is ever given it.
	mayBeMarker := end-from <= ledger.MarkerGap && watermark-from <= ledger.MarkerGap
	isHeld := slices.ContainsFunc(c.Topic.held[c.Partition], func(msg *Message) bool { return msg.Cursor == c })
	if mayBeMarker && !isHeld {
		return 0, 0
	}
	releasable = max(watermark-from, 0)
	held = max(end-max(watermark, from), 0)
	return releasable, held
}

// watermarkFor returns the first offset that would be held for a cursor. It reports false if every dependency is waived.
func (r *TopicReport) watermarkFor(c *CursorState, now time.Time) (watermark int64, enforced bool) {
	watermark = math.MaxInt64
	for _, d := range r.Dependencies {
		if d.Waived(now) {
			continue
		}
		if d.shownOutage(c, now) != nil {
			return reading.None, true
		}
		watermark = min(watermark, d.watermark(c.Partition, now))
	}
	return watermark, watermark != math.MaxInt64
}

// end returns where a partition of the held topic was last seen to end, or None.
func (r *TopicReport) end(p int32) int64 {
	end := reading.None
	for _, d := range r.topic.dependencies {
		if d.Origin && !d.CatchUp {
			// No commit is checked against the held topic, so only the chain reads its ends.
			end = max(end, d.chain.HeldEnd(p))
		} else {
			end = max(end, d.heldTopic.End(p))
		}
	}
	return end
}
