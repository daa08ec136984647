// Package markers tells transaction markers from records. A group never commits
// past a final marker, so that offset is no lag, and no loss once it is deleted.
package markers

import (
	"context"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
	"github.com/headgate/headgate/watermark/internal/ledger"
)

// Pass returns, for each commit, the first offset from there on that may be a record.
// That is the commit itself unless it stands just before the start or the end of its partition.
func Pass(ctx context.Context, c *kafka.Connection, commits []watermark.Position, bounds map[string]kafka.TopicBounds) map[watermark.Position]int64 {
	passed := map[watermark.Position]int64{}
	gaps := map[watermark.Position]gap{}
	var fetches []watermark.Position
	for _, commit := range commits {
		passed[commit] = commit.Offset
		if g, found := gapAfter(commit, bounds[commit.Topic]); found {
			gaps[commit] = g
			if !g.isEmpty() {
				fetches = append(fetches, g.next())
			}
		}
	}
	records := c.FirstRecords(ctx, fetches)
	for commit, g := range gaps {
		passed[commit] = g.pass(records[g.next()])
	}
	return passed
}

// PassAll raises each watermark of a snapshot past the markers that follow it.
func PassAll(ctx context.Context, c *kafka.Connection, snapshot kafka.Snapshot, bounds map[string]kafka.TopicBounds) {
	position := func(s watermark.Standing, partition int) watermark.Position {
		return watermark.Position{Topic: s.Dependency.Topic, Partition: int32(partition), Offset: s.Watermark}
	}
	var watermarks []watermark.Position
	for _, standings := range snapshot {
		for p, s := range standings {
			watermarks = append(watermarks, position(s, p))
		}
	}
	passed := Pass(ctx, c, watermarks, bounds)
	for _, standings := range snapshot {
		for p, s := range standings {
			standings[p] = Raise(s, passed[position(s, p)])
		}
	}
}

// Raise returns a standing whose watermark is at least an offset that [Pass] gave.
func Raise(s watermark.Standing, passed int64) watermark.Standing {
	if s.Watermark == lag.Unknown || passed <= s.Watermark {
		return s
	}
	s.Watermark = passed
	if s.State == watermark.StateDeletedUnread && !stages.IsChain(s.Dependency) {
		s.State = watermark.StateClear
		s.Detail = ""
	}
	return s
}

// gap is a run of offsets after a commit that is short enough to be only markers.
type gap struct {
	commit     watermark.Position
	start, end int64 // These are the partition's bounds.
}

// gapAfter returns the gap from a commit to its partition's start, or else to its end, if that is short.
func gapAfter(commit watermark.Position, bounds kafka.TopicBounds) (gap, bool) {
	start, startErr := bounds.Start(commit.Partition)
	end, endErr := bounds.End(commit.Partition)
	// A group that has read nothing stands before no final marker.
	if commit.Offset <= 0 || startErr != nil || endErr != nil {
		return gap{}, false
	}
	g := gap{commit: commit, start: start, end: end}
	length := end - commit.Offset
	if g.isDeleted() {
		length = start - commit.Offset
	}
	return g, length > 0 && length <= ledger.MarkerGap
}

func (g gap) isDeleted() bool { return g.commit.Offset < g.start }

func (g gap) isEmpty() bool { return lag.IsEmpty(g.start, g.end) }

// next returns the first offset from the commit on that Kafka still has.
func (g gap) next() watermark.Position {
	next := g.commit
	next.Offset = max(next.Offset, g.start)
	return next
}

// pass returns the first offset that may be a record, given the first record from next on. Nothing can
// show what a deleted offset was. It is taken for a marker, unless the next record is of no transaction.
func (g gap) pass(first kafka.Record) int64 {
	isPlainRecord := !first.Time.IsZero() && !first.Transactional
	switch {
	case g.isEmpty():
		return g.start
	case first.Err != nil, g.isDeleted() && isPlainRecord:
		return g.commit.Offset
	}
	return min(first.Offset, g.end)
}
