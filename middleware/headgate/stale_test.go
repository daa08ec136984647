package headgate_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// writeAt produces n records with a timestamp.
func (r *fixture) writeAt(timestamp time.Time, n int) {
	r.t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Timestamp: timestamp}
	}
	r.write(records...)
}

func TestOldMessageIsHeldByDefault(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 0)
		r.writeAt(time.Now().Add(-24*time.Hour), 3)
		r.commit(r.graph, 1)
		s := r.start(gatedService{form: form})
		s.holds(1)
		time.Sleep(time.Second)
		s.holds(1)
	})
}

func TestStaleWaitsDoNotAddUpAlongABacklog(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 0)
		r.writeAt(time.Now().Add(-2*time.Hour), 500)
		r.writeAt(time.Now(), 2)
		r.commit(r.graph, 502)
		r.commit(r.aggregates, 100)
		s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{Groups: []string{r.graph, r.aggregates}, ReleaseStaleAfter: time.Hour})})

		s.holds(500)
		r.commit(r.aggregates, 502)
		s.finishes(502)
		assertEarly(t, s.Journal, rig.Offsets(100, 500), watermark.EarlyStale, r.aggregates)
		assertNotEarly(t, s.Journal, rig.Offsets(500, 502))
		// Old as they are, these waited for the first reading, which showed that they were not early.
		assertNotEarly(t, s.Journal, rig.Offsets(0, 100))

		waived, stale := earlyCounts(s.gate)
		assert.Equal(t, []uint64{0, 0}, waived)
		assert.Equal(t, []uint64{0, 400}, stale)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestMessageGoesOnceItsTimestampIsThatOld(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 0)
		var handledAt atomic.Int64
		s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{ReleaseStaleAfter: time.Hour}), handler: func(*message.Message) error {
			handledAt.Store(time.Now().UnixMilli())
			return nil
		}})
		due := time.Now().Add(2 * time.Second)
		r.writeAt(due.Add(-time.Hour), 1)

		r.AwaitCommit(t, r.detector, r.topic, 0, 1)
		assert.GreaterOrEqual(t, handledAt.Load(), due.UnixMilli())
		assertEarly(t, s.Journal, []int64{0}, watermark.EarlyStale, r.graph)
		early, _ := s.WentEarly(0)
		assert.Equal(t, watermark.StateNeverCommitted, early.Behind[0].State)
	})
}

func TestStaleLimitCountsFromArrivalAtTheLatest(t *testing.T) {
	const limit = 2 * time.Second
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		for name, timestamp := range map[string]func() time.Time{
			"timestamp in the future": func() time.Time { return time.Now().Add(30 * time.Minute) },
			"no timestamp":            func() time.Time { return time.UnixMilli(-1) },
		} {
			t.Run(name, func(t *testing.T) {
				rig.Bubble(t, func(t *testing.T) {
					r := newFixture(t, 0)
					r.writeAt(timestamp(), 1)
					holds := make(chan headgate.Hold, 1)
					s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{
						ReleaseStaleAfter: limit, OnHoldEnd: func(_ context.Context, hold headgate.Hold) { holds <- hold },
					})})

					s.finishes(1)
					assertEarly(t, s.Journal, []int64{0}, watermark.EarlyStale, r.graph)
					assert.Equal(t, limit, (<-holds).Duration.Round(time.Microsecond))
				})
			})
		}
	})
}

func TestStaleComesBeforeWaivedInTheMark(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 0)
		r.writeAt(time.Now().Add(-2*time.Hour), 5)
		r.commit(r.aggregates, 2)
		s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{
			Groups: []string{r.graph, r.aggregates}, Waived: []string{r.graph}, ReleaseStaleAfter: time.Hour,
		})})

		s.finishes(5)
		assertEarly(t, s.Journal, rig.Offsets(0, 2), watermark.EarlyWaived, r.graph)
		assertEarly(t, s.Journal, rig.Offsets(2, 5), watermark.EarlyStale, r.aggregates, r.graph)
		waived, stale := earlyCounts(s.gate)
		assert.Equal(t, []uint64{2, 0}, waived)
		assert.Equal(t, []uint64{0, 3}, stale)
	})
}

func TestMarkNamesTheDependenciesOfEveryGate(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 0)
		r.writeAt(time.Now().Add(-2*time.Hour), 1)
		second := r.gate(headgate.Config{Name: "second", Groups: []string{r.aggregates}, Waived: []string{r.aggregates}})
		config := r.subscriberConfig(r.detector)
		require.NoError(t, second.Attach(&config))
		s := r.start(gatedService{
			form: rig.AsSubscriber, gate: r.gate(headgate.Config{ReleaseStaleAfter: time.Hour}), config: config,
			inner: []message.HandlerMiddleware{second.Middleware},
		})

		s.finishes(1)
		assertEarly(t, s.Journal, []int64{0}, watermark.EarlyStale, r.aggregates, r.graph)
	})
}

func TestEarlyMessageIsCountedOnceHoweverLongItIsOnOffer(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 0)
		r.writeAt(time.Now().Add(-2*time.Hour), 1)
		gate := r.gate(headgate.Config{ReleaseStaleAfter: time.Hour})
		messages, err := rig.Subscriber(t, rig.AsSubscriber, gate, r.subscriberConfig(r.detector), nil).Subscribe(t.Context(), r.topic)
		require.NoError(t, err)
		rig.Until(t, "it is counted", func() bool { return gate.Status().Totals[0].EarlyStale > 0 })
		time.Sleep(500 * time.Millisecond)

		early, _ := headgate.EarlyFromCtx(nextMessage(t, messages).Context())
		assert.Len(t, early.Behind, 1)
		assert.EqualValues(t, 1, gate.Status().Totals[0].EarlyStale)
	})
}
