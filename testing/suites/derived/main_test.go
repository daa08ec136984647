// Package derived_test tests dependencies with Then and Origin, on the embedded
// broker or on the cluster in HEADGATE_TEST_BROKERS.
package derived_test

import (
	"flag"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", "16")
	// sarama's metrics start one goroutine for the life of the process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

const (
	// patience bounds what must happen; a loaded machine may need it all.
	patience = 90 * time.Second
	tick     = 25 * time.Millisecond
)
