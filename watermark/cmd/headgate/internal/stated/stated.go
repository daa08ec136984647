// Package stated says what a group never read, by what its commits' metadata states.
// Only a group with promptcommit.Wrap, or one behind a gate, states anything.
package stated

import (
	"context"
	"fmt"
	"slices"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/commitmeta"
)

// Start is the offset from which a group has read a partition without a break, where that leaves records out.
type Start struct {
	watermark.Stage
	Partition int32            `json:"partition"`
	Cause     commitmeta.Cause `json:"cause"`
	Offset    int64            `json:"offset"`
	// LogStart is the partition's oldest offset, or -1 if that is unknown.
	LogStart int64 `json:"start"`
}

// IsRecent reports whether retention has yet to move past the start. A break
// stays in the metadata for good, and must not fail every command from then on.
func (s Start) IsRecent() bool { return s.Offset >= s.LogStart }

// Of returns the starts that a stage's commits state, where the group began after the partition's start or has had a break.
func Of(stage watermark.Stage, commits []kafka.Commit, bounds kafka.TopicBounds) (starts []Start) {
	for p, commit := range commits {
		logStart, _ := bounds.Start(int32(p))
		cause := commit.Start.Cause
		beganLate := cause == commitmeta.Began && commit.Start.Offset > max(logStart, 0)
		hadBreak := cause == commitmeta.Resumed && commit.Start.Offset > 0
		if beganLate || hadBreak {
			starts = append(starts, Start{Stage: stage, Partition: int32(p), Cause: cause, Offset: commit.Start.Offset, LogStart: logStart})
		}
	}
	return starts
}

// Result is what one stage's commits state, or why that is unknown.
type Result struct {
	Starts []Start
	Err    error
}

// Read returns a result for each of the stages that has a commit in the snapshot.
func Read(ctx context.Context, c *kafka.Connection, named []watermark.Stage, snapshot kafka.Snapshot, bounds map[string]kafka.TopicBounds) map[watermark.Stage]Result {
	hasCommit := func(s watermark.Standing) bool { return s.Watermark != lag.Unknown }
	var committed []watermark.Stage
	for _, stage := range named {
		if slices.ContainsFunc(snapshot.OfStage(stage), hasCommit) {
			committed = append(committed, stage)
		}
	}
	commits, err := c.Commits(ctx, committed)
	results := map[watermark.Stage]Result{}
	for _, stage := range committed {
		if read, found := commits[stage]; found {
			results[stage] = Result{Starts: Of(stage, read, bounds[stage.Topic])}
		} else {
			results[stage] = Result{Err: err}
		}
	}
	return results
}

// Finding has the starts of one stage that have one cause. It has at least one.
type Finding []Start

// Findings groups starts by stage and cause, in their order.
func Findings(starts []Start) (findings []Finding) {
	type key struct {
		stage watermark.Stage
		cause commitmeta.Cause
	}
	places := map[key]int{}
	for _, s := range starts {
		k := key{s.Stage, s.Cause}
		if _, found := places[k]; !found {
			places[k] = len(findings)
			findings = append(findings, nil)
		}
		findings[places[k]] = append(findings[places[k]], s)
	}
	return findings
}

// Stage returns the stage that the finding is about.
func (f Finding) Stage() watermark.Stage { return f[0].Stage }

// IsBreak reports whether the group has had a break. If not, it began late.
func (f Finding) IsBreak() bool { return f[0].Cause == commitmeta.Resumed }

// Phrase ends a sentence whose subject is the group.
func (f Finding) Phrase() string {
	place := fmt.Sprintf("offset %d of partition %d", f[0].Offset, f[0].Partition)
	if len(f) > 1 {
		place += " (and on " + output.Plural(len(f)-1, "more partition") + ")"
	}
	if f.IsBreak() {
		return "has had a break, and may lack records below " + place
	}
	var kept int64
	for _, s := range f {
		kept += s.Offset - max(s.LogStart, 0)
	}
	return fmt.Sprintf("began after the topic's start, at %s, and never read %s that Kafka still has", place, output.Plural(kept, "offset"))
}
