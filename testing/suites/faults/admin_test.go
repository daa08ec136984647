package faults_test

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

// admin does to a cluster what an operator might. It is also a kit, for a
// cluster that wants a login, which headgatetest can't give.
type admin struct {
	*kadm.Client

	client  *kgo.Client
	brokers []string
}

func newAdmin(t *testing.T, brokers []string, options ...kgo.Opt) admin {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(tick),
		kgo.MaxVersions(kversion.V3_9_0()), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return admin{kadm.NewClient(client), client, brokers}
}

// insist repeats a request until it succeeds, since Apache Kafka takes a moment to act on the one before.
func insist(t testing.TB, request func(context.Context) error) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, request(t.Context())) }, patience, tick)
}

func (a admin) Brokers() []string { return a.brokers }

func (a admin) Group(_ testing.TB, name string) string { return name + "-" + rand.Text() }

func (a admin) Topic(t testing.TB, partitions int) string {
	t.Helper()
	topic := "topic-" + rand.Text()
	a.create(t, topic, partitions)
	return topic
}

func (a admin) create(t testing.TB, topic string, partitions int) {
	t.Helper()
	_, err := a.CreateTopic(t.Context(), int32(partitions), -1, nil, topic)
	require.NoError(t, err)
}

func (a admin) delete(t testing.TB, topic string) {
	t.Helper()
	deleted, err := a.DeleteTopic(t.Context(), topic)
	require.NoError(t, errors.Join(err, deleted.Err))
}

func (a admin) Produce(t testing.TB, topic string, partition int32, n int) {
	t.Helper()
	for range n {
		require.NoError(t, a.client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: partition}).FirstErr())
	}
}

func (a admin) Commit(t testing.TB, group, topic string, partition int32, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, offset, -1)
	insist(t, func(ctx context.Context) error { return a.CommitAllOffsets(ctx, group, offsets) })
}

func (a admin) Committed(t testing.TB, group, topic string, partition int32) int64 {
	t.Helper()
	offsets, err := a.FetchOffsets(t.Context(), group)
	require.NoError(t, err)
	if committed, ok := offsets.Lookup(topic, partition); ok {
		return committed.At
	}
	return -1
}
