package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// A partition is first asked for little, since only one record is wanted, and then for more while its first batch doesn't fit.
const (
	firstFetchBytes = 16 << 10
	mostFetchBytes  = 4 << 20
)

// Record is the first record at or after some position.
type Record struct {
	// Time is zero if only transaction markers and aborted or open transactions follow, which no consumer has to pass.
	Time time.Time
	// Offset is the record's offset, or with no record the offset up to which there is none.
	Offset int64
	// Transactional means that the record was written in a transaction.
	Transactional bool
	Err           error
}

// FirstRecords returns the record for each position, which needs Read on its topic. It
// stops after the time of one request, and those that it hasn't reached then have an error.
func (c *Connection) FirstRecords(ctx context.Context, positions []watermark.Position) map[watermark.Position]Record {
	ctx, cancel := Within(ctx, c.timeout)
	defer cancel()
	type share struct {
		topic  string
		leader int32
	}
	shares := map[share][]*search{}
	searches := map[watermark.Position]*search{}
	for _, at := range positions {
		if searches[at] == nil {
			searches[at] = &search{From: kafkaconn.From{Partition: at.Partition, Offset: at.Offset, MaxBytes: firstFetchBytes}}
			key := share{at.Topic, c.client.Leaders(at.Topic)(at.Partition)}
			shares[key] = append(shares[key], searches[at])
		}
	}
	var leaders sync.WaitGroup
	for key, pending := range shares {
		leaders.Go(func() {
			for len(pending) > 0 {
				c.fetchOnce(ctx, key.leader, key.topic, pending)
				pending = slices.DeleteFunc(pending, func(s *search) bool { return s.done })
			}
		})
	}
	leaders.Wait()
	records := map[watermark.Position]Record{}
	for at, s := range searches {
		records[at] = s.found
	}
	return records
}

// fetchOnce takes one search of each partition further. The first of them always ends or moves, since Kafka gives it a whole batch.
func (c *Connection) fetchOnce(ctx context.Context, leader int32, topic string, pending []*search) {
	var round []*search
	var from []kafkaconn.From
	taken := map[int32]bool{}
	for _, s := range pending {
		if !taken[s.Partition] {
			taken[s.Partition] = true
			round = append(round, s)
			from = append(from, s.From)
		}
	}
	moved := false
	for i, fetched := range c.client.Fetch(ctx, leader, topic, sarama.ReadCommitted, from...) {
		round[i].take(fetched)
		moved = moved || round[i].done || round[i].From != from[i]
	}
	if !moved {
		for _, s := range round {
			s.found.Err = fmt.Errorf("the leader gives no record at offset %d of partition %d", s.Offset, s.Partition)
			s.done = true
		}
	}
}

// search looks for a record from an offset on.
type search struct {
	kafkaconn.From

	found Record
	done  bool
}

// take moves the search on by one answer. It passes over markers and aborted records.
func (s *search) take(f kafkaconn.Fetched) {
	aborted := f.Aborted
	for _, batch := range f.Batches {
		includesBatch := func(t *sarama.AbortedTransaction) bool {
			return t.ProducerID == batch.ProducerID && t.FirstOffset <= batch.FirstOffset
		}
		isAborted := batch.IsTransactional && slices.ContainsFunc(aborted, includesBatch)
		first := slices.IndexFunc(batch.Records, func(r *sarama.Record) bool { return batch.FirstOffset+r.OffsetDelta >= s.Offset })
		switch {
		case batch.Control:
			aborted = slices.DeleteFunc(aborted, includesBatch) // The marker ends its producer's transaction.
		case first >= 0 && !isAborted:
			s.found = recordOf(batch, batch.Records[first])
			s.done = true
			return
		}
		s.Offset = max(s.Offset, batch.LastOffset()+1)
	}
	s.Offset = max(s.Offset, f.Skipped)
	if len(f.Batches) == 0 {
		s.MaxBytes = min(16*s.MaxBytes, mostFetchBytes)
	}
	s.found.Err = f.Err
	if f.Legacy {
		s.found.Err = errors.New("the records have a format from before Kafka 0.11")
	}
	s.found.Offset = s.Offset
	end := f.LastStable
	if end < 0 {
		end = f.HighWatermark
	}
	s.done = s.found.Err != nil || s.Offset >= end
}

func recordOf(batch *sarama.RecordBatch, r *sarama.Record) Record {
	stamp := batch.FirstTimestamp.Add(r.TimestampDelta)
	if batch.LogAppendTime {
		stamp = batch.MaxTimestamp
	}
	if stamp.UnixMilli() <= 0 {
		return Record{Err: errors.New("the record has no timestamp")}
	}
	return Record{Time: stamp, Offset: batch.FirstOffset + r.OffsetDelta, Transactional: batch.IsTransactional}
}
