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

	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

const (
	// firstBytes is the size of a probe's first fetch, which mostly finds a record or one marker.
	firstBytes = 32 << 10
	// mostBytes is the size to which its fetches grow over an aborted tail.
	mostBytes = 1 << 20
	// maxFetches bounds one probe. The next goes on from what it proved.
	maxFetches = 256
)

// Probe fills in the probes of a topic's partitions. It needs Read on the topic.
// It starts no request once the client's timeout has passed.
func (c *Client) Probe(ctx context.Context, topic string, probes []reading.Probe) {
	deadline := time.Now().Add(c.timeout)
	leaderOf := c.kafka.Leaders(topic)
	shares := map[int32][]*scan{}
	for i := range probes {
		p := &probes[i]
		p.To = p.From
		leader := leaderOf(p.Partition)
		shares[leader] = append(shares[leader], &scan{Probe: p, next: p.From, bytes: firstBytes})
	}
	var leaders sync.WaitGroup
	for leader, share := range shares {
		leaders.Go(func() { c.scanAll(ctx, leader, topic, share, deadline) })
	}
	leaders.Wait()
}

// scanAll runs one leader's scans. One fetch settles nearly all. Kafka promises a
// whole batch only to a request's first partition, so the rest go on one by one.
func (c *Client) scanAll(ctx context.Context, leader int32, topic string, scans []*scan, deadline time.Time) {
	c.fetch(ctx, leader, topic, scans)
	for _, s := range scans {
		for n := 0; !s.done && n < maxFetches && time.Now().Before(deadline); n++ {
			c.fetch(ctx, leader, topic, []*scan{s})
		}
		if !s.done && s.To == s.From {
			s.Stop = reading.AtRecord // Nothing shows that there is none.
		}
	}
}

// fetch moves the scans on by one request.
func (c *Client) fetch(ctx context.Context, leader int32, topic string, scans []*scan) {
	from := make([]kafkaconn.From, len(scans))
	for i, s := range scans {
		from[i] = s.from()
	}
	alone := len(scans) == 1
	compacted := func() error { return c.compacted(ctx, topic) }
	for i, answer := range c.kafka.Fetch(ctx, leader, topic, sarama.ReadCommitted, from...) {
		if err := scans[i].read(answer, alone, compacted); err != nil {
			scans[i].fail(topic, err)
		}
	}
}

// compacted fails unless compaction explains a fetch that found nothing. Tiered
// storage answers in just that way when it is slow or throttled.
func (c *Client) compacted(ctx context.Context, topic string) error {
	configs, err := c.kafka.Configs(ctx, topic, cleanupPolicy, remoteRead, storageMode)
	if err != nil {
		return err
	}
	if !strings.Contains(configs[cleanupPolicy], "compact") || readsRemotely(configs) {
		return errors.New("the leader gave no records, though the partition has some")
	}
	return nil
}

// readsRemotely reports whether Redpanda may serve a topic from object storage.
// A storage mode that is new to us counts, since a wrong yes only holds for longer.
func readsRemotely(configs map[string]string) bool {
	localMode := slices.Contains([]string{"", "unset", "local"}, configs[storageMode])
	return !localMode || configs[remoteRead] == "true"
}

// scan is a probe under way. Below next there is no record for the group. To
// keeps up with next until a compacted gap, which counts only if nothing follows
// it: a later record may be the one that replaced what was there.
type scan struct {
	*reading.Probe

	next      int64
	bytes     int32
	throttled bool // The last answer was throttled.
	done      bool
}

// from returns what to fetch next.
func (s *scan) from() kafkaconn.From {
	from := kafkaconn.From{Partition: s.Partition, Offset: s.next, MaxBytes: s.bytes}
	s.bytes = min(2*s.bytes, mostBytes)
	return from
}

func (s *scan) stop(at reading.Stop) {
	s.Stop = at
	s.done = true
}

func (s *scan) fail(topic string, cause error) {
	err := fmt.Errorf("telling markers from records on %q partition %d: %w", topic, s.Partition, cause)
	s.done = true
	s.Err = fault(err)
	if errors.Is(err, kafkaconn.ErrThrottled) {
		s.Err = &reading.Fault{State: reading.Behind, Err: err} // Kafka answers, and the group has not been shown to be past.
	}
}

// read takes the answer to a fetch. alone says that the request had no other partition.
func (s *scan) read(answer kafkaconn.Fetched, alone bool, compacted func() error) error {
	wasThrottled := s.throttled
	s.throttled = errors.Is(answer.Err, kafkaconn.ErrThrottled)
	switch {
	case s.throttled && !wasThrottled:
		return nil // The next fetch waits out a short pause.
	case errors.Is(answer.Err, sarama.ErrOffsetOutOfRange):
		s.stop(reading.AtDeleted)
		return nil
	case answer.Err != nil:
		return answer.Err
	}
	foundRecord := s.skip(answer)
	if foundRecord {
		s.stop(reading.AtRecord)
		return nil
	}
	// Before Kafka 4, compaction may leave a gap with not even an emptied batch after it.
	if alone && answer.Empty && s.next < answer.LastStable {
		if err := compacted(); err != nil {
			return err
		}
		s.next = answer.LastStable
	}
	switch {
	case s.next >= answer.HighWatermark && s.next < s.LogEnd:
		s.stop(reading.AtUnreplicated) // No fetch shows what lies above.
	case s.next >= answer.HighWatermark:
		s.To = s.next
		s.stop(reading.AtEnd)
	case s.next >= answer.LastStable:
		s.stop(reading.AtOpen)
	}
	return nil
}

// skip moves past the batches that have nothing for the group, and reports whether it came to one that has.
func (s *scan) skip(answer kafkaconn.Fetched) (found bool) {
	// markers has the offset after the marker of each producer's latest transaction.
	markers := map[int64]int64{}
	for _, b := range answer.Batches {
		if b.Control {
			markers[b.ProducerID] = b.LastOffset() + 1
		} else if lastRecord(b) >= s.next && !aborted(b, markers[b.ProducerID], answer.Aborted) {
			return true
		}
		whole := len(b.Records) == int(b.LastOffsetDelta)+1
		noGapBefore := s.To == s.next && b.FirstOffset <= s.next
		if whole && noGapBefore {
			s.To = max(s.To, b.LastOffset()+1)
		}
		s.next = max(s.next, b.LastOffset()+1)
	}
	s.next = max(s.next, answer.Skipped)
	return answer.Legacy
}

// lastRecord returns the offset of the last record that compaction has left in a batch.
func lastRecord(b *sarama.RecordBatch) int64 {
	return b.FirstOffset + b.Records[len(b.Records)-1].OffsetDelta
}

// aborted reports whether the batch is in an aborted transaction that its producer began at or after the given offset.
func aborted(b *sarama.RecordBatch, from int64, transactions []*sarama.AbortedTransaction) bool {
	return b.IsTransactional && slices.ContainsFunc(transactions, func(t *sarama.AbortedTransaction) bool {
		return t.ProducerID == b.ProducerID && from <= t.FirstOffset && t.FirstOffset <= b.LastOffset()
	})
}
