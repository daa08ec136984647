package watermark_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

type logLine struct {
	text   string
	err    error
	fields watermill.LogFields
}

// recorder keeps the lines at Info and above.
type recorder struct {
	watermill.NopLogger

	mu    sync.Mutex
	lines []logLine
}

func (r *recorder) With(watermill.LogFields) watermill.LoggerAdapter { return r }
func (r *recorder) Info(text string, fields watermill.LogFields)     { r.Error(text, nil, fields) }

func (r *recorder) Error(text string, err error, fields watermill.LogFields) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, logLine{text, err, fields})
}

func (r *recorder) all() []logLine {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lines)
}

// settled waits for n lines, and then makes sure that no more follow.
func (r *recorder) settled(t *testing.T, n int) []logLine {
	t.Helper()
	require.Eventually(t, func() bool { return len(r.all()) >= n }, patience, 20*time.Millisecond)
	require.Never(t, func() bool { return len(r.all()) > n }, time.Second, 50*time.Millisecond)
	return r.all()
}

func TestALongHoldIsOneLineForAllItsPartitions(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		const partitions = 6
		cluster := headgatetest.New(t)
		topic, group := cluster.Topic(t, partitions), cluster.Group(t, "graph")
		for p := range int32(partitions) {
			cluster.Produce(t, topic, p, 3)
			cluster.Commit(t, group, topic, p, 2)
		}
		log := &recorder{}
		watch, err := newTracker(t, cluster).NewWatch(watermark.WatchConfig{Name: "aml", Groups: []string{group}}, log)
		require.NoError(t, err)

		var held sync.WaitGroup
		for p := range int32(partitions) {
			cursor, err := watch.NewCursorFor(watermark.Waiter{Handler: "detect"}, topic, p)
			require.NoError(t, err)
			delivery, _ := cursor.ArriveAt(2, time.Time{})
			held.Go(func() {
				_, err := delivery.Wait(t.Context(), time.Time{})
				assert.NoError(t, err)
			})
		}
		require.Never(t, func() bool { return len(log.all()) > 0 }, 6*time.Second, 100*time.Millisecond, "a Java consumer commits every 5 s")

		line := log.settled(t, 1)[0]
		require.Equal(t, "Holding messages", line.text)
		require.NoError(t, line.err, "a group that is only behind is no error")
		require.Subset(t, line.fields, watermill.LogFields{
			"topic": topic, "group": group, "state": "behind", "handler": "detect",
			"partitions": partitions, "needed": int64(3), "committed": int64(2),
		})

		for p := range int32(partitions) {
			cluster.Commit(t, group, topic, p, 3)
		}
		held.Wait()
		line = log.settled(t, 2)[1]
		require.Equal(t, "Long hold ended", line.text)
		require.Subset(t, line.fields, watermill.LogFields{"topic": topic, "dependency": group, "outcome": "released"})
	})
}

func TestAMissingTopicIsLoggedOnceWithNothingHeld(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster := headgatetest.New(t)
		misspelt := cluster.Topic(t, 1) + "x"
		log := &recorder{}
		watch, err := newTracker(t, cluster).NewWatch(watermark.WatchConfig{
			Name: "aml", Dependencies: []watermark.Dependency{{Topic: misspelt, Group: "graph"}, {Topic: misspelt, Group: "aggregates"}},
		}, log)
		require.NoError(t, err)

		require.ErrorContains(t, log.settled(t, 1)[0].err, misspelt)
		require.Equal(t, watermark.StateTopicMissing, watch.Status().Partitions[0].Dependencies[0].State)
	})
}

func TestAClosedTrackerSaysOnceThatItHolds(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		_, tracker, d := committed(t)
		log := &recorder{}
		watch, err := tracker.NewWatch(watermark.WatchConfig{Groups: []string{d.Group}, ReleaseStaleAfter: time.Millisecond}, log)
		require.NoError(t, err)
		require.Equal(t, "default", watch.Status().Name)
		cursor, err := watch.NewCursorFor(watermark.Waiter{}, d.Topic, 0)
		require.NoError(t, err)
		require.NoError(t, tracker.Close())

		for offset := range int64(2) {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			delivery, _ := cursor.ArriveAt(offset, time.Time{})
			_, err = delivery.Wait(ctx, time.Time{})
			cancel()
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.ErrorIs(t, err, watermark.ErrClosed)
		}
		require.Len(t, log.all(), 1)
		require.ErrorIs(t, log.all()[0].err, watermark.ErrClosed)
	})
}

func TestADependencyThatMessagesOvertakeIsLoggedAndShownBehind(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster, tracker, d := committed(t)
		log := &recorder{}
		watch, err := tracker.NewWatch(watermark.WatchConfig{Name: "fraud", Groups: []string{d.Group}, ReleaseStaleAfter: patience}, log)
		require.NoError(t, err)
		cursor, err := watch.NewCursorFor(watermark.Waiter{}, d.Topic, 0)
		require.NoError(t, err)
		for offset := int64(5); offset < 8; offset++ {
			delivery, _ := cursor.ArriveAt(offset, time.Time{})
			early, err := delivery.Wait(t.Context(), time.Now().Add(-time.Hour))
			require.NoError(t, err)
			require.Equal(t, watermark.EarlyStale, early.Reason)
		}

		line := log.settled(t, 1)[0]
		require.Equal(t, "Releasing stale messages early", line.text)
		require.Equal(t, d.Group, line.fields["dependency"])

		standing := func() watermark.Standing { return watch.Status().Partitions[0].Dependencies[0] }
		s := standing()
		require.Equal(t, watermark.StateBehind, s.State)
		require.Equal(t, []int64{5, 8, 10}, []int64{s.Committed, s.Needed, s.End})
		require.False(t, s.Holding)

		cluster.Produce(t, d.Topic, 0, 90)
		require.Eventually(t, func() bool { return standing().End == 100 }, patience, 50*time.Millisecond, "a stopped group's lag grows")
		cluster.Commit(t, d.Group, d.Topic, 0, 8)
		require.Eventually(t, func() bool { return standing().State == watermark.StateClear }, patience, 50*time.Millisecond)
	})
}
