// Package rig is what Headgate's own tests share: a cluster and its operator,
// waits, a log, and a router in either form of the gate.
//
//	k := rig.New(t)
//	topic, graph := k.TopicWith(t, 20, 20), k.Group(t, "graph")
//	k.CommitEach(t, graph, topic, 5, 0)
//	tracker := rig.Tracker(t, watermark.Config{Brokers: k.Brokers()}, nil)
//
// Whatever it starts ends with the test, and whatever goes wrong fails the test.
// It imports watermark, and nothing of middleware.
package rig

import (
	"cmp"
	"flag"
	"strconv"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/headgate/headgate/testing/internal/bubble"
	"github.com/headgate/headgate/watermark"
)

// Main runs a package's tests, so many at once, and fails if they leak a goroutine.
// Tests on a broker mostly wait, so more can run at once than there are cores.
func Main(m *testing.M, parallel int, options ...goleak.Option) {
	_ = flag.Set("test.parallel", strconv.Itoa(parallel))
	// sarama's metrics start one goroutine for the life of the process.
	goleak.VerifyTestMain(m, append(options, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))...)
}

// Tracker returns a new tracker. The logger may be nil.
func Tracker(t testing.TB, config watermark.Config, logger watermill.LoggerAdapter) *watermark.Tracker {
	t.Helper()
	if bubble.Inside() {
		config.OverwriteSaramaConfig = Sarama(cmp.Or(config.OverwriteSaramaConfig, sarama.NewConfig()))
	}
	tracker, err := watermark.NewTracker(config, logger)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, tracker.Close()) })
	return tracker
}
