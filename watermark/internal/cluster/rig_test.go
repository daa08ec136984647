package cluster_test

import (
	"errors"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/headgate/headgate/watermark/internal/cluster"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// These tests have what one call shows. testing/suites/faults has those that need a running gate.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

const (
	payments = "payments"
	timeout  = 20 * time.Second
)

func startBroker(t testing.TB, options ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	broker, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(1, payments))...)
	require.NoError(t, err)
	t.Cleanup(broker.Close)
	return broker
}

func newClient(t testing.TB, broker *kfake.Cluster, config *sarama.Config) *cluster.Client {
	t.Helper()
	client, err := cluster.New(broker.ListenAddrs(), config, timeout)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// connect returns a client that knows the leader of payments, which is broker 0.
func connect(t testing.TB, broker *kfake.Cluster, config *sarama.Config) *cluster.Client {
	t.Helper()
	client := newClient(t, broker, config)
	_, _, err := client.Describe(t.Context(), []string{payments})
	require.NoError(t, err)
	return client
}

func newOperator(t testing.TB, broker *kfake.Cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(broker.ListenAddrs()...))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// answer has f reply to each request of type R. If f returns nil, the broker does.
func answer[R kmsg.Request](broker *kfake.Cluster, f func(R) kmsg.Response) {
	var kind R
	broker.ControlKey(kind.Key(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		response := f(request.(R))
		if response != nil {
			response.SetVersion(request.GetVersion())
		}
		return response, nil, response != nil
	})
}

func stateOf(err error) reading.State {
	if fault, ok := errors.AsType[*reading.Fault](err); ok {
		return fault.State
	}
	return reading.Unreachable
}

func probeFirst(t *testing.T, client *cluster.Client) reading.Probe {
	probes := []reading.Probe{{}}
	client.Probe(t.Context(), payments, probes)
	return probes[0]
}
