package kafkaconn

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"
)

// NoCommit is the offset of a partition on which a group has no commit.
const NoCommit = -1

// Offset is one partition's part of an answer.
type Offset struct {
	Offset int64
	// Metadata is the text that was committed with the offset. Only [Client.Commits] sets it.
	Metadata string
	Err      error
}

// Commits returns a group's committed offsets, and the broker that was asked, or -1.
// offsets[topic][i] answers partitions[topic][i]. The group has a connection of its own.
//
// It names every partition, since Kafka otherwise leaves out forbidden topics in silence. It
// doesn't ask for stable offsets, so a commit in an open transaction shows as the one before it.
func (c *Client) Commits(ctx context.Context, group string, partitions Partitions) (offsets map[string][]Offset, coordinator int32, err error) {
	return c.readCommits(ctx, group, partitions, request{kind: kind{api: apiOffsetFetch, name: group}})
}

// readCommits is Commits on the connections that r names. It supplies r.send.
func (c *Client) readCommits(ctx context.Context, group string, partitions Partitions, r request) (offsets map[string][]Offset, coordinator int32, err error) {
	coordinator, err = c.coordinator(ctx, group)
	if err != nil {
		return nil, -1, err
	}
	asked := sarama.OffsetFetchRequestGroup{GroupId: group, Partitions: sendablePartitions(partitions)}
	r.send = func(b *sarama.Broker, version int16) (r reply, err error) {
		body := &sarama.OffsetFetchRequest{Version: min(version, batchVersion-1), Groups: []sarama.OffsetFetchRequestGroup{asked}}
		r.commits, err = b.FetchOffset(body)
		return r, err
	}
	answer, err := c.ask(ctx, coordinator, r)
	if err == nil {
		offsets, err = c.commitsIn(answer.commits, group, partitions)
	}
	if mayHaveMoved(ctx, err) {
		c.Forget(nil, []string{group})
	}
	return offsets, coordinator, err
}

// commitsIn returns a group's part of a response.
func (c *Client) commitsIn(response *sarama.OffsetFetchResponse, group string, partitions Partitions) (map[string][]Offset, error) {
	answer := &sarama.OffsetFetchResponseGroup{Blocks: response.Blocks, Err: response.Err}
	if response.Version >= batchVersion {
		answer = response.GetGroup(group)
	}
	if answer == nil {
		return nil, fmt.Errorf("group %q: %w", group, errLeftOut)
	}
	// Apache Kafka answers for an unknown group with no commits, but other brokers with this error.
	if answer.Err == sarama.ErrGroupIDNotFound {
		answer = &sarama.OffsetFetchResponseGroup{}
	}
	if err := c.refusal(answer.Err, "Describe", "group", group); err != nil {
		return nil, err
	}
	offsets := make(map[string][]Offset, len(partitions))
	for topic, asked := range partitions {
		blocks := answer.Blocks[topic]
		// Some brokers leave out a partition that has no commit.
		absent := Offset{Offset: NoCommit, Err: checkTopicName(topic)}
		found := make([]Offset, len(asked))
		for i, p := range asked {
			if block := blocks[p]; block != nil {
				found[i] = Offset{Offset: block.Offset, Metadata: block.Metadata, Err: c.refusal(block.Err, "Describe", "topic", topic)}
			} else {
				found[i] = absent
			}
		}
		offsets[topic] = found
	}
	return offsets, nil
}
