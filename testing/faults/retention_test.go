package faults_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark"
)

// backlog is far more than the subscriber reads ahead, so that it can't hand over from memory what Kafka has deleted.
const backlog = 20_000

func TestRetentionDeletesHeldMessages(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ initial, oldestLeft int64 }{
		"on Watermill's default config": {sarama.OffsetNewest, backlog - 1000},
		"starting at the oldest offset": {sarama.OffsetOldest, backlog - 1000},
		"and leaves nothing":            {sarama.OffsetNewest, backlog},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster, p := embedded(t, 1)
			retentionDeletes(p, c.initial, func() int64 {
				require.NoError(t, cluster.DeleteRecords(p.topic, 0, c.oldestLeft))
				return c.oldestLeft
			})
		})
	}
}

// retentionDeletes holds a backlog while expire deletes records. That returns the oldest offset left.
func retentionDeletes(p *pipeline, initial int64, expire func() (oldestLeft int64)) {
	t := p.t
	for p.ends[0] < backlog {
		p.produce(0, min(1000, backlog-int(p.ends[0])))
	}
	group := p.kafka.Group(t, "detector")
	p.kafka.Commit(t, group, p.topic, 0, 0)
	s := p.serve(subscriber, setup{group: group, consumer: func(c *kafka.SubscriberConfig) {
		c.OverwriteSaramaConfig.Consumer.Offsets.Initial = initial
		c.OverwriteSaramaConfig.Consumer.Fetch.Default = 16 << 10
	}})
	p.advance(5)

	oldestLeft := expire()
	p.commit(0, p.ends[0])
	var losses []watermill.LogFields
	require.Eventually(t, func() bool { losses = s.losses(); return len(losses) > 0 }, patience, tick, "the loss was never logged")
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
