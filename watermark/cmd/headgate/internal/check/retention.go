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

// checkRetention says how far each group lags. It warns of each group that retention has overtaken, or is about to.
func checkRetention(ctx context.Context, c *kafka.Connection, checks []*check, s kafka.Snapshot, bounds map[string]kafka.TopicBounds) {
	commits := map[*check][]commit{}
	var positions []watermark.Position
	for _, k := range checks {
		for _, standing := range s.OfStage(k.stage()) {
			if standing.Watermark == lag.Unknown {
				continue // The partition is a problem already, or has nothing to pass.
			}
			at := commit{Standing: standing}
			at.start, at.err = startOf(standing, bounds[k.Topic])
			commits[k] = append(commits[k], at)
			if at.lags() {
				positions = append(positions, at.next())
			}
		}
	}
	margins := retention.Margins(ctx, c, positions)
	for k, all := range commits {
		k.Warnings = retentionWarnings(all, margins)
		k.addLag(all, margins)
	}
}

// addLag sums a group's lag, and finds the oldest record in it.
func (k *check) addLag(commits []commit, margins map[watermark.Position]retention.Margin) {
	var oldest retention.Margin
	for _, c := range commits {
		if !c.lags() {
			continue
		}
		k.Lag += c.End - c.next().Offset
		if margin := margins[c.next()]; margin.OlderThan(oldest) {
			oldest = margin
		}
	}
	k.Age = oldest.Age
}

// commit is a group's commit on one partition, with the offset at which that partition starts.
type commit struct {
	watermark.Standing

	start int64
	err   error // This says why the start or the end is unknown.
}

// next returns the first offset that is there, and that the group hasn't passed.
func (c commit) next() watermark.Position {
	return watermark.Position{Topic: c.Stage.Topic, Partition: c.Partition, Offset: max(c.Watermark, c.start)}
}

func (c commit) lags() bool { return c.err == nil && c.next().Offset < c.End }

// amongOldest reports whether the partition has begun to lose records, and the group is in the oldest quarter of those left.
func (c commit) amongOldest() bool {
	return c.start > 0 && 4*(c.next().Offset-c.start) < c.End-c.start
}

// retentionWarnings returns at most one warning of each kind for a group's commits.
func retentionWarnings(commits []commit, margins map[watermark.Position]retention.Margin) []problem {
	overtaken := problem{State: watermark.StateDeletedUnread}
	near := problem{State: nearRetention}
	unknown := problem{State: retentionUnknown}
	var deleted int64
	var oldest retention.Margin
	for _, c := range commits {
		if n := lag.Deleted(c.Watermark, c.start); n > 0 {
			deleted += n
			overtaken.add(c.Partition, "")
		}
		var margin retention.Margin
		if c.lags() {
			margin = margins[c.next()]
		}
		switch {
		case c.err != nil:
			unknown.add(c.Partition, c.err.Error())
		case margin.Near():
			near.add(c.Partition, "")
			if margin.OlderThan(oldest) {
				oldest = margin
				near.Detail = "the first record that it hasn't passed " + margin.Phrase()
			}
		case margin.SizeLimited && c.amongOldest():
			near.add(c.Partition, "it is in the oldest quarter of the records, and retention.bytes deletes those first")
		case margin.MayBeNear():
			unknown.add(c.Partition, margin.Unknown)
		}
	}
	overtaken.Detail = "Kafka has deleted " + output.Plural(deleted, "offset") + " that it had not passed"
	return slices.DeleteFunc([]problem{overtaken, near, unknown}, func(p problem) bool { return len(p.Partitions) == 0 })
}

// add adds a partition to a problem, and its detail unless the problem has one.
func (p *problem) add(partition int32, detail string) {
	p.Partitions = append(p.Partitions, partition)
	p.Detail = cmp.Or(p.Detail, detail)
}
