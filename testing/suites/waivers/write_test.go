package waivers_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// refusesAll checks that waiving, enforcing and reading fail with the cause, and write nothing.
func (f *fleet) refusesAll(cause string) {
	f.t.Helper()
	before := len(sent[*kmsg.ProduceRequest](f))
	_, err := watermark.WaiveFleet(f.t.Context(), f.config, waiverOf("graph", time.Hour))
	assert.ErrorContains(f.t, err, cause)
	assert.ErrorContains(f.t, watermark.EnforceFleet(f.t.Context(), f.config, gate, "graph", "", ""), cause)
	_, _, err = watermark.ReadWaivers(f.t.Context(), f.config)
	assert.ErrorContains(f.t, err, cause)
	assert.Len(f.t, sent[*kmsg.ProduceRequest](f), before)
}

func TestTheHistoryHasEveryRecordAndTheLastOneStands(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		inForce, history, err := watermark.ReadWaivers(t.Context(), f.config)
		require.NoError(t, err)
		assert.Empty(t, inForce)
		assert.Empty(t, history)

		graph, rules := f.waive("graph"), f.waive("rules")
		shorter := f.write(waiverOf("rules", time.Minute))
		f.enforce("graph")
		assert.WithinDuration(t, time.Now(), graph.Since, time.Minute)

		inForce, history, err = watermark.ReadWaivers(t.Context(), f.config)
		require.NoError(t, err)
		assert.Equal(t, []watermark.Waiver{shorter}, inForce)
		require.Len(t, history, 4)
		assert.Equal(t, []watermark.WaiverRecord{
			{Waiver: graph}, {Waiver: rules, Offset: 1}, {Waiver: shorter, Offset: 2},
			{Waiver: watermark.Waiver{Gate: gate, Group: "graph", Author: "ben", Since: history[3].Since}, Offset: 3},
		}, history)
	})
}

// It is on real time, since sarama's one zstd decoder can't serve two bubbles.
func TestEveryCompressionIsRead(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	codecs := []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	for i, codec := range codecs {
		record := byHand(strings.Repeat("g", 500+i), time.Now().Add(time.Hour))
		require.NoError(t, f.newClient(kgo.ProducerBatchCompression(codec)).ProduceSync(t.Context(), record).FirstErr())
	}
	inForce, _, err := watermark.ReadWaivers(t.Context(), f.config)
	require.NoError(t, err)
	assert.Len(t, inForce, len(codecs))
}

func TestAWriteIsOneProduceWithAcksAllWhateverTheConfigSays(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		config := kafka.DefaultSaramaSyncPublisherConfig()
		config.Producer.RequiredAcks, config.Version = sarama.NoResponse, sarama.V0_10_0_0
		config = rig.Sarama(config)
		f.config.OverwriteSaramaConfig = config
		f.start().follows(f.waive("graph"))

		var acks []int16
		for _, call := range f.Faulty.Calls(config.ClientID + "-headgate") {
			switch r := call.Request.(type) {
			case *kmsg.ProduceRequest:
				acks = append(acks, r.Acks)
			case *kmsg.MetadataRequest:
				assert.False(t, r.AllowAutoTopicCreation)
			}
		}
		assert.Equal(t, []int16{-1}, acks)
		assert.Equal(t, sarama.NoResponse, config.Producer.RequiredAcks)
	})
}

func TestAWaiverThatReadersWouldRefuseIsNotWritten(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		for _, c := range []struct {
			cause string
			spoil func(*watermark.Waiver)
		}{
			{"gate name is empty", func(w *watermark.Waiver) { w.Gate = "" }},
			{"default name", func(w *watermark.Waiver) { w.Gate = "default" }},
			{"space around it", func(w *watermark.Waiver) { w.Group = "graph " }},
			{"isn't text", func(w *watermark.Waiver) { w.Group = "gr\xffaph" }},
			{"an author", func(w *watermark.Waiver) { w.Author = "" }},
			{"a reason", func(w *watermark.Waiver) { w.Reason = " " }},
			{"the reason has 1002 bytes, and may have 1000", func(w *watermark.Waiver) { w.Reason = strings.Repeat("é", 501) }},
			{"the author has 201 bytes, and may have 200", func(w *watermark.Waiver) { w.Author = strings.Repeat("a", 201) }},
			// JSON would turn each of these bytes into three.
			{"UTF-8", func(w *watermark.Waiver) { w.Reason = strings.Repeat("\xff", 1000) }},
			{"within the next 24h", func(w *watermark.Waiver) { w.Until = time.Time{} }},
			{"within the next 24h", func(w *watermark.Waiver) { w.Until = time.Now() }},
			{"within the next 24h", func(w *watermark.Waiver) { w.Until = time.Now().Add(24*time.Hour + time.Minute) }},
		} {
			waiver := waiverOf("graph", time.Hour)
			c.spoil(&waiver)
			_, err := watermark.WaiveFleet(t.Context(), f.config, waiver)
			assert.ErrorContains(t, err, c.cause)
		}
		assert.ErrorContains(t, watermark.EnforceFleet(t.Context(), f.config, gate, "graph", "", strings.Repeat("x", 1001)), "the reason has")
		f.config.WaiverTopic = ""
		f.refusesAll("set WaiverTopic")
		f.config.WaiverTopic = "no/topic"
		f.refusesAll("in WaiverTopic")
		assert.Empty(t, f.Faulty.Calls(clientID))
	})
}

func TestAWaiverAtEveryLimitIsFollowed(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		waiver := waiverOf("graph", 24*time.Hour)
		waiver.Author, waiver.Reason = strings.Repeat("é", 100), strings.Repeat("<\x00", 500)
		waiver = f.write(waiver)
		assert.Equal(t, 23*time.Hour+58*time.Minute, waiver.Until.Sub(waiver.Since))
		f.start().follows(waiver)
	})
}

// onProduce edits the answer to each write.
func (f *fleet) onProduce(edit func(*kmsg.ProduceResponseTopicPartition)) {
	faulty.OnReply(f.Faulty, func(_ faulty.Call, reply *kmsg.ProduceResponse) error {
		edit(&reply.Topics[0].Partitions[0])
		return nil
	})
}

func TestAWriterIsToldIfTheBrokersClockSpoilsItsRecord(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		f.onProduce(func(p *kmsg.ProduceResponseTopicPartition) { p.LogAppendTime = time.Now().Add(-time.Hour).UnixMilli() })
		assert.WithinDuration(t, time.Now().Add(-time.Hour), f.waive("graph").Since, time.Minute)
		_, err := watermark.WaiveFleet(t.Context(), f.config, waiverOf("graph", 24*time.Hour))
		assert.ErrorContains(t, err, "this machine's clock and the broker's differ")
	})
}

func TestAWriteThatFailsIsNotRepeated(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		f.onProduce(func(p *kmsg.ProduceResponseTopicPartition) {
			p.ErrorCode = int16(sarama.ErrNotEnoughReplicasAfterAppend)
		})
		_, err := watermark.WaiveFleet(t.Context(), f.config, waiverOf("graph", time.Hour))
		assert.ErrorIs(t, err, sarama.ErrNotEnoughReplicasAfterAppend)
		assert.ErrorContains(t, err, "may or may not have been written")
		assert.Len(t, sent[*kmsg.ProduceRequest](f), 1)
	})
}

func TestAWriteEndsWithItsContext(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		f := newFleet(t)
		ctx, cancel := context.WithCancel(t.Context())
		f.onProduce(func(*kmsg.ProduceResponseTopicPartition) {
			cancel()
			<-t.Context().Done()
		})
		assert.ErrorIs(t, watermark.EnforceFleet(ctx, f.config, gate, "graph", "", ""), context.Canceled)
		_, _, err := watermark.ReadWaivers(ctx, f.config)
		assert.ErrorIs(t, err, context.Canceled)
	})
}
