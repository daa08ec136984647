package watermark_test

import (
	"context"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", "16")
	// sarama's metrics start one goroutine for the life of the process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

// patience bounds what must happen; a loaded machine may need it all.
const patience = 30 * time.Second

func newTracker(t testing.TB, cluster *headgatetest.Cluster) *watermark.Tracker {
	t.Helper()
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: cluster.Brokers()}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, tracker.Close()) })
	return tracker
}

func waitFor(limit time.Duration, tracker *watermark.Tracker, position watermark.Position, dependencies ...watermark.Dependency) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return tracker.Wait(ctx, position, dependencies...)
}
