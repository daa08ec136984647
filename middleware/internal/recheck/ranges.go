package recheck

import "github.com/headgate/headgate/watermark"

// MarkedRanges returns none, since a copy is not marked by its own offset.
func (*copyJudge) MarkedRanges() []watermark.MarkedRange { return nil }

// Restore has nothing to restore.
func (*copyJudge) Restore([]watermark.MarkedRange) {}
