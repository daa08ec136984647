package neighbors_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// watermillsDefaults leaves the config with brokers and a group, and so at the newest offset.
func watermillsDefaults(c *kafka.SubscriberConfig) {
	*c = kafka.SubscriberConfig{Brokers: c.Brokers, ConsumerGroup: c.ConsumerGroup, OverwriteSaramaConfig: rig.Sarama(kafka.DefaultSaramaSubscriberConfig())}
}

func TestANewGroupKeepsWhatItHeldThroughARestart(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		s := newService(t, 1)
		s.graphCommits(0)
		first := s.start(setup{form: form, config: watermillsDefaults})
		s.AwaitCommit(t, s.detector, s.topic, 0, 0)
		s.produce(20)
		rig.Until(t, "a message is held", func() bool { return first.held() == 1 })
		first.stop()

		s.start(setup{form: form, config: watermillsDefaults})
		s.AwaitMembers(t, s.detector, 1)
		s.produce(1)
		s.graphCommits(21)
		s.handlesAll(0)
	})
}

func TestAGroupThatRetentionOvertookHandlesWhatIsLeft(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		s := newService(t, 1)
		s.produce(100)
		s.graphCommits(100)
		s.Commit(t, s.detector, s.topic, 0, 10)
		s.DeleteBelow(t, s.topic, 0, 60)

		in := s.start(setup{form: form, config: watermillsDefaults})
		s.handlesAll(60)
		assert.Equal(t, []watermark.Lost{{Topic: s.topic, ConsumerGroup: s.detector, Offsets: 50}}, in.gate.Status().Lost)
	})
}

// registry is an Unmarshaler that strips a frame, and can't read one offset of partition 0 until it is mended.
type registry struct {
	kafka.DefaultMarshaler

	mended atomic.Bool
}

func (r *registry) Unmarshal(record *sarama.ConsumerMessage) (*message.Message, error) {
	if len(record.Value) == 0 {
		return nil, errors.New("the frame was stripped twice")
	}
	record.Value = record.Value[len(record.Value):]
	if record.Partition == 0 && record.Offset == 2 && !r.mended.Load() {
		return nil, errors.New("unknown schema 7")
	}
	return r.DefaultMarshaler.Unmarshal(record)
}

func TestARecordThatFailsUnmarshalStopsOnlyItsPartitionAndSaysSo(t *testing.T) {
	for _, form := range []rig.Form{rig.AsMiddleware, rig.AsSubscriber} {
		for _, grouped := range []bool{true, false} {
			rig.Case(t, fmt.Sprintf("%s, group %t", form, grouped), func(t *testing.T) {
				s := newService(t, 2)
				s.produce(5)
				s.graphCommits(5)
				unmarshaler := &registry{}
				with := setup{form: form, config: func(c *kafka.SubscriberConfig) {
					c.Unmarshaler = unmarshaler
					if !grouped {
						c.ConsumerGroup = ""
					}
				}}
				in := s.start(with)
				rig.Until(t, "the rest is handled", func() bool { return s.unhandled(0) == 3 && in.shows(watermark.StateUnreadable) })
				hold := in.gate.Status().OwnHolds[0]
				assert.EqualValues(t, 2, hold.Held.Offset)
				assert.Contains(t, hold.Detail, "unknown schema 7")
				in.log.Await(watermill.ErrorLogLevel, "Holding a record that can't be unmarshaled")

				s.Produce(t, s.topic, 1, 1)
				s.Commit(t, s.graph, s.topic, 1, 6)
				rig.Until(t, "the other partition goes on", func() bool { deliveries, _ := s.counts(); return deliveries == 8 })
				in.stop()

				in = s.start(with)
				rig.Until(t, "it is not skipped", func() bool { return in.shows(watermark.StateUnreadable) })
				require.Equal(t, 3, s.unhandled(0))
				unmarshaler.mended.Store(true)
				rig.Until(t, "it is handled", func() bool { return s.unhandled(0) == 0 && !in.shows(watermark.StateUnreadable) })
			})
		}
	}
}

func TestARebalanceIsAsQuickAsWithNoGate(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		rebalance := func(form rig.Form) time.Duration {
			s := newService(t, 2)
			s.produce(5)
			s.graphCommits(2)
			s.start(setup{form: form})
			time.Sleep(5 * time.Second)
			began := time.Now()
			s.start(setup{form: form})
			rig.Until(t, "the group is stable again", func() bool {
				groups, err := s.Admin.DescribeGroups(t.Context(), s.detector)
				require.NoError(t, err)
				return len(groups[s.detector].Members) == 2 && groups[s.detector].State == "Stable"
			})
			took := time.Since(began)
			s.graphCommits(5)
			s.settle()
			deliveries, _ := s.counts()
			assert.Equal(t, 10, deliveries, "none is repeated")
			return took
		}
		// The first member hears of the rebalance at some point between two heartbeats.
		heartbeat := rig.SubscriberConfig(nil, "").OverwriteSaramaConfig.Consumer.Group.Heartbeat.Interval
		assert.LessOrEqual(t, rebalance(rig.AsMiddleware), rebalance(noGate)+heartbeat)
	})
}
