package watermark_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

const flowRecords = 20_000

// steadyFlow is one partition whose records two groups have all committed.
type steadyFlow struct {
	tracker      *watermark.Tracker
	watch        *watermark.Watch
	topic        string
	dependencies []watermark.Dependency
}

func newSteadyFlow(t testing.TB) *steadyFlow {
	t.Helper()
	cluster := headgatetest.New(t)
	f := &steadyFlow{tracker: newTracker(t, cluster), topic: cluster.Topic(t, 1)}
	cluster.Produce(t, f.topic, 0, flowRecords)
	for _, name := range []string{"graph", "aggregates"} {
		group := cluster.Group(t, name)
		cluster.Commit(t, group, f.topic, 0, flowRecords)
		f.dependencies = append(f.dependencies, watermark.Dependency{Topic: f.topic, Group: group})
	}
	var err error
	f.watch, err = f.tracker.NewWatch(watermark.WatchConfig{Name: "flow", Dependencies: f.dependencies}, nil)
	require.NoError(t, err)
	require.NoError(t, waitFor(patience, f.tracker, watermark.Position{Topic: f.topic}, f.dependencies...))
	return f
}

// cursor returns one that has passed offset 0, which needs a reading of its own.
func (f *steadyFlow) cursor(t testing.TB) *watermark.Cursor {
	t.Helper()
	cursor, err := f.watch.NewCursorFor(watermark.Waiter{}, f.topic, 0)
	require.NoError(t, err)
	first, _ := cursor.ArriveAt(0, time.Time{})
	_, err = first.Wait(t.Context(), time.Time{})
	require.NoError(t, err)
	return cursor
}

func (f *steadyFlow) readings() uint64 { return f.watch.Status().Groups[0].Readings }

// It isn't parallel, since allocations are counted for the whole process.
func TestAMessageThatMayPassCostsNoAllocationAndNoReading(t *testing.T) {
	f := newSteadyFlow(t)
	cursor, ctx, offset, passed := f.cursor(t), t.Context(), int64(0), 0
	began, before := time.Now(), f.readings()

	allocations := testing.AllocsPerRun(flowRecords-2, func() {
		offset++
		_, ok := cursor.ArriveAt(offset, time.Time{})
		if ok && f.tracker.Wait(ctx, watermark.Position{Topic: f.topic, Offset: offset}, f.dependencies...) == nil {
			passed++
		}
	})

	assert.Equal(t, flowRecords-1, passed)
	assert.Zero(t, allocations)
	assert.LessOrEqual(t, float64(f.readings()-before), time.Since(began).Seconds()+2, "only the reading that each second brings")
}

func BenchmarkWait(b *testing.B) {
	f := newSteadyFlow(b)
	ctx, before := b.Context(), f.readings()
	b.ReportAllocs()
	for b.Loop() {
		if err := f.tracker.Wait(ctx, watermark.Position{Topic: f.topic}, f.dependencies...); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(f.readings()-before)/b.Elapsed().Seconds(), "readings/s")
}

func BenchmarkArrive(b *testing.B) {
	f := newSteadyFlow(b)
	cursor, offset := f.cursor(b), int64(0)
	b.ReportAllocs()
	for b.Loop() {
		offset++
		if offset == flowRecords {
			b.StopTimer()
			cursor, offset = f.cursor(b), 1
			b.StartTimer()
		}
		if _, passed := cursor.ArriveAt(offset, time.Time{}); !passed {
			b.Fatalf("offset %d was held", offset)
		}
	}
}
