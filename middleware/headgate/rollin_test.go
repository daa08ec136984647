package headgate_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// graphVersion is a dependency that handles what is produced, at a pace of its own.
type graphVersion struct {
	group string
	has   atomic.Int64 // Its API knows the offsets below this.
	stop  func()
}

// every calls f at intervals, until stop is called. Defer that, since the test's context ends before its cleanups.
func every(interval time.Duration, f func()) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case <-time.After(interval):
				f()
			}
		}
	}()
	return sync.OnceFunc(func() {
		close(stopping)
		<-stopped
	})
}

// The new version is the slower, so a gate that waited only for the old one would read stale data.
func TestRollingInANewVersionOfADependencyReadsNothingStale(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 0, 0)
		var produced atomic.Int64
		stopTraffic := every(20*time.Millisecond, func() {
			r.write(&kgo.Record{Partition: 0}, &kgo.Record{Partition: 1})
			produced.Add(1)
		})
		defer stopTraffic()
		startGraph := func(group string, interval time.Duration) *graphVersion {
			v := &graphVersion{group: group}
			v.stop = every(interval, func() {
				end := produced.Load()
				v.has.Store(end)
				r.commit(group, end, end)
			})
			return v
		}
		handled, stopOld := &gated.Journal{}, func() {}
		flows := func() {
			past := produced.Load() + 10
			rig.Until(t, "payments flow", func() bool { return handled.Reached(0, past) && handled.Reached(1, past) })
		}
		deploy := func(api *graphVersion, groups ...string) {
			s := r.start(gatedService{form: form, Journal: handled, gate: r.gate(headgate.Config{Groups: groups}), handler: func(msg *message.Message) error {
				offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context())
				assert.Less(t, offset, api.has.Load(), "a stale read of %s", api.group)
				_, early := headgate.EarlyFromCtx(msg.Context())
				assert.False(t, early)
				return nil
			}})
			flows()
			stopOld()
			stopOld = s.stop
			flows()
		}

		v1 := startGraph(r.graph, 20*time.Millisecond)
		defer v1.stop()
		deploy(v1, v1.group)
		v2 := startGraph(r.Group(t, "graph-v2"), 300*time.Millisecond)
		defer v2.stop()
		require.NoError(t, r.tracker.CatchUp(t.Context(), watermark.Dependency{Topic: r.topic, Group: v2.group}))
		deploy(v2, v1.group, v2.group)
		deploy(v2, v2.group)
		v1.stop()
		flows()

		stopTraffic()
		for p := range int32(2) {
			r.AwaitCommit(t, r.detector, r.topic, p, produced.Load())
			assert.Equal(t, rig.Offsets(0, produced.Load()), slices.Compact(slices.Sorted(slices.Values(handled.Offsets(p)))))
		}
		assert.Zero(t, r.published())
	})
}
