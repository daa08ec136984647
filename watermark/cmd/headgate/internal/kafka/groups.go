package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
	"github.com/headgate/headgate/watermark/commitmeta"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// Groups returns the groups that this login may see, sorted. With an error it still has those
// of the other brokers. It doesn't ask a failing broker again once it has the wanted groups.
func (c *Connection) Groups(ctx context.Context, wanted ...string) ([]string, error) {
	found := map[string]bool{}
	isMissing := func(group string) bool { return !found[group] }
	var failure error
	err := c.ask(ctx, nil, func(ctx context.Context, _ kafkaconn.Metadata) error {
		var listed []string
		listed, failure = c.client.Groups(ctx)
		for _, group := range listed {
			found[group] = true
		}
		if slices.ContainsFunc(wanted, isMissing) {
			return failure
		}
		return nil
	})
	return slices.Sorted(maps.Keys(found)), cmp.Or(err, failure)
}

// Readers returns, for each of the topics, those of the groups that have a
// commit on it. With an error it still has the groups that could be read.
func (c *Connection) Readers(ctx context.Context, groups, topics []string) (map[string][]string, error) {
	readers := map[string][]string{}
	pending := groups // An attempt asks only about the groups that the one before failed to read.
	err := c.ask(ctx, topics, func(ctx context.Context, metadata kafkaconn.Metadata) (failure error) {
		found := c.client.SearchCommits(ctx, pending, partitionsOf(metadata, topics...))
		pending = nil
		for group, commits := range found {
			if commits.Err != nil && !errors.Is(commits.Err, kafkaconn.ErrDenied) {
				pending = append(pending, group)
				failure = cmp.Or(failure, commits.Err)
			}
			for topic, offsets := range commits.Offsets {
				if slices.ContainsFunc(offsets, isCommit) {
					readers[topic] = append(readers[topic], group)
				}
			}
		}
		return failure
	})
	return readers, err
}

func isCommit(o kafkaconn.Offset) bool { return o.Err == nil && o.Offset >= 0 }

// Commit is a group's commit on one partition.
type Commit struct {
	// Offset is -1 if the group has none.
	Offset int64
	// Start is the offset from which the group has read without a break, if its metadata states one.
	Start commitmeta.Start
}

// Commits returns each stage's commits, by partition.
// With an error it still has the stages that were read whole.
func (c *Connection) Commits(ctx context.Context, named []watermark.Stage) (map[watermark.Stage][]Commit, error) {
	commits := map[watermark.Stage][]Commit{}
	var mu sync.Mutex
	err := c.ask(ctx, stages.Topics(named), func(ctx context.Context, metadata kafkaconn.Metadata) error {
		var calls errgroup.Group
		for _, stage := range named {
			calls.Go(func() error {
				read, err := c.commitsOf(ctx, metadata, stage)
				if err != nil {
					return err
				}
				mu.Lock()
				defer mu.Unlock()
				commits[stage] = read
				return nil
			})
		}
		return calls.Wait()
	})
	return commits, err
}

// commitsOf returns a stage's commit on every partition, or an error.
func (c *Connection) commitsOf(ctx context.Context, metadata kafkaconn.Metadata, stage watermark.Stage) ([]Commit, error) {
	if err := metadata.Topics[stage.Topic].Err; err != nil {
		return nil, err
	}
	answer, _, err := c.client.Commits(ctx, stage.Group, partitionsOf(metadata, stage.Topic))
	if err != nil {
		return nil, err
	}
	var commits []Commit
	for _, o := range answer[stage.Topic] {
		if o.Err != nil {
			return nil, o.Err
		}
		own, _ := commitmeta.Parse(o.Metadata)
		commits = append(commits, Commit{Offset: o.Offset, Start: own.Start})
	}
	return commits, nil
}
