package wait

import (
	"cmp"
	"context"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/markers"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

// look has the stages' commits, and their partitions' bounds from just after those were read.
type look struct {
	at      time.Time
	commits map[watermark.Stage][]kafka.Commit
	bounds  map[string]kafka.TopicBounds
	passed  map[watermark.Position]int64 // This has each commit, moved past the markers that follow it.
	err     error                        // This says why some of the rest is missing.
}

// takeLook reads the commits first, since only a later start shows that a commit wasn't a reset past deleted records.
func takeLook(ctx context.Context, c *kafka.Connection, named []watermark.Stage) look {
	l := look{at: time.Now()}
	l.commits, l.err = c.Commits(ctx, named)
	l.bounds = c.Bounds(ctx, stages.Topics(named))
	var positions []watermark.Position
	for stage, commits := range l.commits {
		for p, commit := range commits {
			_, err := l.bounds[stage.Topic].Start(int32(p))
			l.err = cmp.Or(l.err, err)
			positions = append(positions, watermark.Position{Topic: stage.Topic, Partition: int32(p), Offset: commit.Offset})
		}
	}
	l.passed = markers.Pass(ctx, c, positions, l.bounds)
	return l
}

// checkpoint returns how a stage stood on a partition. It reports false if the partition's start is unknown.
func (l look) checkpoint(stage watermark.Stage, partition int32) (checkpoint, bool) {
	commit := l.commits[stage][partition]
	start, err := l.bounds[stage.Topic].Start(partition)
	end, _ := l.bounds[stage.Topic].End(partition)
	passed := l.passed[watermark.Position{Topic: stage.Topic, Partition: partition, Offset: commit.Offset}]
	return checkpoint{commit: commit, passed: passed, start: start, end: end}, err == nil
}

// keepLooking sends a look every second, until the context ends.
func keepLooking(ctx context.Context, c *kafka.Connection, named []watermark.Stage, looks chan<- look) {
	for {
		select {
		case looks <- takeLook(ctx, c, named):
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(lookEvery):
		case <-ctx.Done():
			return
		}
	}
}
