package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// A probe mostly finds a record or one marker, so it starts small, and grows for an aborted tail.
	firstBytes, mostBytes = 32 << 10, 1 << 20
	// maxFetches bounds one probe. The next goes on from what it proved.
	maxFetches = 256
)

// Probe fills in the probes of a topic's partitions. It needs Read on the topic.
// It starts no request once the client's timeout has passed.
func (c *Client) Probe(ctx context.Context, topic string, probes []reading.Probe) {
	deadline := time.Now().Add(c.timeout)
	leaderOf, shares := c.leadersOf(topic), map[int32][]*scan{}
	for i := range probes {
		p := &probes[i]
		p.To = p.From
		leader := leaderOf(p.Partition)
		shares[leader] = append(shares[leader], &scan{Probe: p, next: p.From, bytes: firstBytes})
	}
	var leaders sync.WaitGroup
	for leader, share := range shares {
		leaders.Go(func() {
			// One fetch settles nearly all. Kafka promises a whole batch only
			// to a request's first partition, so the rest go on one by one.
			c.fetch(ctx, leader, topic, share)
			for _, s := range share {
				for n := 0; !s.done && n < maxFetches && time.Now().Before(deadline); n++ {
					c.fetch(ctx, leader, topic, []*scan{s})
				}
				if !s.done && s.To == s.From {
					s.Stop = reading.AtRecord // Not proved otherwise.
				}
			}
		})
	}
	leaders.Wait()
}

// newFetch returns a request for one topic, with no partitions yet.
func (c *Client) newFetch(topic string, isolation sarama.IsolationLevel) *kmsg.FetchRequest {
	body := kmsg.NewPtrFetchRequest()
	body.MaxBytes, body.IsolationLevel = 16<<20, int8(isolation)
	// With MinBytes at 0 a leader answers at once from its own disk. But on
	// Kafka 3.6 and 3.7 the wait is also the deadline of a read from tiered storage.
	body.MaxWaitMillis = int32(min(c.timeout/2, time.Minute).Milliseconds())
	body.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	return body
}

func (c *Client) fetch(ctx context.Context, leader int32, topic string, scans []*scan) {
	body := c.newFetch(topic, sarama.ReadCommitted)
	for _, s := range scans {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = s.Partition, s.next, s.bytes
		body.Topics[0].Partitions = append(body.Topics[0].Partitions, p)
		s.bytes = min(2*s.bytes, mostBytes)
	}
	response, err := ask[*kmsg.FetchResponse](ctx, c, leader, request{body: body})
	answers := map[int32]*kmsg.FetchResponseTopicPartition{}
	if err == nil {
		err = refusal(response.ErrorCode, "Read", "topic", topic)
		for _, t := range response.Topics {
			for i, p := range t.Partitions {
				answers[p.Partition] = &t.Partitions[i]
			}
		}
	} else if _, ok := errors.AsType[throttled](err); ok {
		err = &reading.Fault{State: reading.Behind, Err: err} // Kafka answers, and the group has not been shown to be past.
	}
	for _, s := range scans {
		switch answer := answers[s.Partition]; {
		case err != nil:
			s.Err = err
		case answer != nil:
			s.Err = s.read(answer, topic, len(scans) == 1, func() error { return c.compacted(ctx, leader, topic) })
		case response.ThrottleMillis <= 0: // Over a quota, Kafka answers for no partition.
			s.Err = errLeftOut
		}
		if s.Err != nil {
			s.done, s.Err = true, fmt.Errorf("telling markers from records on %q partition %d: %w", topic, s.Partition, s.Err)
		}
	}
}

// compacted fails unless compaction explains a fetch that found nothing. Tiered
// storage answers in just that way when it is slow or throttled.
func (c *Client) compacted(ctx context.Context, broker int32, topic string) error {
	if configs, err := c.configs(ctx, broker, topic, cleanupPolicy); err != nil || strings.Contains(configs[cleanupPolicy], "compact") {
		return err
	}
	return errors.New("the leader gave no records, though the partition has some")
}

// scan is a probe under way. Below next there is no record for the group. To
// keeps up with next until a compacted gap, which counts only if nothing follows
// it: a later record may be the one that replaced what was there.
type scan struct {
	*reading.Probe

	next  int64
	bytes int32
	done  bool
}

func (s *scan) stop(at reading.Stop) error {
	s.Stop, s.done = at, true
	return nil
}

func (s *scan) read(answer *kmsg.FetchResponseTopicPartition, topic string, alone bool, compacted func() error) error {
	if sarama.KError(answer.ErrorCode) == sarama.ErrOffsetOutOfRange {
		return s.stop(reading.AtDeleted)
	}
	if err := refusal(answer.ErrorCode, "Read", "topic", topic); err != nil {
		return err
	}
	found, err := s.skip(answer)
	if err != nil {
		return err
	}
	if found {
		return s.stop(reading.AtRecord)
	}
	// Before Kafka 4, compaction may leave a gap with not even an emptied batch after it.
	if alone && len(answer.RecordBatches) == 0 && s.next < answer.LastStableOffset {
		if err := compacted(); err != nil {
			return err
		}
		s.next = answer.LastStableOffset
	}
	switch {
	case s.next >= answer.HighWatermark:
		s.To = s.next
		return s.stop(reading.AtEnd)
	case s.next >= answer.LastStableOffset:
		return s.stop(reading.AtOpen)
	}
	return nil
}

// skip moves past the batches that have nothing for the group, and reports whether it came to one that has.
func (s *scan) skip(answer *kmsg.FetchResponseTopicPartition) (found bool, err error) {
	batches, legacy, err := batchesOf(answer.RecordBatches)
	if err != nil {
		return false, err
	}
	markers := map[int64]int64{} // Where each producer's latest transaction ended: the offset after its marker.
	for _, b := range batches {
		if b.control() {
			markers[b.ProducerID] = b.lastOffset() + 1
		} else if !aborted(b, markers[b.ProducerID], answer.AbortedTransactions) {
			if found, err := b.hasRecordFrom(s.next); found || err != nil {
				return found, err
			}
		}
		if s.To == s.next && b.FirstOffset <= s.next && b.whole() {
			s.To = max(s.To, b.lastOffset()+1)
		}
		s.next = max(s.next, b.lastOffset()+1)
	}
	return legacy, nil
}

// aborted reports whether the batch is in an aborted transaction that its producer began at or after the given offset.
func aborted(b batch, from int64, transactions []kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
	return b.transactional() && slices.ContainsFunc(transactions, func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
		return t.ProducerID == b.ProducerID && from <= t.FirstOffset && t.FirstOffset <= b.lastOffset()
	})
}
