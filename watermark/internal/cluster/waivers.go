package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
)

// Waivers returns one fetch of the waiver topic, which must have been described. It needs Read on the topic.
func (c *Client) Waivers(ctx context.Context, topic string, from int64) reading.WaiverBatch {
	leader, partition := c.leadersOf(topic)(0), reading.Partitions{topic: {0}}
	answer, err := c.fetchOne(ctx, leader, topic, from)
	if _, ok := errors.AsType[throttled](err); ok {
		// The backlog that a waiver releases may use up a quota that we share. With no new record, no fetch is needed.
		if end := c.Ends(ctx, leader, partition)[topic][0]; end.Err == nil && end.Offset == from {
			return reading.WaiverBatch{Start: from, Next: from, End: from}
		}
	}
	if errors.Is(err, sarama.ErrOffsetOutOfRange) {
		oldest := c.Oldest(ctx, leader, partition)[topic][0]
		if from, err = oldest.Offset, oldest.Err; err == nil {
			answer, err = c.fetchOne(ctx, leader, topic, from)
		}
	}
	if err != nil {
		return reading.WaiverBatch{Err: err}
	}
	read := reading.WaiverBatch{Start: from, Next: from, End: answer.HighWatermark}
	batches, legacy, err := batchesOf(answer.RecordBatches)
	if legacy {
		err = errors.New("it has records in a format from before Kafka 0.11")
	}
	if err != nil {
		return reading.WaiverBatch{Err: err}
	}
	for _, b := range batches {
		if !b.control() {
			read.Records = append(read.Records, waiversOf(b, from)...)
		}
		read.Next = max(read.Next, b.lastOffset()+1)
	}
	if read.Next > from {
		// A new leader's fetch may show a waiver and hide its acknowledged end.
		// ListOffsets fails until the high watermark has caught up (KIP-207).
		end := c.Ends(ctx, leader, partition)[topic][0]
		read.End, read.Err = max(read.End, end.Offset), end.Err
	} else if from < read.End {
		read.Err = fmt.Errorf("the leader gave no record at offset %d, though the topic ends at %d", from, read.End)
	}
	return read
}

var errTransactional = errors.New("it was written in a transaction, which may have been aborted")

func waiversOf(b batch, from int64) (decoded []reading.WaiverRecord) {
	records, err := b.records()
	if b.transactional() {
		err = errTransactional
	}
	if err != nil {
		return []reading.WaiverRecord{{Waiver: reading.Waiver{Since: time.UnixMilli(b.MaxTimestamp)}, Offset: b.FirstOffset, Err: err}}
	}
	for _, r := range records {
		if offset := b.FirstOffset + int64(r.OffsetDelta); offset >= from {
			decoded = append(decoded, waiver.Decode(offset, b.timestamp(r), r.Value))
		}
	}
	return decoded
}

func (c *Client) fetchOne(ctx context.Context, leader int32, topic string, from int64) (*kmsg.FetchResponseTopicPartition, error) {
	body, p := c.newFetch(topic, sarama.ReadUncommitted), kmsg.NewFetchRequestTopicPartition()
	p.FetchOffset, p.PartitionMaxBytes = from, mostBytes
	body.Topics[0].Partitions = append(body.Topics[0].Partitions, p)
	response, err := ask[*kmsg.FetchResponse](ctx, c, leader, request{body: body})
	if err != nil {
		return nil, err
	}
	for _, t := range response.Topics {
		for _, answer := range t.Partitions {
			return &answer, refusal(answer.ErrorCode, "Read", "topic", topic)
		}
	}
	if response.ThrottleMillis > 0 { // Over a quota, Kafka answers for no partition.
		return nil, throttled(time.Duration(response.ThrottleMillis) * time.Millisecond)
	}
	return nil, cmp.Or(refusal(response.ErrorCode, "Read", "topic", topic), fmt.Errorf("topic %q: %w", topic, errLeftOut))
}
