package headgate_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAWaivedGateHoldsOnceItIsClosed(t *testing.T) {
	holdsAfterClose(t, func(_ *fixture, gate *headgate.Gate) error { return gate.Close() })
}

func TestAWaivedGateHoldsOnceItsTrackerIsClosed(t *testing.T) {
	holdsAfterClose(t, func(r *fixture, _ *headgate.Gate) error { return r.tracker.Close() })
}

// holdsAfterClose closes in the first message's handler. The latest reading would let all ten go, and so would the waiver.
func holdsAfterClose(t *testing.T, closer func(*fixture, *headgate.Gate) error) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 10)
		r.commit(r.graph, 10)
		gate := r.gate(headgate.Config{Waived: []string{r.graph}})
		s := r.start(gatedService{form: form, gate: gate, handler: func(*message.Message) error { return closer(r, gate) }})

		r.untilHeldAs(s, watermark.StateClosed, 1)
		assert.ErrorIs(t, r.log.Await(watermill.ErrorLogLevel, "Holding every message").Err, watermark.ErrClosed)
		s.stop()
		r.AwaitMembers(r.t, r.detector, 0)
		assert.Equal(t, []int64{0}, s.Offsets(0))
		assert.EqualValues(t, 1, r.Committed(t, r.detector, r.topic, 0))
	})
}

// A refusal would be a Nack, or behind a PoisonQueue a dead letter.
func TestAClosedGatesMiddlewareHoldsAPartitionsFirstMessage(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 1)
		r.commit(r.graph, 1)
		gate, errs := r.gate(headgate.Config{}), make(chan error, 100)
		require.NoError(t, gate.Close())
		s := r.start(gatedService{form: rig.AsMiddleware, gate: gate, outer: []message.HandlerMiddleware{reportErrors(errs)}})

		r.untilHeldAs(s, watermark.StateClosed, 0)
		assert.Empty(t, errs)
	})
}

func TestClosingAGateForgetsItsTopicsAndSparesItsTracker(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 10)
		r.commit(r.graph, 5)
		dependencies := []watermark.Dependency{{Topic: r.topic, Group: r.graph}}
		closed := r.start(gatedService{form: form, gate: r.gate(headgate.Config{Dependencies: dependencies})})
		other := r.start(gatedService{form: form, config: r.subscriberConfig(r.Group(t, "audit"))})
		closed.holds(5)
		other.holds(5)

		closed.stop()
		require.NoError(t, closed.gate.Close())
		require.NoError(t, closed.gate.Close(), "a second time")
		rig.Until(t, "the status is empty", func() bool {
			status := closed.gate.Status()
			return len(status.Partitions)+len(status.Totals) == 0
		})

		r.commit(r.graph, 10)
		other.finishes(10)
	})
}
