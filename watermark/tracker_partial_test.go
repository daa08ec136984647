package watermark_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

const (
	manyPartitions = 200
	unawaited      = int32(100) // A partition of a large topic that has records and no waiter.
)

// largeTopic has a group at offset 5 on a few partitions, and at 0 on the rest.
// Offset 10 is held on each of the awaited ones.
type largeTopic struct {
	*bare

	graph   watermark.Stage
	watch   *watermark.Watch
	awaited []int32
	held    []*rig.Call
}

func newLargeTopic(t *testing.T, config watermark.Config) *largeTopic {
	b := newBare(t, config)
	l := &largeTopic{bare: b, graph: watermark.Stage{Topic: b.Topic(t, manyPartitions), Group: "graph"}, awaited: []int32{3, 77, 199}}
	b.CommitEach(t, l.graph.Group, l.graph.Topic, make([]int64, manyPartitions)...)
	for _, partition := range append([]int32{unawaited}, l.awaited...) {
		b.Produce(t, l.graph.Topic, partition, 20)
		b.commit(l.graph, partition, 5)
	}
	l.watch = b.watchOn(dependencyOn(l.graph))
	for _, partition := range l.awaited {
		l.held = append(l.held, b.deliver(b.cursor(l.watch, l.graph.Topic, partition), 10))
		b.shows(l.watch, partition, watermark.StateBehind, l.graph)
	}
	b.shows(l.watch, unawaited, watermark.StateClear, l.graph)
	return l
}

// isPartial reports whether a reading names only partitions with a waiter.
func (l *largeTopic) isPartial(call faulty.Call) bool {
	return !slices.ContainsFunc(rig.PartitionsRead(call)[l.graph.Topic], func(p int32) bool { return !slices.Contains(l.awaited, p) })
}

func TestFastReadingsNameOnlyThePartitionsWithWaiters(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		l := newLargeTopic(t, watermark.Config{})

		start := time.Now()
		var slow int
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			fast, readings := 0, make([]int, manyPartitions)
			slow = 0
			for _, call := range rig.TrafficSince(l.Faulty, start).Calls {
				named := rig.PartitionsRead(call)[l.graph.Topic]
				for _, partition := range named {
					readings[partition]++
				}
				if !l.isPartial(call) {
					slow++
				} else if len(named) > 0 {
					fast++
				}
			}
			assert.GreaterOrEqual(c, fast, 20, "readings of the awaited partitions alone")
			assert.GreaterOrEqual(c, slices.Min(readings), 2, "readings of the partition that is read least")
		}, rig.Patience, 10*rig.Tick)
		assert.LessOrEqual(t, float64(slow), 2+2*time.Since(start).Seconds(), "readings of partitions with no waiter")

		// The slow readings show a rise and a fall where nothing waits.
		l.commit(l.graph, unawaited, 15)
		l.sees(l.watch, unawaited, 15)
		l.commit(l.graph, unawaited, 2)
		l.shows(l.watch, unawaited, watermark.StateRewound, l.graph)
		for i, partition := range l.awaited {
			l.commit(l.graph, partition, 11)
			l.held[i].Passes()
		}
	})
}

func TestAPartialReadingDoesNotRenewTheOtherPartitions(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const maxAge = 3 * time.Second
		l := newLargeTopic(t, watermark.Config{MaxAge: maxAge})
		cursor := l.cursor(l.watch, l.graph.Topic, unawaited)
		l.deliver(cursor, 0).Passes()

		mend := rig.OnTrackerReply(l.Faulty, func(call faulty.Call, _ *kmsg.OffsetFetchResponse) error {
			if l.isPartial(call) {
				return nil
			}
			return rig.ErrReset
		})
		time.Sleep(maxAge)
		held := []*rig.Call{l.deliver(cursor, 1), l.wait(dependencyOn(l.graph), unawaited, 1)}
		for _, call := range held {
			call.StaysFor(300 * time.Millisecond)
		}
		assert.GreaterOrEqual(t, standingOn(l.watch, unawaited).ReadingAge, maxAge)
		mend()
		for _, call := range held {
			call.Passes()
		}
	})
}

func TestALateReadingNeverReplacesANewerOne(t *testing.T) {
	t.Parallel()
	for name, partial := range map[string]bool{"a partial reading": true, "a slow reading": false} {
		rig.Case(t, name, func(t *testing.T) {
			l := newLargeTopic(t, watermark.Config{})

			// The late reply would release every message that it names.
			var caught atomic.Bool
			kept, letGo := context.WithCancel(t.Context())
			defer letGo()
			rig.OnTrackerReply(l.Faulty, func(call faulty.Call, reply *kmsg.OffsetFetchResponse) error {
				if l.isPartial(call) == partial && !caught.Swap(true) {
					for i := range reply.Topics[0].Partitions {
						reply.Topics[0].Partitions[i].Offset = 20
					}
					<-kept.Done()
				}
				return nil
			})
			require.Eventually(t, caught.Load, rig.Patience, time.Millisecond, "the tracker never took such a reading")
			for _, partition := range l.awaited {
				l.commit(l.graph, partition, 7)
			}
			for _, partition := range l.awaited {
				l.sees(l.watch, partition, 7)
			}

			letGo()
			for i, partition := range l.awaited {
				l.held[i].StaysFor(300 * time.Millisecond)
				assert.EqualValues(t, 7, l.shows(l.watch, partition, watermark.StateBehind, l.graph).Committed)
			}
			for i, partition := range l.awaited {
				l.commit(l.graph, partition, 11)
				l.held[i].Passes()
			}
		})
	}
}
