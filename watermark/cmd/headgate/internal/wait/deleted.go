package wait

import (
	"cmp"
	"context"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

// deletion counts what Kafka has deleted of a stage's topic before its group was seen to pass it.
type deletion struct {
	watermark.Stage
	// Unread offsets were gone while the group's commit was still below them.
	Unread int64 `json:"unread"`
	// Unseen offsets were passed and deleted between two looks, in an order that Kafka doesn't keep.
	Unseen int64 `json:"unseen"`
	// Recreated means that the topic is another than it was, so what it had is gone.
	Recreated bool `json:"recreated,omitempty"`
}

func (d deletion) write(p *output.Page) {
	group := output.GroupName(d.Group)
	if d.Recreated {
		p.Linef("Topic %s was deleted and created again, and nothing shows that %s had read it.", d.Topic, group)
	}
	if d.Unread > 0 {
		p.Linef("Deleted unread: %s of %s, which %s had not passed.", output.Plural(d.Unread, "offset"), d.Topic, group)
	}
	if d.Unseen > 0 {
		p.Linef("Deleted, perhaps unread: %s of %s. Nothing shows whether %s read or skipped them.", output.Plural(d.Unseen, "offset"), d.Topic, group)
	}
}

// look has the stages' commits, and where their partitions started just after those were read.
type look struct {
	commits map[watermark.Stage][]int64
	topics  map[string]kafka.TopicBounds
	err     error // Why some of that is missing.
}

// takeLook keeps that order, since only a later start shows that a commit wasn't a reset past deleted records.
func takeLook(ctx context.Context, c *kafka.Connection, named []watermark.Stage) (l look) {
	l.commits, l.err = c.Commits(ctx, named)
	l.topics = c.Bounds(ctx, stages.Topics(named))
	for stage, commits := range l.commits {
		for p := range commits {
			_, err := l.topics[stage.Topic].Start(int32(p))
			l.err = cmp.Or(l.err, err)
		}
	}
	return l
}

// mark is what is known of a group on a partition.
type mark struct {
	commit  int64 // At the last look. It had passed all below that while Kafka still had it, or that has been counted.
	counted int64 // The start at the last look.
}

// account counts deletions, over a series of looks.
type account struct {
	since     *Baseline // Nil if the account begins with the first look.
	marks     map[watermark.Stage]map[int32]mark
	topicIDs  map[watermark.Stage]string
	deletions map[watermark.Stage]deletion
}

func newAccount(since *Baseline) *account {
	return &account{since, map[watermark.Stage]map[int32]mark{}, map[watermark.Stage]string{}, map[watermark.Stage]deletion{}}
}

func (a *account) add(l look) {
	for stage, commits := range l.commits {
		topic := l.topics[stage.Topic]
		d := a.deletions[stage]
		if a.marks[stage] == nil {
			a.marks[stage] = map[int32]mark{}
			a.topicIDs[stage] = a.since.topicID(stage.Topic)
		}
		if topic.ID != "" {
			d.Recreated = d.Recreated || cmp.Or(a.topicIDs[stage], topic.ID) != topic.ID
			a.topicIDs[stage] = topic.ID
		}
		for i, commit := range commits {
			p := int32(i)
			start, err := topic.Start(p)
			if err != nil {
				continue // The next look covers the time of this one too.
			}
			last, seen := a.marks[stage][p]
			if !seen {
				last = a.since.mark(stage, p, commit)
			}
			if from := max(last.commit, last.counted); start > from {
				passed := min(max(commit, from), start)
				d.Unseen += passed - from
				d.Unread += start - passed
			}
			a.marks[stage][p] = mark{commit, max(start, last.counted)}
		}
		a.deletions[stage] = d
	}
}

// start returns where a stage's partition was last seen to start, or 0.
func (a *account) start(stage watermark.Stage, partition int32) int64 {
	return a.marks[stage][partition].counted
}

// of returns the deletions of those of the stages that have any.
func (a *account) of(named []watermark.Stage) (deletions []deletion) {
	for _, stage := range named {
		if d := a.deletions[stage]; d != (deletion{}) {
			d.Stage = stage
			deletions = append(deletions, d)
		}
	}
	return deletions
}
