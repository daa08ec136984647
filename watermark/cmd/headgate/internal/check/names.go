package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/names"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

// checkNames looks into the groups that have no commit at all. On an empty
// topic that is in order, but only if Kafka knows a group of that name.
func checkNames(ctx context.Context, c *kafka.Connection, all []*check) error {
	var uncommitted []*check
	var wanted []string
	for _, k := range all {
		if k.noCommit {
			uncommitted = append(uncommitted, k)
			wanted = append(wanted, k.Group)
		}
	}
	if len(uncommitted) == 0 {
		return nil
	}

	groups, listErr := c.Groups(ctx, wanted...)
	var failed []*check
	var topics []string
	for _, k := range uncommitted {
		if _, listed := slices.BinarySearch(groups, k.Group); !listed {
			if len(k.Problems) == 0 && listErr != nil {
				return fmt.Errorf("cannot tell whether group %q exists, and topic %q is empty: %w", k.Group, k.Topic, listErr)
			}
			k.failUnlisted(groups)
		}
		if len(k.Problems) > 0 {
			failed = append(failed, k)
			topics = append(topics, k.Topic)
		}
	}
	if len(failed) == 0 {
		return nil
	}

	readers, readErr := c.Readers(ctx, groups, stages.Distinct(topics))
	for _, k := range failed {
		k.OtherGroups = names.MostLikeFirst(readers[k.Topic], k.Group)
		if err := cmp.Or(listErr, readErr); err != nil {
			k.OtherGroupsError = err.Error()
		}
	}
	return nil
}

// failUnlisted fails the check of a group that Kafka doesn't list, and notes the groups that may have been meant.
func (k *check) failUnlisted(listed []string) {
	k.LikelyGroups = names.Likely(listed, k.Group)
	if len(k.Problems) == 0 {
		k.Problems = []problem{{
			State:      watermark.StateNeverCommitted,
			Partitions: k.Empty,
			Detail:     "the topic is empty, and Kafka lists no such group",
		}}
	}
}
