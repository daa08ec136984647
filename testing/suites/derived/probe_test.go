package derived_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// A hold that rests on a probe shows as behind before the first one, so these tests give it time for several.
const severalProbes = 2500 * time.Millisecond

func (d *detector) keepsHolding(want hold) {
	d.t.Helper()
	d.holds(want)
	time.Sleep(severalProbes)
	d.holds(want)
}

func TestAnAbortedTailOfAnyShapeIsExcusedAndARecordAfterItIsNot(t *testing.T) {
	t.Parallel()
	noise := make([]byte, 900<<10)
	_, _ = rand.Read(noise)
	text := bytes.Repeat([]byte("edge "), 200)
	for name, tail := range map[string]struct {
		batches, records int
		value            []byte
		codec            kgo.CompressionCodec
	}{
		"long":          {150, 10, noise[:1<<10], kgo.NoCompression()},
		"large batches": {3, 1, noise, kgo.NoCompression()},
		"gzip":          {2, 300, text, kgo.GzipCompression()},
		"snappy":        {2, 300, text, kgo.SnappyCompression()},
		"lz4":           {2, 300, text, kgo.Lz4Compression()},
		"zstd":          {2, 300, text, kgo.ZstdCompression()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // On real time, since sarama's one zstd decoder can't serve two bubbles.
			// With more partitions than brokers, some share a fetch, in which only the first is promised a whole batch.
			const partitions = 4
			c := newChain(t, partitions)
			options := []kgo.Opt{kgo.ProducerBatchCompression(tail.codec), kgo.ProducerLinger(0)}
			aborted := c.Begin(c.t, options...)
			for i := range tail.batches * partitions {
				aborted.Write(c.edges, int32(i%partitions), tail.records, tail.value)
			}
			aborted.End(kgo.TryAbort)
			end := int64(tail.batches*tail.records) + 1
			for p := range int32(partitions) {
				c.AwaitEnd(c.t, c.edges, p, end)
			}

			// The same producer goes on to commit a record.
			require.NoError(t, aborted.Client.BeginTransaction())
			aborted.Write(c.edges, 3, 1, tail.value).End(kgo.TryCommit)
			c.AwaitEnd(c.t, c.edges, 3, end+2)
			c.extracted()
			d := c.start(rig.AsSubscriber)
			d.keepsHolding(hold{0, watermark.StateNeverCommitted, c.last(), 3})

			c.graphed(3, end+1)
			d.released(1)
		})
	}
}

// compact has Kafka compact the edges, and waits until offset 1 is gone.
func (c *chain) compact() {
	c.t.Helper()
	set := func(name, value string) kadm.AlterConfig { return kadm.AlterConfig{Name: name, Value: &value} }
	if os.Getenv("HEADGATE_TEST_BROKERS") == "" {
		_, err := c.Admin.AlterBrokerConfigs(c.t.Context(), []kadm.AlterConfig{set("log.cleaner.backoff.ms", "100")})
		require.NoError(c.t, err)
	}
	c.configure(set("cleanup.policy", "compact"), set("min.cleanable.dirty.ratio", "0"))
	rig.Until(c.t, "the edges are compacted", func() bool {
		time.Sleep(500 * time.Millisecond)
		return c.secondOffset() > 1
	})
}

func (c *chain) configure(configs ...kadm.AlterConfig) {
	c.t.Helper()
	responses, err := c.Admin.AlterTopicConfigs(c.t.Context(), configs, c.edges)
	require.NoError(c.t, err)
	require.NoError(c.t, responses[0].Err)
}

// secondOffset returns that of the second record, be it aborted or a marker.
func (c *chain) secondOffset() int64 {
	client := c.NewClient(c.t, kgo.FetchMaxWait(100*time.Millisecond), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.edges: {0: kgo.NewOffset().At(1)}}))
	defer client.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
	defer cancel()
	if records := client.PollRecords(ctx, 1).Records(); len(records) > 0 {
		return records[0].Offset
	}
	return -1
}

// rollingChain has edges whose batches each close a segment, which makes them fit for compaction.
// The graph has read offset 0. It stays, since the embedded broker would move the log's start over a gap there.
func rollingChain(t *testing.T) *chain {
	c := newChain(t, 1)
	c.configure(kadm.AlterConfig{Name: "segment.ms", Value: new("1")})
	c.edge("first", 3*time.Second)
	c.graphed(0, 1)
	return c
}

func (c *chain) edge(key string, age time.Duration) {
	c.t.Helper()
	record := &kgo.Record{Topic: c.edges, Key: []byte(key), Value: []byte("edge"), Timestamp: time.Now().Add(-age)}
	require.NoError(c.t, c.Client.ProduceSync(c.t.Context(), record).FirstErr())
}

func TestACompactedGapWithNothingAfterItIsExcused(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := rollingChain(t)
		c.Begin(c.t).Write(c.edges, 0, 1000, []byte("edge")).End(kgo.TryAbort)
		c.AwaitEnd(c.t, c.edges, 0, 1002)
		c.Begin(c.t).Write(c.edges, 0, 1, []byte("edge")).End(kgo.TryAbort)
		c.AwaitEnd(c.t, c.edges, 0, 1004)
		c.compact()
		c.extracted()
		c.start(rig.AsSubscriber).released(1)
	})
}

func TestACompactedGapWithARecordAfterItHolds(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		c := rollingChain(t)
		c.edge("alice", 2*time.Second)
		c.extracted()
		d := c.start(rig.AsSubscriber)
		require.EqualValues(t, 2, d.holds(hold{0, watermark.StateBehind, c.last(), 0}).Needed)

		// All that is unread below the target goes, and the record that replaces it lies above.
		c.edge("alice", time.Second)
		c.edge("bob", 0)
		c.compact()
		d.keepsHolding(hold{0, watermark.StateBehind, c.last(), 0})
		c.graphed(0, 3)
		d.released(1)
	})
}
