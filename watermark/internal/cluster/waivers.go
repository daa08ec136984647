package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// Waivers returns one fetch of the waiver topic, whose metadata must have been read. It needs Read on the topic.
func (c *Client) Waivers(ctx context.Context, topic string, from int64) reading.WaiverBatch {
	leader := c.kafka.Leaders(topic)(0)
	fetch := func(offset int64) kafkaconn.Fetched {
		return c.kafka.Fetch(ctx, leader, topic, sarama.ReadUncommitted, kafkaconn.From{Offset: offset, MaxBytes: mostBytes})[0]
	}
	offset := func(bound kafkaconn.Bound) kafkaconn.Offset {
		return c.kafka.OffsetsFrom(ctx, leader, bound, reading.Partitions{topic: {0}})[topic][0]
	}
	answer := fetch(from)
	if errors.Is(answer.Err, kafkaconn.ErrThrottled) {
		// The backlog that a waiver releases may use up a quota that we share. With no new record, no fetch is needed.
		if end := offset(kafkaconn.End); end.Err == nil && end.Offset == from {
			return reading.WaiverBatch{Start: from, Next: from, End: from}
		}
	}
	if errors.Is(answer.Err, sarama.ErrOffsetOutOfRange) {
		oldest := offset(kafkaconn.Oldest)
		if oldest.Err != nil {
			return reading.WaiverBatch{Err: fault(oldest.Err)}
		}
		from = oldest.Offset
		answer = fetch(from)
	}
	if answer.Legacy {
		answer.Err = errors.New("it has records in a format from before Kafka 0.11")
	}
	if answer.Err != nil {
		return reading.WaiverBatch{Err: fault(answer.Err)}
	}
	read := reading.WaiverBatch{Start: from, Next: max(from, answer.Skipped), End: answer.HighWatermark}
	for _, b := range answer.Batches {
		if !b.Control {
			read.Records = append(read.Records, waiversOf(b, from)...)
		}
		read.Next = max(read.Next, b.LastOffset()+1)
	}
	if read.Next > from {
		// A new leader's fetch may show a waiver and hide its acknowledged end.
		// ListOffsets fails until the high watermark has caught up (KIP-207).
		end := offset(kafkaconn.End)
		read.End = max(read.End, end.Offset)
		read.Err = fault(end.Err)
	} else if from < read.End {
		read.Err = fmt.Errorf("the leader gave no record at offset %d, though the topic ends at %d", from, read.End)
	}
	return read
}

var errTransactional = errors.New("it was written in a transaction, which may have been aborted")

// waiversOf decodes a batch's records from an offset on.
func waiversOf(b *sarama.RecordBatch, from int64) (decoded []reading.WaiverEntry) {
	if b.IsTransactional {
		entry := reading.WaiverEntry{Offset: b.FirstOffset, Err: errTransactional}
		entry.Since = b.MaxTimestamp
		return []reading.WaiverEntry{entry}
	}
	for _, r := range b.Records {
		timestamp := b.FirstTimestamp.Add(r.TimestampDelta)
		if b.LogAppendTime {
			timestamp = b.MaxTimestamp
		}
		if offset := b.FirstOffset + r.OffsetDelta; offset >= from {
			decoded = append(decoded, waiver.Decode(offset, timestamp, r.Value))
		}
	}
	return decoded
}

// Produce writes a record to the waiver topic, whose metadata must have been read, and returns the
// timestamp that Kafka stored. No tracker calls it. If ctx ends first, the record may still land.
func (c *Client) Produce(ctx context.Context, topic string, value []byte, timestamp time.Time) (time.Time, error) {
	stored, err := c.kafka.Produce(ctx, topic, value, timestamp)
	switch {
	case err == nil:
		return stored, nil
	case errors.Is(err, kafkaconn.ErrDenied):
		return time.Time{}, fmt.Errorf("this login needs Write on topic %q", topic)
	case errors.Is(err, sarama.ErrInvalidRecord):
		return time.Time{}, fmt.Errorf("the record has no key, so cleanup.policy must not be compact: %w", err)
	default:
		return time.Time{}, fmt.Errorf("the record was not acknowledged, and may or may not have been written: %w", err)
	}
}
