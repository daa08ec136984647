package neighbors_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// delay is middleware that keeps each message for a time, as Throttle does.
func delay(d time.Duration) message.HandlerMiddleware {
	return func(h message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			time.Sleep(d)
			return h(msg)
		}
	}
}

func TestInstantAckOutsideTheGateCommitsNothingThatIsHeld(t *testing.T) {
	for name, between := range map[string]time.Duration{"at once": 0, "after a short delay": 300 * time.Millisecond, "after a long one": 2500 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			rig.Bubble(t, func(t *testing.T) {
				s := newService(t, 1)
				s.produce(50)
				s.graphCommits(0)
				in := s.start(setup{outside: chain(middleware.InstantAck, delay(between)), config: func(c *kafka.SubscriberConfig) {
					var err error
					*c, err = promptcommit.Wrap(*c, promptcommit.Config{}, nil)
					require.NoError(t, err)
				}})
				rig.Until(t, "the status says why", func() bool { return in.shows(watermark.StateAckedWhileHeld) })
				assert.Contains(t, in.gate.Status().OwnHolds[0].Detail, "InstantAck")
				in.log.Await(watermill.ErrorLogLevel, "A message was acked before it had passed the gate")
				time.Sleep(200 * time.Millisecond)
				assert.Zero(t, s.Committed(t, s.detector, s.topic, 0))
				in.stop()

				s.graphCommits(50)
				s.start(setup{})
				s.handlesAll(0)
			})
		})
	}
}

func TestADeduplicatorDoesNotCommitWhatTheGateGaveUp(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		s := newService(t, 2)
		s.produce(5)
		s.graphCommits(5)
		s.apiDown.Store(true)
		first := s.start(setup{form: form, outside: chain(deduplicator(time.Minute))})
		rig.Until(t, "both partitions are held", func() bool { return first.held() == 2 })

		s.start(setup{form: form, outside: chain(deduplicator(time.Minute))})
		rig.Until(t, "the status says why", func() bool { return first.shows(watermark.StateAckedWhileHeld) })
		assert.Contains(t, first.gate.Status().OwnHolds[0].Detail, "Deduplicator")
		s.apiDown.Store(false)
		s.handlesAll(0)
		assert.False(t, first.shows(watermark.StateAckedWhileHeld))
	}, rig.AsMiddleware, rig.AsBoth)
}

func TestAMessageThatOuterMiddlewareDropsIsCommittedWithNoDelay(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		s := newService(t, 1)
		s.produce(100)
		s.graphCommits(100)
		var seen atomic.Int64
		dropOdd := func(h message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				if seen.Add(1)%2 == 0 {
					return nil, nil
				}
				return h(msg)
			}
		}
		in := s.start(setup{outside: chain(dropOdd)})
		rig.Until(t, "the first has come", func() bool { return seen.Load() > 0 })
		s.within(time.Second, "all are committed", func() bool { return s.Committed(t, s.detector, s.topic, 0) == 100 })
		assert.Empty(t, in.gate.Status().OwnHolds)
	})
}
