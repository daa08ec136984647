// Package bubble lets sarama, franz-go and an embedded cluster run inside a
// testing/synctest bubble, where time is fake.
//
// The clock of a bubble moves only while all of its goroutines wait on channels
// or timers. One that waits on a socket or a mutex stops it. So the cluster is on a
// network in memory, and sarama's consumer is kept from waiting with a mutex held.
package bubble

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rcrowley/go-metrics"
)

// longestTimer is more than any sleep that sarama or kfake leaves running when it is closed.
const longestTimer = 10 * time.Minute

// Test runs a test in a new bubble.
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if raceDetector {
		threads.enter()
		defer threads.leave()
	}
	// The first of sarama's meters starts a goroutine that never ends, so it must be made outside.
	metrics.NewMeter().Stop()
	synctest.Test(t, func(t *testing.T) {
		// The clock stops after the last cleanup, and a goroutine that still sleeps would count as a leak.
		t.Cleanup(func() { time.Sleep(longestTimer) })
		test(t)
	})
}

// Inside reports whether the caller is in a bubble, whose clock starts in the year 2000.
func Inside() bool {
	return time.Now().Year() < 2020
}
