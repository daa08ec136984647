package faults_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// A tracker on the config of limitedClient has the client ID limitedTracker.
const (
	limitedClient  = "limited"
	limitedTracker = limitedClient + "-headgate"
)

func TestAQuotaOnFetchesDelaysNoRelease(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster, p := embedded(t, 1)
		faulty.OnReply(cluster, func(call faulty.Call, reply *kmsg.FetchResponse) error {
			if call.ClientID == limitedTracker {
				reply.Topics = nil
				reply.ThrottleMillis = 100_000
			}
			return nil
		})
		fetchesAreThrottled(p)
	})
}

// fetchesAreThrottled leaves a chain's last stage short of one record, which is far larger than the quota of limitedTracker.
func fetchesAreThrottled(p *pipeline) {
	t := p.t
	graph := watermark.Stage{Topic: p.kafka.Topic(t, 1), Group: p.kafka.Group(t, "graph")}
	large := &kgo.Record{Topic: graph.Topic, Value: make([]byte, 100_000)}
	_, _ = rand.Read(large.Value)
	require.NoError(t, rig.NewOperator(t, p.kafka.Brokers()).Client.ProduceSync(t.Context(), large).FirstErr())
	p.kafka.Commit(t, graph.Group, graph.Topic, 0, 0)
	p.kafka.Commit(t, p.dependency, p.topic, 0, 5)

	config := kafka.DefaultSaramaSubscriberConfig()
	config.ClientID = limitedClient
	tracker := rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), OverwriteSaramaConfig: config})
	chained := p.serve(rig.AsMiddleware, setup{tracker: tracker, then: []watermark.Stage{graph}})
	direct := p.beside(p.kafka.Group(t, "aggregates"))
	other := direct.serve(rig.AsMiddleware, setup{tracker: tracker})
	direct.advance(5)
	// The status can name the quota before the first message has arrived, and has had its fresh reading.
	p.holds(0, 0, watermark.StateBehind)
	rig.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, chained.standing(0).Detail, "quota") })

	failed := other.failedReadings()
	for offset := range int64(6) {
		direct.releasesBy(0, 5+offset, direct.commit(0, 6+offset).Add(rig.Promptly))
		assert.Contains(t, []watermark.State{watermark.StateBehind, watermark.StateStalled}, chained.standing(0).State)
		time.Sleep(500 * time.Millisecond)
	}
	assert.Equal(t, failed, other.failedReadings())

	// A commit needs no fetch, so the quota doesn't delay this release.
	p.done[0].Store(5)
	p.kafka.Commit(t, graph.Group, graph.Topic, 0, 1)
	p.releasesBy(0, 4, time.Now().Add(rig.Promptly))
	p.finish()
}
