package faults_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// The backlog is 64 MiB, twice what the subscriber reads ahead, so that it can't hand it all over from memory.
const backlog, recordBytes = 1024, 64 << 10

func TestRetentionDeletesHeldMessages(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		consumer   func(*sarama.Config)
		oldestLeft int64
	}{
		"starting at the newest offset": {startAtNewest, backlog - 50},
		"starting at the oldest offset": {func(*sarama.Config) {}, backlog - 50},
		"and leaves nothing":            {startAtNewest, backlog},
		"in a cooperative group": {func(c *sarama.Config) {
			startAtNewest(c)
			c.Version = sarama.V2_8_0_0
			c.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
		}, backlog - 50},
	} {
		rig.Case(t, name, func(t *testing.T) {
			cluster, p := embedded(t, 1)
			retentionDeletes(p, c.consumer, func() int64 {
				require.NoError(t, cluster.DeleteRecords(p.topic, 0, c.oldestLeft))
				return c.oldestLeft
			})
		})
	}
}

// startAtNewest restores Watermill's default, by which sarama skips what retention has left.
func startAtNewest(c *sarama.Config) { c.Consumer.Offsets.Initial = sarama.OffsetNewest }

func TestRetentionDeletesOnlyWhatWasReadAhead(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 1)
		s := p.serve(f, setup{})
		p.advance(19)
		require.NoError(t, cluster.DeleteRecords(p.topic, 0, 20))
		p.produce(0, 10)
		p.withholds(0, 19, time.Second)
		p.finish()
		assert.Empty(t, s.losses())
	})
}

// retentionDeletes holds a backlog while expire deletes records. That returns the oldest offset left.
func retentionDeletes(p *pipeline, consumer func(*sarama.Config), expire func() (oldestLeft int64)) {
	t := p.t
	var records []*kgo.Record
	for value := make([]byte, recordBytes); p.ends[0] < backlog; p.ends[0]++ {
		records = append(records, &kgo.Record{Topic: p.topic, Value: value})
	}
	// Uncompressed, they would stall every other test of the process under -race.
	producer := rig.NewOperator(t, p.kafka.Brokers()).NewClient(t, kgo.ProducerBatchCompression(kgo.SnappyCompression()))
	require.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	group := p.kafka.Group(t, "detector")
	p.kafka.Commit(t, group, p.topic, 0, 0)
	s := p.serve(rig.AsSubscriber, setup{group: group, consumer: func(c *kafka.SubscriberConfig) {
		c.OverwriteSaramaConfig.Consumer.Fetch.Default = recordBytes // These records compress well.
		consumer(c.OverwriteSaramaConfig)
	}})
	p.advance(5)

	oldestLeft := expire()
	p.commit(0, p.ends[0])
	var losses []watermill.LogFields
	require.Eventually(t, func() bool { losses = s.losses(); return len(losses) > 0 }, rig.Patience, rig.Tick, "the loss was never logged")
	p.produce(0, 10)
	p.commit(0, p.ends[0])
	p.awaitCommit(s, 0, p.ends[0])

	// What it had read ahead may have been handled. The log must name the rest, no more and no less.
	lost := s.unhandled(0, p.ends[0])
	require.NotEmpty(t, lost)
	assert.Equal(t, oldestLeft-1, lost[len(lost)-1], "it must resume at the oldest record left")
	assert.Len(t, lost, int(oldestLeft-lost[0]))
	require.Len(t, s.losses(), 1)
	assert.Equal(t, lost[0], losses[0]["first_lost"])
	assert.Equal(t, oldestLeft-1, losses[0]["last_lost"])
	assert.Equal(t, p.topic, losses[0]["topic"])
	assert.Equal(t, watermark.StateClear, s.standing(0).State)
}

func (s *service) losses() (lines []watermill.LogFields) {
	for _, line := range s.log.Captured()[watermill.ErrorLogLevel] {
		if _, ok := line.Fields["first_lost"]; ok {
			lines = append(lines, line.Fields)
		}
	}
	return lines
}
