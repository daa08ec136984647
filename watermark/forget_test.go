package watermark_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

func liveHeapBytes() int64 {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}

// This test weighs the heap, so it doesn't run beside the others.
func TestWhatHasEndedKeepsNoMemory(t *testing.T) {
	const users, each, bytesForEach = 20, 50, 1500
	cluster := headgatetest.New(t)
	tracker, group := newTracker(t, cluster), cluster.Group(t, "graph")
	lasting, err := tracker.NewWatch(watermark.WatchConfig{Groups: []string{group}}, nil)
	require.NoError(t, err)
	topic := cluster.Topic(t, 1)
	cluster.Produce(t, topic, 0, 1)
	cluster.Commit(t, group, topic, 0, 1)
	require.NoError(t, lasting.Cover(topic))
	require.NoError(t, waitFor(patience, tracker, watermark.Position{Topic: topic}, watermark.Dependency{Topic: topic, Group: group}))

	uses := map[string]func(topic string){
		"wait": func(topic string) {
			assert.ErrorIs(t, waitFor(time.Millisecond, tracker, watermark.Position{Topic: topic}, watermark.Dependency{Topic: topic, Group: group}), watermark.ErrHeld)
		},
		"cursor": func(topic string) {
			if cursor, err := lasting.NewCursorFor(watermark.Waiter{}, topic, 0); assert.NoError(t, err) {
				cursor.ArriveAt(0, time.Time{})
				cursor.Close()
			}
		},
		"cover": func(topic string) {
			assert.NoError(t, lasting.Cover(topic))
			lasting.Uncover(topic)
		},
		"watch": func(topic string) {
			watch, err := tracker.NewWatch(watermark.WatchConfig{Dependencies: []watermark.Dependency{{Topic: topic, Group: group}}}, nil)
			if assert.NoError(t, err) {
				assert.NoError(t, watch.Close())
			}
		},
	}
	before := liveHeapBytes()
	var running sync.WaitGroup
	for user := range users {
		running.Go(func() {
			for i := range each {
				for name, use := range uses {
					// Names are short, since the embedded broker is on this heap and keeps its largest reply.
					use(fmt.Sprintf("%s-%d-%d", name, user, i))
				}
			}
		})
	}
	running.Wait()

	// The limit is less than any one kind of use would keep, and leaves room for maps, which don't shrink.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Less(c, liveHeapBytes()-before, int64(users*each*bytesForEach))
	}, patience, 500*time.Millisecond)
	assert.Len(t, lasting.Status().Partitions, 1)
}
