package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/headgate/headgate/testing/internal/bubble"
)

// Operator does to a cluster what the test kit doesn't.
type Operator struct {
	Client *kgo.Client
	Admin  *kadm.Client

	brokers []string
	login   []kgo.Opt
}

// NewOperator connects to a cluster. Each of its clients gets the options.
func NewOperator(t testing.TB, brokers []string, login ...kgo.Opt) *Operator {
	t.Helper()
	if bubble.Inside() {
		login = append([]kgo.Opt{kgo.Dialer(bubble.Dialer{}.DialContext)}, login...)
	}
	o := &Operator{brokers: brokers, login: login}
	o.Client = o.NewClient(t)
	o.Admin = kadm.NewClient(o.Client)
	return o
}

// NewClient returns another client. Unless the options say otherwise, it writes
// each record to the partition that it names, at once and uncompressed.
func (o *Operator) NewClient(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(o.brokers...), kgo.MetadataMinAge(2 * Tick),
		kgo.MaxVersions(kversion.V3_9_0()), // Later versions commit by topic ID, which goes stale when a test recreates a topic.
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()),
	}, o.login, options)...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// CreateTopic creates a topic, with settings such as retention.ms.
func (o *Operator) CreateTopic(t testing.TB, topic string, partitions int, settings map[string]string) {
	t.Helper()
	configs := map[string]*string{}
	for name, value := range settings {
		configs[name] = &value
	}
	_, err := o.Admin.CreateTopic(t.Context(), int32(partitions), -1, configs, topic)
	require.NoError(t, err)
}

// DeleteTopic deletes a topic.
func (o *Operator) DeleteTopic(t testing.TB, topic string) {
	t.Helper()
	deleted, err := o.Admin.DeleteTopic(t.Context(), topic)
	require.NoError(t, errors.Join(err, deleted.Err))
}

// Write produces records whose timestamp or content matters.
func (o *Operator) Write(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	require.NoError(t, o.Client.ProduceSync(t.Context(), records...).FirstErr())
}

// DeleteBelow deletes a partition's records below an offset, as retention does.
func (o *Operator) DeleteBelow(t testing.TB, topic string, partition int32, offset int64) {
	t.Helper()
	deleted, err := o.Admin.DeleteRecords(t.Context(), kadm.OffsetsList{{Topic: topic, Partition: partition, At: offset}}.Offsets())
	require.NoError(t, errors.Join(err, deleted.Error()))
}

// End returns the offset of the next record of a partition.
func (o *Operator) End(t testing.TB, topic string, partition int32) (end int64) {
	t.Helper()
	Insist(t, func(ctx context.Context) error {
		ends, err := o.Admin.ListEndOffsets(ctx, topic)
		listed, ok := ends.Lookup(topic, partition)
		if err == nil && !ok {
			err = fmt.Errorf("there is no partition %s/%d", topic, partition)
		}
		end = listed.Offset
		return errors.Join(err, listed.Err)
	})
	return end
}

// AwaitEnd waits for a transaction's markers, which Kafka writes after it has answered the producer.
func (o *Operator) AwaitEnd(t testing.TB, topic string, partition int32, end int64) {
	t.Helper()
	Until(t, fmt.Sprintf("partition %d ends at %d", partition, end), func() bool { return o.End(t, topic, partition) == end })
}

// CommitEach sets a group's offsets in one request, from partition 0 up. It leaves out an offset of -1.
func (o *Operator) CommitEach(t testing.TB, group, topic string, offsets ...int64) {
	t.Helper()
	var commits kadm.Offsets
	for partition, offset := range offsets {
		if offset != -1 {
			commits.AddOffset(topic, int32(partition), offset, -1)
		}
	}
	Insist(t, func(ctx context.Context) error { return o.Admin.CommitAllOffsets(ctx, group, commits) })
}

// AwaitMembers waits until Kafka knows so many members of a group, whether or not their rebalance is over.
func (o *Operator) AwaitMembers(t testing.TB, group string, n int) {
	t.Helper()
	Eventually(t, func(c *assert.CollectT) {
		groups, err := o.Admin.DescribeGroups(t.Context(), group)
		require.NoError(c, err)
		assert.Len(c, groups[group].Members, n)
	})
}

// Transaction is open until End is called.
type Transaction struct {
	Client *kgo.Client

	t testing.TB
}

// Begin opens a transaction, on a producer of its own.
func (o *Operator) Begin(t testing.TB, options ...kgo.Opt) Transaction {
	t.Helper()
	client := o.NewClient(t, append(options, kgo.TransactionalID(rand.Text()), kgo.TransactionTimeout(5*time.Minute))...)
	require.NoError(t, client.BeginTransaction())
	return Transaction{client, t}
}

// Write adds n records with the given value.
func (x Transaction) Write(topic string, partition int32, n int, value []byte) Transaction {
	x.t.Helper()
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Partition: partition, Key: []byte(rand.Text()), Value: value}
	}
	require.NoError(x.t, x.Client.ProduceSync(x.t.Context(), records...).FirstErr())
	return x
}

// End commits or aborts. It may return before the markers are written.
func (x Transaction) End(how kgo.TransactionEndTry) {
	x.t.Helper()
	require.NoError(x.t, x.Client.EndTransaction(x.t.Context(), how))
}
