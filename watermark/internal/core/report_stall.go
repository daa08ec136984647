package core

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// stalledFor returns how long the group in a verdict has stalled a held message, or zero if it hasn't.
// It counts from the record's timestamp, since the hold itself begins anew with each rebalance and restart.
func (r *DependencyReport) stalledFor(v reading.Verdict, h *Message, arrived, now time.Time) time.Duration {
	short := v.State == reading.Behind || v.State == reading.Stalled
	if !short || v.Committed >= v.Needed {
		return 0
	}
	written := arrived
	if known(h.timestamp) {
		written = pace.Earliest(arrived, h.timestamp)
	}
	for _, s := range r.dependency.stages {
		if s.Stage != v.Stage {
			continue
		}
		still := now.Sub(s.StillSince(v.Partition, v.Needed, written, now))
		if still > ledger.StallAfter || v.State == reading.Stalled {
			return still
		}
	}
	return 0
}
