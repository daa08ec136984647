//go:build apache

package faults_test

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// fetchesAreThrottled leaves a chain's last stage short of one record, which is far larger than the tracker's quota.
func fetchesAreThrottled(p *pipeline) {
	t, admin := p.t, rig.NewOperator(p.t, p.kafka.Brokers())
	config := kafka.DefaultSaramaSubscriberConfig()
	config.ClientID = "limited"
	rig.Insist(t, func(ctx context.Context) error {
		altered, err := admin.Admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("limited-headgate")}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 1000}},
		}})
		for _, a := range altered {
			err = errors.Join(err, a.Err)
		}
		return err
	})
	graph := watermark.Stage{Topic: p.kafka.Topic(t, 1), Group: p.kafka.Group(t, "graph")}
	large := &kgo.Record{Topic: graph.Topic, Value: make([]byte, 100_000)}
	_, _ = rand.Read(large.Value)
	require.NoError(t, admin.Client.ProduceSync(t.Context(), large).FirstErr())
	p.kafka.Commit(t, graph.Group, graph.Topic, 0, 0)
	p.kafka.Commit(t, p.dependency, p.topic, 0, 5)

	tracker := rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), OverwriteSaramaConfig: config})
	chained := p.serve(rig.AsMiddleware, setup{tracker: tracker, then: []watermark.Stage{graph}})
	direct := p.beside(p.kafka.Group(t, "aggregates"))
	other := direct.serve(rig.AsMiddleware, setup{tracker: tracker})
	direct.advance(5)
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
