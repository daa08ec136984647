package headgate_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
)

const handlerTimeout = 200 * time.Millisecond

// poisonQueue returns the middleware, and what it sets aside.
func poisonQueue(t *testing.T) (message.HandlerMiddleware, <-chan *message.Message) {
	queue := gochannel.NewGoChannel(gochannel.Config{}, nil)
	t.Cleanup(func() { assert.NoError(t, queue.Close()) })
	poisoned, err := queue.Subscribe(t.Context(), "poison")
	require.NoError(t, err)
	poison, err := middleware.PoisonQueue(queue, "poison")
	require.NoError(t, err)
	return poison, poisoned
}

func quickRetry() message.HandlerMiddleware {
	return middleware.Retry{MaxRetries: 2, InitialInterval: time.Millisecond, MaxInterval: time.Millisecond, ResetContextOnRetry: true}.Middleware
}

func offsetOf(msg *message.Message) int64 {
	offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context())
	return offset
}

func TestTimeoutAndPoisonQueueDoNotSeeAHold(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 4)
		r.commit(r.graph, 2)
		poison, poisoned := poisonQueue(t)
		deadlines := make(chan time.Time, 1)
		outer := []message.HandlerMiddleware{poison, quickRetry(), middleware.Timeout(handlerTimeout)}
		s := r.start(gatedService{form: form, outer: outer, handler: func(msg *message.Message) error {
			switch offsetOf(msg) {
			case 2:
				deadline, _ := msg.Context().Deadline()
				deadlines <- deadline
			case 3:
				return assert.AnError
			}
			return nil
		}})
		s.holds(2)
		time.Sleep(3 * handlerTimeout)
		s.holds(2)

		released := time.Now()
		r.commit(r.graph, 4)
		r.untilHandled(s.Journal, 0, []int64{0, 1, 2, 3, 3, 3})
		assert.True(t, (<-deadlines).After(released.Add(handlerTimeout)), "the hold used up the handler's time")
		first := nextMessage(t, poisoned)
		assert.Equal(t, "3", string(first.Payload), "only the handler's own failure is set aside")
		r.AwaitCommit(t, r.detector, r.topic, 0, 4)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestInstantAckDoesNotAckAHeldMessage(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 50)
		r.commit(r.graph, 20)
		s := r.start(gatedService{form: form, outer: []message.HandlerMiddleware{middleware.InstantAck}})
		// Handlers overlap once their messages are acked, so the order is free.
		handledUpTo := func(end int64) {
			rig.Until(t, "the handlers have run", func() bool { return int64(len(s.Offsets(0))) >= end })
			require.Equal(t, rig.Offsets(0, end), slices.Sorted(slices.Values(s.Offsets(0))))
			r.AwaitCommit(t, r.detector, r.topic, 0, end)
		}

		r.untilHeld(s.gate, s.Journal, 0, 20)
		handledUpTo(20)
		r.commit(r.graph, 50)
		handledUpTo(50)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestMiddlewareDoesNotHoldWhatItsSubscriberHasReleased(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 2)
		r.commit(r.graph, 1)
		gate := r.gate(headgate.Config{})
		acked, rewound := make(chan struct{}), make(chan struct{})
		pause := func(h message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				close(acked)
				select {
				case <-rewound:
				case <-t.Context().Done():
				}
				return h(msg)
			}
		}
		s := r.start(gatedService{form: rig.AsBoth, gate: gate, outer: []message.HandlerMiddleware{middleware.InstantAck, pause}})
		r.untilHeld(gate, s.Journal, 0, 1)
		<-acked

		r.commit(r.graph, 0)
		r.untilWatermark(gate, 0)
		close(rewound)
		s.finishes(1)
	})
}

func TestRetryAndRecovererWorkOnEitherSideOfTheGate(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		others := []message.HandlerMiddleware{quickRetry(), middleware.Recoverer}
		for side, s := range map[string]gatedService{"before": {outer: others}, "after": {inner: others}} {
			rig.Case(t, side, func(t *testing.T) {
				r := newFixture(t, 3)
				r.commit(r.graph, 2)
				var attempts atomic.Int64
				// Three attempts use up Retry, so the fourth is a resend.
				s.form, s.handler = form, func(msg *message.Message) error {
					if offsetOf(msg) == 1 && attempts.Add(1) < 5 {
						panic("not yet")
					}
					return nil
				}
				s := r.start(s)

				r.untilHeld(s.gate, s.Journal, 0, 2)
				r.commit(r.graph, 3)
				r.untilHandled(s.Journal, 0, []int64{0, 1, 1, 1, 1, 1, 2})
			})
		}
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}
