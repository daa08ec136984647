package headgatetest

import (
	"context"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Group returns a unique consumer group name that begins with name.
func (c *Cluster) Group(t testing.TB, name string) string {
	t.Helper()
	return unique(name)
}

// Commit sets a group's committed offset, forwards or back. That is the next
// offset to read, so a commit of n releases the messages below n. The group
// must have no members: Kafka lets only a member commit for a live group.
func (c *Cluster) Commit(t testing.TB, group, topic string, partition int32, offset int64) {
	t.Helper()
	commit := kmsg.NewOffsetCommitRequestTopicPartition()
	commit.Partition, commit.Offset = partition, offset
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = group
	request.Topics = []kmsg.OffsetCommitRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{commit}},
	}

	err := retry(func(ctx context.Context) error {
		response, err := request.RequestWith(ctx, c.client)
		if err != nil {
			return err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return errors.New("the reply leaves the partition out")
		}
		err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
		switch {
		case errors.Is(err, kerr.UnknownMemberID):
			return errors.New("the group has members, and only they may commit for it")
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			return errors.New("there is no such topic or partition")
		}
		return err
	})
	if err != nil {
		t.Fatalf("headgatetest: commit %d for group %s on %s/%d: %v", offset, group, topic, partition, err)
	}
}

// Committed returns a group's committed offset, or -1 if it has none.
func (c *Cluster) Committed(t testing.TB, group, topic string, partition int32) int64 {
	t.Helper()
	offset := int64(-1)
	err := retry(func(ctx context.Context) error {
		offsets, err := c.admin.FetchOffsets(ctx, group)
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		if committed, ok := offsets.Lookup(topic, partition); ok {
			offset = committed.At
			return committed.Err
		}
		return err
	})
	if err != nil {
		t.Fatalf("headgatetest: read the commit of group %s on %s/%d: %v", group, topic, partition, err)
	}
	return offset
}
