package cluster

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/internal/core"
)

const (
	// A probe mostly finds a record or one marker, so it starts small, and grows for an aborted tail.
	firstBytes, mostBytes = 32 << 10, 1 << 20
	// maxFetches bounds one probe. The next goes on from what it proved.
	maxFetches = 256
)

// Tails fills in the probes of a topic's partitions. It needs Read on the topic.
func (c *Client) Tails(ctx context.Context, topic string, probes []core.Probe) {
	ctx, cancel := context.WithTimeout(ctx, c.pool.timeout)
	defer cancel()
	shares := map[int32][]*scan{}
	for i := range probes {
		probes[i].To = probes[i].From
		for leader := range c.ByLeader(map[string][]int32{topic: {probes[i].Partition}}) {
			shares[leader] = append(shares[leader], &scan{Probe: &probes[i], next: probes[i].From, bytes: firstBytes})
		}
	}
	var leaders sync.WaitGroup
	for leader, share := range shares {
		leaders.Go(func() {
			// One fetch settles nearly all. Kafka promises a whole batch only
			// to a request's first partition, so the rest go on one by one.
			c.fetch(ctx, leader, topic, share)
			for _, s := range share {
				for n := 0; !s.done && n < maxFetches && ctx.Err() == nil; n++ {
					c.fetch(ctx, leader, topic, []*scan{s})
				}
				if !s.done && s.To == s.From {
					s.Stop = core.AtRecord // Not proved otherwise.
				}
			}
		})
	}
	leaders.Wait()
}

func (c *Client) fetch(ctx context.Context, leader int32, topic string, scans []*scan) {
	// Version 10 is the first with zstd and the last that the leader always answers itself.
	request := &sarama.FetchRequest{Version: 10, MaxBytes: 16 << 20, Isolation: sarama.ReadCommitted, SessionEpoch: -1}
	if !c.pool.config.Version.IsAtLeast(sarama.V2_1_0_0) {
		request.Version = 6
	}
	for _, s := range scans {
		request.AddBlock(topic, s.Partition, s.next, s.bytes, -1)
		s.bytes = min(2*s.bytes, mostBytes)
	}
	var response *sarama.FetchResponse
	addr, err := c.addr(leader)
	if err == nil {
		response, err = call(ctx, c.pool, addr, func(b *sarama.Broker) (*sarama.FetchResponse, error) { return b.Fetch(request) })
	}
	for _, s := range scans {
		if s.Err = err; err == nil {
			s.Err = s.read(response.GetBlock(topic, s.Partition), topic, len(scans) == 1,
				func() error { return c.compacted(ctx, addr, topic) })
		}
		if s.Err != nil {
			s.done, s.Err = true, fmt.Errorf("telling markers from records on %q partition %d: %w", topic, s.Partition, s.Err)
		}
	}
}

// compacted fails unless compaction explains a fetch that found nothing. Tiered
// storage answers in just that way when it is slow or throttled.
func (c *Client) compacted(ctx context.Context, addr, topic string) error {
	response, err := call(ctx, c.pool, addr, func(b *sarama.Broker) (*sarama.DescribeConfigsResponse, error) {
		policy := &sarama.ConfigResource{Type: sarama.TopicResource, Name: topic, ConfigNames: []string{"cleanup.policy"}}
		return b.DescribeConfigs(&sarama.DescribeConfigsRequest{Version: 1, Resources: []*sarama.ConfigResource{policy}})
	})
	if err != nil {
		return err
	}
	for _, resource := range response.Resources {
		err := refusal(sarama.KError(resource.ErrorCode), "DescribeConfigs", "topic", topic)
		if err != nil || slices.ContainsFunc(resource.Configs, func(e *sarama.ConfigEntry) bool { return strings.Contains(e.Value, "compact") }) {
			return err
		}
	}
	return errors.New("the leader gave no records, though the partition has some")
}

// scan is a probe under way. Below next there is no record for the group. To
// keeps up with next until a compacted gap, which counts only if nothing follows
// it: a later record may be the one that replaced what was there.
type scan struct {
	*core.Probe

	next  int64
	bytes int32
	done  bool
}

func (s *scan) stop(at core.Stop) error {
	s.Stop, s.done = at, true
	return nil
}

func (s *scan) read(block *sarama.FetchResponseBlock, topic string, alone bool, compacted func() error) error {
	switch {
	case block == nil:
		return errLeftOut
	case block.Err == sarama.ErrOffsetOutOfRange:
		return s.stop(core.AtDeleted)
	case block.Err != sarama.ErrNoError:
		return refusal(block.Err, "Read", "topic", topic)
	}
	for _, records := range block.RecordsSet {
		batch := records.RecordBatch
		if batch != nil && batch.PartialTrailingRecord {
			s.next = max(s.next, batch.FirstOffset)
			break
		}
		if batch == nil || s.deliverable(batch, block) {
			return s.stop(core.AtRecord)
		}
		whole := len(batch.Records) == int(batch.LastOffsetDelta)+1
		if s.To == s.next && batch.FirstOffset <= s.next && whole {
			s.To = max(s.To, batch.LastOffset()+1)
		}
		s.next = max(s.next, batch.LastOffset()+1)
	}
	if alone && len(block.RecordsSet) == 0 && s.next < block.LastStableOffset {
		if err := s.skipGap(block, compacted); err != nil {
			return err
		}
	}
	switch {
	case s.next >= block.HighWaterMarkOffset:
		s.To = s.next
		return s.stop(core.AtEnd)
	case s.next >= block.LastStableOffset:
		return s.stop(core.AtOpen)
	}
	return nil
}

// skipGap follows an answer that shows no batch. sarama leaves out those that
// compaction has emptied, and tells only its own consumer how far they reach.
// Before Kafka 4, compaction may leave not even those.
func (s *scan) skipGap(block *sarama.FetchResponseBlock, compacted func() error) error {
	reach := reflect.ValueOf(block).Elem().FieldByName("recordsNextOffset")
	if !reach.IsValid() || reach.Type() != reflect.TypeFor[*int64]() {
		return errors.New("this version of sarama hides how far a compacted gap reaches")
	}
	if !reach.IsNil() {
		s.next = max(s.next, reach.Elem().Int())
		return nil
	}
	s.next = block.LastStableOffset
	return compacted()
}

// deliverable reports whether the batch has a record for the group, at or after next.
func (s *scan) deliverable(batch *sarama.RecordBatch, block *sarama.FetchResponseBlock) bool {
	if batch.Control || batch.IsTransactional && aborted(batch, block) {
		return false
	}
	return slices.ContainsFunc(batch.Records, func(r *sarama.Record) bool { return batch.FirstOffset+r.OffsetDelta >= s.next })
}

// aborted reports whether the batch follows the start of an aborted transaction
// of its producer, with no marker of that producer in between.
func aborted(batch *sarama.RecordBatch, block *sarama.FetchResponseBlock) bool {
	marker := core.None
	for _, records := range block.RecordsSet {
		if b := records.RecordBatch; b != nil && b.Control && b.ProducerID == batch.ProducerID && b.FirstOffset < batch.FirstOffset {
			marker = b.FirstOffset
		}
	}
	return slices.ContainsFunc(block.AbortedTransactions, func(t *sarama.AbortedTransaction) bool {
		return t.ProducerID == batch.ProducerID && marker < t.FirstOffset && t.FirstOffset <= batch.LastOffset()
	})
}
