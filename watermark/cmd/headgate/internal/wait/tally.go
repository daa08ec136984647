package wait

import (
	"cmp"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stated"
)

// lateAfter is how long records must have waited for a first commit before it is doubted, as at a gate.
const lateAfter = 10 * time.Second

// checkpoint is how a group stood on a partition at one time.
type checkpoint struct {
	commit kafka.Commit
	// passed is the commit, or the offset after the markers that follow it. It is -1 with no commit.
	passed int64
	// start and end are the partition's bounds. The end may be unknown.
	start, end int64
	// uncommittedSince is when records were first seen to wait for a first commit. It is zero if none wait.
	uncommittedSince time.Time
}

// settled returns the offset below which all was passed in time, has been counted, or is not asked about.
func (c checkpoint) settled() int64 { return max(c.passed, c.start) }

// tally counts what each stage never read, over a series of looks.
type tally struct {
	since  *Baseline // It is nil if the count begins with the first look.
	counts map[watermark.Stage]*counts
}

func newTally(since *Baseline, named []watermark.Stage) tally {
	t := tally{since: since, counts: map[watermark.Stage]*counts{}}
	for _, stage := range named {
		t.counts[stage] = &counts{topicID: since.topicID(stage.Topic), latest: map[int32]checkpoint{}}
	}
	return t
}

// add counts what has happened since the look before.
func (t tally) add(l look) {
	for stage, commits := range l.commits {
		counts := t.counts[stage]
		counts.followTopicID(l.bounds[stage.Topic].ID)
		counts.neverRead = stated.Of(stage, commits, l.bounds[stage.Topic])
		for p := range int32(len(commits)) {
			now, known := l.checkpoint(stage, p)
			if !known {
				continue // The next look covers the time of this one too.
			}
			if _, seen := counts.latest[p]; !seen {
				counts.begin(p, now, t.since.checkpoint(stage, p))
			}
			counts.advance(p, now, l.at)
		}
	}
}

// counts is one stage's part of a tally.
type counts struct {
	topicID string
	latest  map[int32]checkpoint

	unread, unseen int64 // See [deletion].
	recreated      bool
	// maybeMarkers offsets were gone before the first look, and are few enough to be markers.
	maybeMarkers int64
	// unproven offsets were passed by a first commit that came late, and landed at the end.
	unproven  int64
	neverRead []stated.Start
}

func (c *counts) followTopicID(id string) {
	if id == "" {
		return
	}
	if c.topicID != "" && c.topicID != id {
		c.recreated = true
	}
	c.topicID = id
}

// begin sets the checkpoint from which a partition is counted. That is the baseline's, if there is one.
func (c *counts) begin(p int32, first checkpoint, baseline *checkpoint) {
	switch {
	case baseline != nil:
		c.latest[p] = *baseline
	case first.commit.Offset == lag.Unknown:
		// What was deleted before a new group came is not its loss.
		c.latest[p] = checkpoint{passed: lag.Unknown, start: first.start}
	default:
		c.latest[p] = checkpoint{passed: first.passed}
		c.maybeMarkers += lag.Deleted(first.commit.Offset, min(first.passed, first.start))
	}
}

// advance counts what happened on a partition between its latest checkpoint and a new one.
func (c *counts) advance(p int32, now checkpoint, at time.Time) {
	last := c.latest[p]
	if from := last.settled(); now.start > from {
		passed := min(max(now.passed, from), now.start)
		c.unseen += passed - from - statedAsRead(now.commit, from, passed)
		c.unread += now.start - passed
	}

	waited := !last.uncommittedSince.IsZero() && at.Sub(last.uncommittedSince) >= lateAfter
	landedAtEnd := last.end > 0 && now.commit.Offset >= last.end
	if waited && landedAtEnd && !now.commit.Start.Stated() {
		c.unproven += lag.Distance(now.start, last.end)
	}
	if now.commit.Offset == lag.Unknown && !lag.IsEmpty(now.start, now.end) {
		now.uncommittedSince = cmp.Or(last.uncommittedSince, at)
	}

	now.start = max(now.start, last.start) // A new leader may give an older start, and nothing is counted twice.
	c.latest[p] = now
}

// statedAsRead returns how many offsets, from first up to end, a commit states that its group has read.
func statedAsRead(commit kafka.Commit, first, end int64) int64 {
	if !commit.Start.Stated() {
		return 0
	}
	return max(min(end, commit.Offset)-max(first, commit.Start.Offset), 0)
}
