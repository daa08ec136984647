package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// Ends returns the high watermark of each partition from its leader, or an error for it.
// Element [topic][i] answers partitions[topic][i].
func (c *Client) Ends(ctx context.Context, leader int32, partitions map[string][]int32) map[string][]reading.Offset {
	return c.bounds(ctx, leader, partitions, bound{"end", sarama.OffsetNewest})
}

// Oldest is as Ends, for the offset at which each partition's log starts.
func (c *Client) Oldest(ctx context.Context, leader int32, partitions map[string][]int32) map[string][]reading.Offset {
	return c.bounds(ctx, leader, partitions, bound{"oldest offset", sarama.OffsetOldest})
}

// bound is one of a log's two ends, and the timestamp that asks for it.
type bound struct {
	name      string
	timestamp int64
}

func (c *Client) bounds(ctx context.Context, leader int32, partitions map[string][]int32, b bound) map[string][]reading.Offset {
	type answer = kmsg.ListOffsetsResponseTopicPartition
	answers := map[string][]answer{}
	response, err := ask[*kmsg.ListOffsetsResponse](ctx, c, leader, request{body: listOffsets(partitions, b.timestamp)})
	if err == nil {
		for _, t := range response.Topics {
			answers[t.Topic] = extend(answers[t.Topic], t.Partitions)
		}
	}
	ends := make(map[string][]reading.Offset, len(partitions))
	for topic, asked := range partitions {
		absent := reading.Offset{Err: fmt.Errorf("reading the %s of %.*q: %w", b.name, maxTopicName, topic, cmp.Or(unsendable(topic), err, errLeftOut))}
		ends[topic] = inOrder(asked, answers[topic], func(a *answer) int32 { return a.Partition }, func(a *answer) reading.Offset {
			return b.of(a, topic)
		}, absent)
	}
	return ends
}

// listOffsets reads uncommitted, or it would give the last stable offset for the newest.
func listOffsets(partitions map[string][]int32, timestamp int64) *kmsg.ListOffsetsRequest {
	r := kmsg.NewPtrListOffsetsRequest()
	for topic, asked := range partitions {
		if unsendable(topic) != nil {
			continue
		}
		t := kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: make([]kmsg.ListOffsetsRequestTopicPartition, len(asked))}
		for i, p := range asked {
			part := &t.Partitions[i]
			part.Partition, part.CurrentLeaderEpoch, part.Timestamp = p, -1, timestamp
		}
		r.Topics = append(r.Topics, t)
	}
	return r
}

func (b bound) of(answer *kmsg.ListOffsetsResponseTopicPartition, topic string) reading.Offset {
	err := refusal(answer.ErrorCode, "Describe", "topic", topic)
	if err == nil && answer.Offset < 0 {
		err = errors.New("the leader doesn't know it")
	}
	if err != nil {
		return reading.Offset{Err: fmt.Errorf("reading the %s of %q partition %d: %w", b.name, topic, answer.Partition, err)}
	}
	return reading.Offset{Offset: answer.Offset}
}

// topicEnds returns the high watermarks of all of a topic's partitions, or an error if any is unknown.
func (c *Client) topicEnds(ctx context.Context, topic string, partitions int) ([]int64, error) {
	all := make([]int32, partitions)
	for p := range all {
		all[p] = int32(p)
	}
	ends, errs := make([]int64, partitions), make([]error, partitions)
	var leaders sync.WaitGroup
	for leader, share := range c.ByLeader(map[string][]int32{topic: all}) {
		leaders.Go(func() {
			for i, end := range c.Ends(ctx, leader, share)[topic] {
				p := share[topic][i]
				ends[p], errs[p] = end.Offset, end.Err
			}
		})
	}
	leaders.Wait()
	return ends, cmp.Or(errs...)
}
