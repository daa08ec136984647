package watermark_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestWaitFollowsTheLeastCommit(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster := headgatetest.New(t)
		topic := cluster.Topic(t, 3)
		b := watermark.Dependency{Topic: topic, Group: cluster.Group(t, "b")}
		c := watermark.Dependency{Topic: topic, Group: cluster.Group(t, "c")}
		tracker := newTracker(t, cluster)

		for p, row := range []struct {
			b, c, watermark int64
			blocker         string
		}{{30, 23, 23, c.Group}, {30, 52, 30, b.Group}, {10, 15, 10, b.Group}} {
			partition := int32(p)
			cluster.Produce(t, topic, partition, 60)
			cluster.Commit(t, b.Group, topic, partition, row.b)
			cluster.Commit(t, c.Group, topic, partition, row.c)

			require.NoError(t, waitFor(patience, tracker, watermark.Position{Topic: topic, Partition: partition, Offset: row.watermark - 1}, b, c))
			err := waitFor(200*time.Millisecond, tracker, watermark.Position{Topic: topic, Partition: partition, Offset: row.watermark}, b, c)
			require.ErrorIs(t, err, watermark.ErrHeld)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.ErrorContains(t, err, row.blocker)
		}
	})
}

func TestWaitThroughDerivedTopics(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster := headgatetest.New(t)
		payments, edges := cluster.Topic(t, 1), cluster.Topic(t, 2)
		extractor, graph := cluster.Group(t, "extractor"), cluster.Group(t, "graph")
		cluster.Produce(t, payments, 0, 2)
		cluster.Produce(t, edges, 1, 5)
		cluster.Commit(t, extractor, payments, 0, 1)
		cluster.Commit(t, graph, edges, 1, 4)
		tracker := newTracker(t, cluster)

		then := watermark.Dependency{Topic: payments, Group: extractor, Then: []watermark.Stage{{Topic: edges, Group: graph}}}
		origin := watermark.Dependency{Topic: payments, Origin: edges, Group: graph}
		for _, d := range []watermark.Dependency{then, origin} {
			require.ErrorContains(t, waitFor(time.Second, tracker, watermark.Position{Topic: payments}, d), graph)
		}
		cluster.Commit(t, graph, edges, 1, 5)
		require.NoError(t, waitFor(patience, tracker, watermark.Position{Topic: payments}, then, origin))
		require.NoError(t, waitFor(patience, tracker, watermark.Position{Topic: payments, Offset: 1}, origin))
		require.ErrorContains(t, waitFor(200*time.Millisecond, tracker, watermark.Position{Topic: payments, Offset: 1}, then), extractor)
	})
}

// committed returns a tracker and a dependency that has committed 5 of 10 messages on partition 0.
func committed(t *testing.T) (*headgatetest.Cluster, *watermark.Tracker, watermark.Dependency) {
	t.Helper()
	cluster := headgatetest.New(t)
	d := watermark.Dependency{Topic: cluster.Topic(t, 1), Group: cluster.Group(t, "graph")}
	cluster.Produce(t, d.Topic, 0, 10)
	cluster.Commit(t, d.Group, d.Topic, 0, 5)
	tracker := newTracker(t, cluster)
	require.NoError(t, waitFor(patience, tracker, watermark.Position{Topic: d.Topic, Offset: 4}, d))
	return cluster, tracker, d
}

func TestWaitRefusesWhatCouldNeverPass(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		_, tracker, d := committed(t)
		at := watermark.Position{Topic: d.Topic}
		for cause, err := range map[string]error{
			"no dependency names topic":          waitFor(patience, tracker, at),
			`no dependency names topic "others"`: waitFor(patience, tracker, watermark.Position{Topic: "others"}, d),
			"a group is empty":                   waitFor(patience, tracker, at, d, watermark.Dependency{Topic: d.Topic}),
			"a topic is empty":                   waitFor(patience, tracker, at, d, watermark.Dependency{Group: "forgotten"}),
			"has space around it":                waitFor(patience, tracker, at, d, watermark.Dependency{Topic: d.Topic + " ", Group: "padded"}),
			"behind, needs 9223372036854775807":  waitFor(100*time.Millisecond, tracker, watermark.Position{Topic: d.Topic, Offset: math.MaxInt64}, d),
			"partition 0 and offset -1":          waitFor(patience, tracker, watermark.Position{Topic: d.Topic, Offset: -1}, d),
			"partition -1 and offset 0":          waitFor(patience, tracker, watermark.Position{Topic: d.Topic, Partition: -1}, d),
			"has no partition 7":                 waitFor(100*time.Millisecond, tracker, watermark.Position{Topic: d.Topic, Partition: 7}, d),
		} {
			require.ErrorIs(t, err, watermark.ErrHeld, cause)
			require.ErrorContains(t, err, cause)
		}
		barrier := watermark.Dependency{Topic: d.Topic, Origin: d.Topic, Group: d.Group}
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.ErrorContains(c, waitFor(100*time.Millisecond, tracker, watermark.Position{Topic: d.Topic, Partition: 7}, barrier), "has no partition 7")
		}, patience, time.Millisecond)
		require.NoError(t, waitFor(patience, tracker, at, d, watermark.Dependency{Topic: "others", Group: "idle"}))
	})
}

func TestCloseEndsEveryWait(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		_, tracker, d := committed(t)
		waiting := make(chan error, 1)
		go func() { waiting <- waitFor(patience, tracker, watermark.Position{Topic: d.Topic, Offset: 5}, d) }()
		require.Never(t, func() bool { return len(waiting) > 0 }, 100*time.Millisecond, 20*time.Millisecond)

		require.NoError(t, tracker.Close())
		for _, err := range []error{
			<-waiting,
			waitFor(patience, tracker, watermark.Position{Topic: d.Topic}, d),
			waitFor(patience, tracker, watermark.Position{Topic: d.Topic}, watermark.Dependency{Topic: d.Topic, Group: "new"}),
		} {
			require.ErrorIs(t, err, watermark.ErrHeld)
			require.ErrorIs(t, err, watermark.ErrClosed)
			require.NotErrorIs(t, err, context.DeadlineExceeded)
		}
		_, err := tracker.NewWatch(watermark.WatchConfig{Name: "late", Groups: []string{d.Group}}, nil)
		require.ErrorIs(t, err, watermark.ErrClosed)
	})
}

func TestTheWatermarkFalls(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster, tracker, d := committed(t)
		at := watermark.Position{Topic: d.Topic, Offset: 4}
		cluster.Commit(t, d.Group, d.Topic, 0, 2)

		var err error
		require.Eventually(t, func() bool {
			err = waitFor(10*time.Millisecond, tracker, at, d)
			return err != nil
		}, patience, 20*time.Millisecond)
		require.ErrorContains(t, err, "rewound, needs 5, committed 2: it had committed 5")
	})
}

func TestACursorTakesAFreshReadingForARedelivery(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster, tracker, d := committed(t)
		watch, err := tracker.NewWatch(watermark.WatchConfig{Name: "cursor", Dependencies: []watermark.Dependency{d}}, nil)
		require.NoError(t, err)
		cursor, err := watch.NewCursorFor(watermark.Waiter{}, d.Topic, 0)
		require.NoError(t, err)

		first, passed := cursor.ArriveAt(3, time.Time{})
		require.False(t, passed, "a first message")
		early, err := first.Wait(t.Context(), time.Time{})
		require.NoError(t, err)
		require.Nil(t, early)
		_, passed = cursor.ArriveAt(4, time.Time{})
		require.True(t, passed)

		cluster.Commit(t, d.Group, d.Topic, 0, 4)
		again, passed := cursor.ArriveAt(4, time.Time{})
		require.False(t, passed)
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err = again.Wait(ctx, time.Time{})
		require.ErrorIs(t, err, watermark.ErrHeld)
	})
}

func TestAWaivedDependencyThatIsPastAMessageDoesNotMarkIt(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		_, tracker, d := committed(t)
		watch, err := tracker.NewWatch(watermark.WatchConfig{Name: "waived", Groups: []string{d.Group}, Waived: []string{d.Group}}, nil)
		require.NoError(t, err)
		cursor, err := watch.NewCursorFor(watermark.Waiter{}, d.Topic, 0)
		require.NoError(t, err)

		for _, offset := range []int64{4, 4, 5} {
			delivery, _ := cursor.ArriveAt(offset, time.Time{})
			early, err := delivery.Wait(t.Context(), time.Time{})
			require.NoError(t, err)
			require.Equal(t, offset == 5, early != nil, "offset %d", offset)
		}
	})
}

func TestACursorThatIsFlowingStopsWithItsTracker(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		_, tracker, d := committed(t)
		watch, err := tracker.NewWatch(watermark.WatchConfig{Groups: []string{d.Group}}, nil)
		require.NoError(t, err)
		cursor, err := watch.NewCursorFor(watermark.Waiter{}, d.Topic, 0)
		require.NoError(t, err)
		first, _ := cursor.ArriveAt(0, time.Time{})
		_, err = first.Wait(t.Context(), time.Time{})
		require.NoError(t, err)
		_, passed := cursor.ArriveAt(1, time.Time{})
		require.True(t, passed)

		require.NoError(t, tracker.Close())
		_, passed = cursor.ArriveAt(2, time.Time{})
		require.False(t, passed, "the verdict on offset 1 reached up to the watermark, but the board has changed")
	})
}
