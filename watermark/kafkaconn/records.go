package kafkaconn

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/IBM/sarama"
)

// From says where to fetch a partition, and about how much.
type From struct {
	Partition int32
	Offset    int64
	MaxBytes  int32
}

// Fetched is one partition's part of a fetch.
type Fetched struct {
	// Batches has the whole batches that have records. Those that compaction has emptied are left out.
	Batches []*sarama.RecordBatch
	// Legacy means that messages follow them in a format older than transactions.
	Legacy bool
	// Skipped, if there is no batch, is the offset up to which the answer shows that there is no record.
	Skipped int64
	// Empty means that the answer has no data at all. That is no proof that the log has none.
	Empty bool

	HighWatermark int64
	LastStable    int64
	Aborted       []*sarama.AbortedTransaction
	Err           error
}

// cutShortAt reports whether the answer has data, but not one whole batch from the offset on.
func (f Fetched) cutShortAt(offset int64) bool {
	hasData := f.Err == nil && !f.Empty
	movesOn := f.Legacy || len(f.Batches) > 0 || f.Skipped > offset
	return hasData && !movesOn
}

// Fetch reads some of a topic's partitions from their leader, and waits for no new record. Element i answers
// from[i]. Kafka promises a whole batch only to one partition of a request. It needs Read on the topic.
func (c *Client) Fetch(ctx context.Context, leader int32, topic string, isolation sarama.IsolationLevel, from ...From) []Fetched {
	send := func(b *sarama.Broker, version int16) (r reply, err error) {
		// With MinBytes at 0 a leader answers at once from its own disk. But on
		// Kafka 3.6 and 3.7 the wait is also the deadline of a read from tiered storage.
		wait := min(c.config.Timeout/2, time.Minute)
		body := &sarama.FetchRequest{Version: version, MaxBytes: 16 << 20, MaxWaitTime: int32(wait.Milliseconds()), Isolation: isolation, SessionEpoch: -1}
		for _, f := range from {
			body.AddBlock(topic, f.Partition, f.Offset, f.MaxBytes, -1)
		}
		r.fetch, err = b.Fetch(body)
		return r, err
	}
	answer, err := c.ask(ctx, leader, request{kind: kind{api: apiFetch, name: topic}, send: send})
	if err == nil {
		err = c.refusal(sarama.KError(answer.fetch.ErrorCode), "Read", "topic", topic)
	}
	fetched := make([]Fetched, len(from))
	for i, f := range from {
		if err != nil {
			fetched[i].Err = err
		} else {
			fetched[i] = c.fetchedIn(answer.fetch, topic, f.Partition)
		}
	}
	if len(from) == 1 && fetched[0].cutShortAt(from[0].Offset) {
		// sarama takes a corrupt batch for one that is cut short, and Kafka never cuts the first.
		fetched[0].Err = errors.New("a record batch is corrupt")
	}
	return fetched
}

// fetchedIn returns one partition's part of a response.
func (c *Client) fetchedIn(response *sarama.FetchResponse, topic string, partition int32) Fetched {
	f := Fetched{Empty: true, Err: errPartitionLeftOut}
	if block := response.GetBlock(topic, partition); block != nil {
		if block.Err != sarama.ErrNoError {
			return Fetched{Err: c.refusal(block.Err, "Read", "topic", topic)}
		}
		f = batchesIn(block)
	}
	// Over a quota, Kafka answers for no partition, and Event Hubs with the true offsets and no records.
	if f.Empty && response.ThrottleTime > 0 {
		return Fetched{Err: throttled(c.config.Name, response.ThrottleTime)}
	}
	return f
}

// batchesIn returns the whole batches of a block, or else how far the block shows that there is no record.
func batchesIn(block *sarama.FetchResponseBlock) Fetched {
	f := Fetched{HighWatermark: block.HighWaterMarkOffset, LastStable: block.LastStableOffset, Aborted: block.AbortedTransactions}
	for _, records := range block.RecordsSet {
		batch := records.RecordBatch
		switch {
		case batch == nil:
			f.Legacy = true
			return f
		case batch.PartialTrailingRecord: // sarama keeps it only if it has kept none before it.
			f.Skipped = batch.FirstOffset
		default:
			f.Batches = append(f.Batches, batch)
		}
	}
	if len(block.RecordsSet) > 0 {
		return f
	}
	// sarama tells only its own consumer how far the emptied batches reach.
	reach := reflect.ValueOf(block).Elem().FieldByName("recordsNextOffset")
	switch {
	case !reach.IsValid() || reach.Type() != reflect.TypeFor[*int64]():
		f.Err = errors.New("this version of sarama hides how far a compacted gap reaches")
	case reach.IsNil():
		f.Empty = !block.Partial
	default:
		f.Skipped = reach.Elem().Int()
	}
	return f
}

// Produce writes one record with no key to a topic's first partition, with acks=all, and returns the timestamp
// that Kafka stored. It never sends twice, since a late repeat could undo a newer record.
func (c *Client) Produce(ctx context.Context, topic string, value []byte, timestamp time.Time) (time.Time, error) {
	const replicasTime = 10 * time.Second
	timestamp = timestamp.Truncate(time.Millisecond)
	send := func(b *sarama.Broker, version int16) (r reply, err error) {
		body := &sarama.ProduceRequest{Version: version, RequiredAcks: sarama.WaitForAll, Timeout: int32(replicasTime.Milliseconds())}
		body.AddBatch(topic, 0, &sarama.RecordBatch{
			Version: 2, FirstTimestamp: timestamp, MaxTimestamp: timestamp,
			ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, Records: []*sarama.Record{{Value: value}},
		})
		r.produce, err = b.Produce(body)
		return r, err
	}
	leader := c.Leaders(topic)(0)
	answer, err := c.ask(ctx, leader, request{kind: kind{api: apiProduce}, send: send, write: true, awaitLogin: true, extra: replicasTime})
	if err != nil {
		return time.Time{}, err
	}
	block := answer.produce.GetBlock(topic, 0)
	if block == nil {
		return time.Time{}, errPartitionLeftOut
	}
	return cmp.Or(block.Timestamp, timestamp), c.refusal(block.Err, "Write", "topic", topic)
}
