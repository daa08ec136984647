package headgate_test

import (
	"context"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// The dependency stands still, so a shutdown that waited for it would fail on the router's CloseTimeout.
func TestShutdownWhileHeldAcksNothing(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 1000, 1000)
		r.commit(r.graph, 4, 0)
		s := r.start(gatedService{form: form})
		s.holds(4, 0)

		s.stop()
		r.AwaitMembers(t, r.detector, 0)
		assert.EqualValues(t, 4, r.Committed(t, r.detector, r.topic, 0))
		assert.LessOrEqual(t, r.Committed(t, r.detector, r.topic, 1), int64(0))
		assert.Empty(t, heldOffsets(s.gate))

		s = r.start(gatedService{form: form, Journal: s.Journal, gate: s.gate})
		s.holds(4, 0)
		r.commit(r.graph, 1000, 1000)
		s.finishes(1000, 1000)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestANewGroupCommitsItsStart(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 5)
		config := r.subscriberConfig(r.detector)
		config.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Enable = false
		s := r.start(gatedService{form: form, config: config})
		s.holds(0)

		assert.Zero(t, r.Committed(t, r.detector, r.topic, 0))
		s.stop()

		config = r.subscriberConfig(r.detector)
		config.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Enable = false
		config.OverwriteSaramaConfig.Consumer.Offsets.Initial = sarama.OffsetNewest
		r.commit(r.graph, 3)
		r.start(gatedService{form: form, config: config}).holds(3)
		r.AwaitCommit(t, r.detector, r.topic, 0, 3)
	})
}

func TestEndingASubscriptionWhileHeldClosesItsChannel(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(message.Subscriber, context.CancelFunc) error{
		"Close":  func(s message.Subscriber, _ context.CancelFunc) error { return s.Close() },
		"cancel": func(_ message.Subscriber, cancel context.CancelFunc) error { cancel(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newFixture(t, 1000)
			gate := r.gate(headgate.Config{})
			subscriber := rig.Subscriber(t, rig.AsSubscriber, gate, r.subscriberConfig(r.detector), nil)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			messages, err := subscriber.Subscribe(ctx, r.topic)
			require.NoError(t, err)
			r.untilHeld(gate, &gated.Journal{}, 0, 0)

			require.NoError(t, end(subscriber, cancel))
			assert.Nil(t, nextMessage(t, messages), "a held message was handed over")
			assert.EqualValues(t, 0, r.Committed(t, r.detector, r.topic, 0))
		})
	}
}

func TestClosedTrackerHoldsEverything(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 10)
		r.commit(r.graph, 10)
		// The latest reading would let all ten go.
		s := r.start(gatedService{form: form, handler: func(*message.Message) error { return r.tracker.Close() }})

		s.holds(1)
		assert.Equal(t, watermark.StateClosed, s.gate.Status().Partitions[0].Dependencies[0].State)
		assert.ErrorIs(t, r.log.Await(watermill.ErrorLogLevel, "Holding every message").Err, watermark.ErrClosed)
		s.stop()
		r.AwaitMembers(t, r.detector, 0)
		assert.EqualValues(t, 1, r.Committed(t, r.detector, r.topic, 0))
	})
}

// nextMessage returns nil if the channel is closed.
func nextMessage(t *testing.T, messages <-chan *message.Message) *message.Message {
	t.Helper()
	select {
	case msg := <-messages:
		return msg
	case <-time.After(rig.Patience):
		t.Fatal("the channel gave nothing, and is still open")
		return nil
	}
}
