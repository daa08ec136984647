package watermark_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

func TestWaitFollowsTheLeastCommit(t *testing.T) {
	t.Parallel()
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
}

func TestWaitThroughDerivedTopics(t *testing.T) {
	t.Parallel()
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
}
