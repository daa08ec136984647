package derived_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/headgatetest"
)

// broker adds transactions and retention to the kit's cluster.
type broker struct {
	*headgatetest.Cluster

	t     *testing.T
	admin *kadm.Client
}

func newBroker(t *testing.T) broker {
	b := broker{Cluster: headgatetest.New(t), t: t}
	b.admin = kadm.NewClient(b.client())
	return b
}

func (b broker) client(options ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(b.Brokers()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(tick))...)
	require.NoError(b.t, err)
	b.t.Cleanup(client.Close)
	return client
}

// transaction is open until end is called.
type transaction struct {
	broker

	client *kgo.Client
}

func (b broker) begin(options ...kgo.Opt) transaction {
	b.t.Helper()
	client := b.client(append(options, kgo.TransactionalID(rand.Text()), kgo.TransactionTimeout(5*time.Minute))...)
	require.NoError(b.t, client.BeginTransaction())
	return transaction{b, client}
}

// write adds n records with the given value.
func (x transaction) write(topic string, partition int32, n int, value []byte) transaction {
	x.t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Key: []byte(rand.Text()), Value: value}
	}
	require.NoError(x.t, x.client.ProduceSync(x.t.Context(), records...).FirstErr())
	return x
}

// end may return before the markers are written.
func (x transaction) end(how kgo.TransactionEndTry) {
	x.t.Helper()
	require.NoError(x.t, x.client.EndTransaction(x.t.Context(), how))
}

// awaitEnd waits for markers, which Kafka writes after it has answered the producer.
func (b broker) awaitEnd(topic string, partition int32, end int64) {
	b.t.Helper()
	require.Eventually(b.t, func() bool {
		ends, err := b.admin.ListEndOffsets(b.t.Context(), topic)
		return err == nil && ends[topic][partition].Offset == end
	}, patience, tick, "partition %d never ended at %d", partition, end)
}

// deleteBelow does what retention does.
func (b broker) deleteBelow(topic string, partition int32, offset int64) {
	b.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, offset, -1)
	responses, err := b.admin.DeleteRecords(b.t.Context(), offsets)
	require.NoError(b.t, err)
	require.NoError(b.t, responses.Error())
}
