package kafkaconn_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// These tests have what the client's calls show. testing/suites/faults has those that need a running gate.
func TestMain(m *testing.M) { rig.Main(m, 16) }

const (
	payments = "payments"
	timeout  = 20 * time.Second
)

var firstPartition = kafkaconn.Partitions{payments: {0}}

func startBroker(t testing.TB, options ...kfake.Opt) faulty.Single {
	return faulty.StartSingle(t, payments, options...)
}

func clientOf(t testing.TB, config kafkaconn.Config) *kafkaconn.Client {
	t.Helper()
	config.Name = "the tracker"
	config.Sarama = rig.Sarama(cmp.Or(config.Sarama, sarama.NewConfig()))
	config.Timeout = cmp.Or(config.Timeout, timeout)
	client, err := kafkaconn.New(config)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func newClient(t testing.TB, broker faulty.Single, config *sarama.Config) *kafkaconn.Client {
	return clientOf(t, kafkaconn.Config{Brokers: broker.ListenAddrs(), Sarama: config})
}

// connect returns a client that knows the leader of payments, which is broker 0.
func connect(t testing.TB, broker faulty.Single, config *sarama.Config) *kafkaconn.Client {
	t.Helper()
	client := newClient(t, broker, config)
	_, err := client.Metadata(t.Context(), payments)
	require.NoError(t, err)
	return client
}
