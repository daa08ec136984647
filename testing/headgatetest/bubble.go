package headgatetest

import (
	"runtime"
	"testing"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/testing/internal/bubble"
)

// Bubble runs a test on fake time, in a [testing/synctest] bubble. A hold of
// minutes then takes a moment, and a busy machine changes no duration.
//
// In the bubble, [New] returns an embedded cluster on a network in memory, whatever
// the environment says. Every sarama config must go through [Cluster.Configure].
// The test must close all that it starts, and can't call t.Run or t.Parallel.
// With -race, GOMAXPROCS is 1 while a bubble runs, since Go's race detector can otherwise crash on its timers.
//
// sarama sets three limits:
//   - Its publishers share channels, so a test that publishes with one in a bubble must not
//     run in parallel with another that publishes. [Cluster.Publish] and a gate's copies are exempt.
//   - Its one zstd decoder crashes the process if it is made in a bubble and then used elsewhere.
//   - It can stop the clock, by waiting for a mutex in a rebalance. Test those on real time.
//
// Stop a router by its context. Its Close waits for the handlers while it holds a mutex, which can stop the clock too.
func Bubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	emptyPools()
	defer emptyPools()
	bubble.Test(t, test)
}

// emptyPools drops the channels that sarama's SyncProducer keeps in a sync.Pool, which takes two collections.
// A bubble's channel is fatal to its next user outside, and one from outside would stop the bubble's clock.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}

// Configure lets a tracker, subscriber or publisher with this config reach the cluster
// from inside a [Bubble], and returns the config. Call it after your own settings.
//
// It sets the dialer, and has a consumer fetch every 100 ms in place of a long
// poll, which would stop the clock. Outside a bubble it changes nothing.
func (c *Cluster) Configure(config *sarama.Config) *sarama.Config {
	return bubble.Configure(config)
}
