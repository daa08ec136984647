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
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// Groups returns the groups that this login may see, sorted. With an error it still has those
// of the other brokers. It doesn't ask a failing broker again once it has the wanted groups.
func (c *Connection) Groups(ctx context.Context, wanted ...string) (groups []string, _ error) {
	var failure error
	err := c.ask(ctx, nil, func(ctx context.Context, _ kafkaconn.Metadata) error {
		var listed []string
		listed, failure = c.client.Groups(ctx)
		groups = slices.Compact(slices.Sorted(slices.Values(append(groups, listed...))))
		if slices.ContainsFunc(wanted, func(group string) bool { _, found := slices.BinarySearch(groups, group); return !found }) {
			return failure
		}
		return nil
	})
	return groups, cmp.Or(err, failure)
}

// Readers returns, for each of the topics, those of the groups that have a commit on it. With an error it still has those that answered.
func (c *Connection) Readers(ctx context.Context, groups, topics []string) (map[string][]string, error) {
	readers := map[string][]string{}
	err := c.ask(ctx, topics, func(ctx context.Context, m kafkaconn.Metadata) (failure error) {
		found := c.client.SearchCommits(ctx, groups, partitionsOf(m, topics...))
		groups = nil // The next attempt has those that fail.
		for group, commits := range found {
			if commits.Err != nil && !errors.Is(commits.Err, kafkaconn.ErrDenied) {
				groups = append(groups, group)
				failure = cmp.Or(failure, commits.Err)
			}
			for topic, offsets := range commits.Offsets {
				if slices.ContainsFunc(offsets, func(o kafkaconn.Offset) bool { return o.Err == nil && o.Offset >= 0 }) {
					readers[topic] = append(readers[topic], group)
				}
			}
		}
		return failure
	})
	return readers, err
}

// Commits returns each stage's commits, by partition, with -1 for none. With an error it still has the stages that were read whole.
func (c *Connection) Commits(ctx context.Context, stages []watermark.Stage) (map[watermark.Stage][]int64, error) {
	commits, topics := map[watermark.Stage][]int64{}, map[string]bool{}
	for _, stage := range stages {
		topics[stage.Topic] = true
	}
	var mu sync.Mutex
	err := c.ask(ctx, slices.Collect(maps.Keys(topics)), func(ctx context.Context, m kafkaconn.Metadata) error {
		var calls errgroup.Group
		for _, stage := range stages {
			calls.Go(func() error {
				if err := m.Topics[stage.Topic].Err; err != nil {
					return err
				}
				answer, _, err := c.client.Commits(ctx, stage.Group, partitionsOf(m, stage.Topic))
				var offsets []int64
				for _, o := range answer[stage.Topic] {
					offsets, err = append(offsets, o.Offset), cmp.Or(err, o.Err)
				}
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					commits[stage] = offsets
				}
				return err
			})
		}
		return calls.Wait()
	})
	return commits, err
}
