package cluster_test

import (
	"errors"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/internal/cluster"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// These tests have what one call shows. testing/suites/faults has those that need a running gate.
func TestMain(m *testing.M) { rig.Main(m, 16) }

const (
	payments = "payments"
	timeout  = 20 * time.Second
)

func startBroker(t testing.TB, options ...kfake.Opt) faulty.Single {
	return faulty.StartSingle(t, payments, options...)
}

// serve returns the last answer to a request, which is of type A.
func serve[A reading.Answer](t testing.TB, client *cluster.Client, request reading.Request) A {
	var last reading.Answer
	client.Serve(t.Context(), request, func(answer reading.Answer) { last = answer })
	return last.(A)
}

func newClient(t testing.TB, broker faulty.Single, config *sarama.Config) *cluster.Client {
	return clientOn(t, broker.ListenAddrs(), config)
}

func clientOn(t testing.TB, brokers []string, config *sarama.Config) *cluster.Client {
	t.Helper()
	client, err := cluster.New(brokers, config, timeout)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// connect returns a client that knows the leader of payments, which is broker 0.
func connect(t testing.TB, broker faulty.Single, config *sarama.Config) *cluster.Client {
	t.Helper()
	client := newClient(t, broker, config)
	_, _, err := client.Metadata(t.Context(), []string{payments})
	require.NoError(t, err)
	return client
}

func stateOf(err error) reading.Condition {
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
