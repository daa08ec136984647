package rig

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/faulty"
)

// Kafka is the test kit's cluster, with an operator.
type Kafka struct {
	*headgatetest.Cluster
	*Operator

	// Faulty is nil unless the cluster came from NewFaulty.
	Faulty *faulty.Cluster
}

// New returns the cluster in HEADGATE_TEST_BROKERS, or else an embedded one.
func New(t testing.TB) *Kafka {
	t.Helper()
	kit := headgatetest.New(t)
	return &Kafka{Cluster: kit, Operator: NewOperator(t, kit.Brokers())}
}

// NewFaulty returns a cluster whose network belongs to the test. Like
// faulty.Start, it skips the test if HEADGATE_TEST_BROKERS is set.
func NewFaulty(t testing.TB, options ...kfake.Opt) *Kafka {
	t.Helper()
	cluster := faulty.Start(t, nil, options...)
	k := Connect(t, cluster.ListenAddrs()...)
	k.Faulty = cluster
	return k
}

// Connect uses a running cluster, in plain text.
func Connect(t testing.TB, brokers ...string) *Kafka {
	t.Helper()
	kit, err := headgatetest.Connect(brokers...)
	require.NoError(t, err)
	t.Cleanup(kit.Close)
	return &Kafka{Cluster: kit, Operator: NewOperator(t, brokers)}
}

// TopicWith creates a topic with a partition for each count of records.
func (k *Kafka) TopicWith(t testing.TB, records ...int) string {
	t.Helper()
	topic := k.Topic(t, len(records))
	k.ProduceEach(t, topic, records...)
	return topic
}

// ProduceEach adds so many records to each partition, from partition 0 up.
func (k *Kafka) ProduceEach(t testing.TB, topic string, records ...int) {
	t.Helper()
	for partition, n := range records {
		if n > 0 { // Each call opens a client, and a topic may have thousands of empty partitions.
			k.Produce(t, topic, int32(partition), n)
		}
	}
}

// AwaitCommit waits until a group has committed the offset, and fails if it has gone further.
func (k *Kafka) AwaitCommit(t testing.TB, group, topic string, partition int32, offset int64) {
	t.Helper()
	Until(t, group+" has committed", func() bool { return k.Committed(t, group, topic, partition) >= offset })
	require.Equal(t, offset, k.Committed(t, group, topic, partition))
}
