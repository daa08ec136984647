package derived_test

import (
	"context"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// This test needs ACLs, so it always has an embedded cluster of its own.
func TestOnlyAChainNeedsRead(t *testing.T) {
	t.Parallel()
	const password = "secret"
	cluster, err := kfake.NewCluster(kfake.SeedTopics(1, "payments", "edges"), kfake.EnableSASL(), kfake.EnableACLs(),
		kfake.Superuser("PLAIN", "operator", password), kfake.User("PLAIN", "tracker", password))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	operator, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.TransactionalID("extractor"),
		kgo.SASL(plain.Auth{User: "operator", Pass: password}.AsMechanism()))
	require.NoError(t, err)
	t.Cleanup(operator.Close)
	admin := kadm.NewClient(operator)
	grant := func(right kadm.ACLOperation, on *kadm.ACLBuilder) {
		_, err := admin.CreateACLs(t.Context(), on.Allow("User:tracker").AllowHosts("*").Operations(right).ResourcePatternType(kadm.ACLPatternLiteral))
		require.NoError(t, err)
	}
	grant(kadm.OpDescribe, kadm.NewACLs().Topics("payments", "edges").Groups("extractor", "graph"))

	require.NoError(t, operator.BeginTransaction())
	require.NoError(t, operator.ProduceSync(t.Context(), &kgo.Record{Topic: "payments"}, &kgo.Record{Topic: "edges"}).FirstErr())
	require.NoError(t, operator.EndTransaction(t.Context(), kgo.TryCommit))
	for group, topic := range map[string]string{"extractor": "payments", "graph": "edges"} {
		require.NoError(t, admin.CommitAllOffsets(t.Context(), group, kadm.OffsetsList{{Topic: topic, At: 1}}.Offsets()))
	}

	config := sarama.NewConfig()
	config.Net.SASL.Enable, config.Net.SASL.User, config.Net.SASL.Password = true, "tracker", password
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: cluster.ListenAddrs(), OverwriteSaramaConfig: config}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, tracker.Close()) })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()

	last := watermark.Stage{Topic: "edges", Group: "graph"}
	d := newDetector(t, headgate.Config{
		Tracker:      tracker,
		Dependencies: []watermark.Dependency{{Topic: "payments", Group: "extractor", Then: []watermark.Stage{last}}},
		Position:     func(*message.Message) (watermark.Position, bool) { return watermark.Position{Topic: "payments"}, true },
	})
	msg := message.NewMessageWithContext(ctx, "payment", nil)
	go func() {
		_, _ = d.gate.Middleware(func(msg *message.Message) ([]*message.Message, error) { return nil, d.handle(msg) })(msg)
	}()
	blocker := d.explains(hold{0, watermark.StateNotAuthorized, last, 0})
	assert.Contains(t, blocker.Detail, `needs Read on topic "edges"`)

	// The same tracker, groups and topics.
	assert.NoError(t, tracker.Wait(ctx, watermark.Position{Topic: "payments"}, watermark.Dependency{Topic: "payments", Group: "extractor"}))
	assert.NoError(t, tracker.Wait(ctx, watermark.Position{Topic: "edges"}, watermark.Dependency{Topic: "edges", Group: "graph"}))

	grant(kadm.OpRead, kadm.NewACLs().Topics("edges"))
	d.released(1)
}
