package headgatetest

import (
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
//
// Two things of sarama's need real time. It holds a mutex while it waits for another
// member of its group, which can stop the clock. And its one zstd decoder crashes
// the process if it is made in a bubble and then used outside that bubble.
func Bubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	bubble.Test(t, test)
}

// Configure lets a tracker, subscriber or publisher with this config reach the cluster
// from inside a [Bubble], and returns the config. Call it after your own settings.
//
// It sets the dialer, and has a consumer fetch every 100 ms in place of a long
// poll, which would stop the clock. Outside a bubble it changes nothing.
func (c *Cluster) Configure(config *sarama.Config) *sarama.Config {
	return bubble.Configure(config)
}
