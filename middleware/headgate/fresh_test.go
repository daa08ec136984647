package headgate_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// While nothing is held the tracker reads about once a second. So just after a
// rewind its latest reading is still the old one, and would release the message.

func TestFirstMessageNeedsAFreshReading(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 5)
		r.commit(r.graph, 5)
		gate := r.gate(headgate.Config{})
		r.start(gatedService{form: form, gate: gate, config: r.subscriberConfig("")}).finishes(5)

		r.commit(r.graph, 0)
		r.start(gatedService{form: form, gate: gate, config: r.subscriberConfig("")}).holds(0)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestResendIsJudgedOnAFreshReading(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		for name, group := range map[string]func(*fixture) string{
			"group":    func(r *fixture) string { return r.detector },
			"no group": func(*fixture) string { return "" },
		} {
			rig.Case(t, name, func(t *testing.T) {
				r := newFixture(t, 3, 3)
				r.commit(r.graph, 3, 0)
				handler, nack := failOnce(t, 1)
				s := r.start(gatedService{form: form, config: r.subscriberConfig(group(r)), handler: handler})
				s.finishes(2)

				r.commit(r.graph, 1)
				nack()
				rig.Until(t, "the resend is held", func() bool { return heldOffsets(s.gate)[0] == 1 || s.Reached(0, 2) })
				require.Equal(t, []int64{0, 1}, s.Offsets(0))

				r.commit(r.graph, 1, 3)
				s.finishes(2, 3) // The resend doesn't block the other partition.
				r.commit(r.graph, 3)
				r.untilHandled(s.Journal, 0, []int64{0, 1, 1, 2})
			})
		}
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestEachAttemptOfARetryBeforeTheMiddlewareIsJudged(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 2)
		r.commit(r.graph, 2)
		handler, fail := failOnce(t, 1)
		s := r.start(gatedService{form: rig.AsMiddleware, outer: []message.HandlerMiddleware{quickRetry()}, handler: handler})
		s.finishes(2)

		r.commit(r.graph, 1)
		fail()
		rig.Until(t, "the second attempt is held", func() bool { return heldOffsets(s.gate)[0] == 1 || len(s.Offsets(0)) > 2 })
		require.Equal(t, []int64{0, 1}, s.Offsets(0))
		r.commit(r.graph, 2)
		r.untilHandled(s.Journal, 0, []int64{0, 1, 1})
	})
}

// failOnce returns a handler whose first call for the offset waits for fail, and then fails.
func failOnce(t *testing.T, offset int64) (handler message.NoPublishHandlerFunc, fail context.CancelFunc) {
	ctx, fail := context.WithCancel(t.Context())
	var failed atomic.Bool
	return func(msg *message.Message) error {
		if offsetOf(msg) != offset || failed.Swap(true) {
			return nil
		}
		<-ctx.Done()
		return assert.AnError
	}, fail
}

func TestRewoundDependencyStopsTheFlowAgain(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 10)
		r.commit(r.graph, 10)
		rewound, resume := context.WithCancel(t.Context())
		defer resume()
		s := r.start(gatedService{form: form, handler: func(msg *message.Message) error {
			if offsetOf(msg) == 2 {
				<-rewound.Done()
			}
			return nil
		}})
		s.finishes(3)

		r.commit(r.graph, 5)
		r.untilWatermark(s.gate, 5)
		resume()
		s.holds(5)
		assert.Equal(t, watermark.StateRewound, s.gate.Status().Partitions[0].Dependencies[0].State)
		r.commit(r.graph, 10)
		s.finishes(10)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestSubscriberJudgesAMessageWhenItIsTaken(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 3)
		r.commit(r.graph, 3)
		gate := r.gate(headgate.Config{})
		messages, err := rig.Subscriber(t, rig.AsSubscriber, gate, r.subscriberConfig(r.detector), nil).Subscribe(t.Context(), r.topic)
		require.NoError(t, err)
		nextMessage(t, messages).Ack()
		r.AwaitCommit(t, r.detector, r.topic, 0, 1) // By now the second message is on offer.

		r.commit(r.graph, 1)
		r.untilHeld(gate, &gated.Journal{}, 0, 1)
		select {
		case <-messages:
			t.Fatal("the message went on an old verdict")
		case <-time.After(200 * time.Millisecond):
		}
		r.commit(r.graph, 3)
		assert.EqualValues(t, 1, offsetOf(nextMessage(t, messages)))
	})
}

func TestHandlersAtDifferentOffsetsDoNotAskForFreshReadings(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		const steps = 300
		r := newFixture(t, 2*steps)
		r.commit(r.graph, 2*steps)
		ahead := r.Group(t, "ahead")
		r.commit(ahead, steps)
		gate, behind := r.gate(headgate.Config{}), &gated.Journal{}

		// The two go in step, so the gate sees a high offset and a low one in turn.
		step := make(chan struct{})
		router := rig.Router(form, gate)
		router.AddConsumerHandler("ahead", r.topic, rig.Subscriber(t, form, gate, r.subscriberConfig(ahead), nil), func(msg *message.Message) error {
			select {
			case step <- struct{}{}:
			case <-msg.Context().Done():
			}
			return nil
		})
		router.AddConsumerHandler("behind", r.topic, rig.Subscriber(t, form, gate, r.subscriberConfig(r.detector), nil), func(msg *message.Message) error {
			if offsetOf(msg) < steps {
				select {
				case <-step:
				case <-msg.Context().Done():
				}
			}
			return behind.Handle(msg)
		})
		rig.Run(t, router)
		r.untilHandled(behind, 0, rig.Offsets(0, 2*steps))

		// Each handler's first message is held, and on a loaded machine a reading may expire.
		assert.Less(t, gate.Status().Totals[0].Holds, uint64(10))
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}
