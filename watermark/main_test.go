package watermark_test

import (
	"context"
	"testing"
	"time"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestMain(m *testing.M) { rig.Main(m, 16) }

const patience = rig.Patience

func newTracker(t testing.TB, cluster *headgatetest.Cluster) *watermark.Tracker {
	t.Helper()
	return rig.Tracker(t, watermark.Config{Brokers: cluster.Brokers()}, nil)
}

func waitFor(limit time.Duration, tracker *watermark.Tracker, position watermark.Position, dependencies ...watermark.Dependency) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return tracker.Wait(ctx, position, dependencies...)
}
