package check

import (
	"cmp"
	"context"
	"slices"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/retention"
)

// checkRetention warns of each group that retention has overtaken, or is about to.
func checkRetention(ctx context.Context, c *kafka.Connection, checks []*check, s kafka.Snapshot, topics map[string]kafka.Topic) {
	commits := map[*check][]commit{}
	var positions []watermark.Position
	for _, k := range checks {
		for _, standing := range s.OfStage(k.stage()) {
			if standing.Watermark == lag.Unknown {
				continue // It is a problem already, or has nothing to pass.
			}
			at := commit{Standing: standing}
			at.start, at.err = startOf(standing, topics[k.Topic])
			if commits[k] = append(commits[k], at); at.lags() {
				positions = append(positions, at.next())
			}
		}
	}
	margins := retention.Margins(ctx, c, positions)
	for k, all := range commits {
		k.Warnings = retentionWarnings(all, margins)
	}
}

// commit is a group's on one partition, with where that starts.
type commit struct {
	watermark.Standing

	start int64
	err   error // Why the start or the end is unknown.
}

// next is the first offset that is there, and that the group hasn't passed.
func (c commit) next() watermark.Position {
	return watermark.Position{Topic: c.Stage.Topic, Partition: c.Partition, Offset: max(c.Committed, c.start)}
}

func (c commit) lags() bool { return c.err == nil && c.next().Offset < c.End }

// amongOldest reports whether the partition has begun to lose records, and the group is in the oldest quarter of those left.
func (c commit) amongOldest() bool {
	return c.start > 0 && 4*(c.next().Offset-c.start) < c.End-c.start
}

func retentionWarnings(commits []commit, margins map[watermark.Position]retention.Margin) []problem {
	over, near, unknown := problem{State: watermark.StateDeletedUnread}, problem{State: nearRetention}, problem{State: retentionUnknown}
	var deleted int64
	var oldest retention.Margin
	for _, c := range commits {
		if n := lag.Deleted(c.Committed, c.start); n > 0 {
			deleted, over.Partitions = deleted+n, append(over.Partitions, c.Partition)
		}
		var m retention.Margin
		if c.lags() {
			m = margins[c.next()]
		}
		switch {
		case c.err != nil:
			unknown.Partitions, unknown.Detail = append(unknown.Partitions, c.Partition), cmp.Or(unknown.Detail, c.err.Error())
		case m.Near():
			if near.Partitions = append(near.Partitions, c.Partition); m.OlderThan(oldest) {
				oldest, near.Detail = m, "the first record that it hasn't passed "+m.Phrase()
			}
		case m.SizeLimited && c.amongOldest():
			near.Partitions = append(near.Partitions, c.Partition)
			near.Detail = cmp.Or(near.Detail, "it is in the oldest quarter of the records, and retention.bytes deletes those first")
		case m.MayBeNear():
			unknown.Partitions, unknown.Detail = append(unknown.Partitions, c.Partition), cmp.Or(unknown.Detail, m.Unknown)
		}
	}
	over.Detail = "Kafka has deleted " + output.Plural(deleted, "offset") + " that it had not passed"
	return slices.DeleteFunc([]problem{over, near, unknown}, func(p problem) bool { return len(p.Partitions) == 0 })
}
