package headgate_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestOnHoldEndTellsOfEachHold(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 0, 100)
		r.commit(r.graph, 0, 40)
		r.commit(r.aggregates, 0, 40)
		var mu sync.Mutex
		ended := map[int64][]headgate.Hold{} // By the offset in the context.
		s := r.start(gatedService{form: form, gate: r.gate(headgate.Config{
			Groups: []string{r.graph, r.aggregates},
			OnHoldEnd: func(ctx context.Context, hold headgate.Hold) {
				offset, _ := kafka.MessagePartitionOffsetFromCtx(ctx)
				mu.Lock()
				defer mu.Unlock()
				ended[offset] = append(ended[offset], hold)
			},
		})})
		r.untilHeld(s.gate, s.Journal, 1, 40)
		heldBy := time.Now()
		r.commit(r.graph, 0, 100)
		rig.Until(t, "only aggregates holds", func() bool { return !s.gate.Status().Partitions[1].Dependencies[0].Holding })
		time.Sleep(200 * time.Millisecond)
		heldUntil := time.Now()
		r.commit(r.aggregates, 0, 80)
		r.untilHeld(s.gate, s.Journal, 1, 80)
		releasedBy := time.Now()
		s.stop()
		rig.Until(t, "the last hold has ended", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(ended[80]) > 0
		})

		assert.Less(t, len(ended), 10, "a message that passes at once was not held")
		require.Len(t, ended[40], 1)
		released := ended[40][0]
		assert.Equal(t, watermark.Position{Topic: r.topic, Partition: 1, Offset: 40}, released.Position)
		assert.True(t, released.Released)
		assert.True(t, released.Since.Before(heldBy))
		assert.WithinRange(t, released.Since.Add(released.Duration), heldUntil, releasedBy)
		assert.Equal(t, r.aggregates, released.Blocker.Dependency.Group)
		assert.EqualValues(t, 40, released.Blocker.Committed)
		assert.EqualValues(t, 41, released.Blocker.Needed)

		require.Len(t, ended[80], 1)
		assert.False(t, ended[80][0].Released)
		assert.Equal(t, r.aggregates, ended[80][0].Blocker.Dependency.Group)
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestOnHoldEndRunsOutsideAnyLock(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 3, 3)
		entered := make(chan struct{}, 1)
		blocked, unblock := context.WithCancel(t.Context())
		defer unblock()
		var gate *headgate.Gate
		gate = r.gate(headgate.Config{OnHoldEnd: func(_ context.Context, hold headgate.Hold) {
			assert.NoError(t, gate.Enforce(r.graph))
			assert.NotEmpty(t, gate.Status().Partitions)
			if hold.Position.Partition == 0 && blocked.Err() == nil {
				entered <- struct{}{}
				<-blocked.Done()
			}
		}})
		s := r.start(gatedService{form: form, gate: gate})
		s.holds(0, 0)
		r.commit(r.graph, 3)
		rig.Until(t, "the callback has been entered", func() bool { return len(entered) > 0 })

		// While one call is blocked, readings go on, and so does the other partition.
		r.commit(r.graph, 0, 3)
		s.finishes(0, 3)
		r.untilWatermark(gate, 0)

		// The watermark fell during the call, so the message is held again.
		unblock()
		s.holds(0)
		r.commit(r.graph, 3)
		s.finishes(3, 3)
	})
}
