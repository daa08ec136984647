package main

import (
	"context"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
)

// system is the example's topics and gates, with no service running.
type system struct {
	*cluster

	kafka     *rig.Kafka
	gates     gates
	publisher *kafka.Publisher
}

func newSystem(t *testing.T) system {
	t.Helper()
	r := system{kafka: rig.New(t)}
	var err error
	r.cluster, err = openCluster(r.kafka.Brokers(), newNames(uniqueSuffix()), watermill.NopLogger{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.close()) })
	r.publisher, err = r.newPublisher()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.publisher.Close()) })
	r.gates, err = newGates(r.cluster)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.gates.tracker.Close()) })
	return r
}

// background runs a service until stop is called, or the test ends.
func background(t *testing.T, service func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		assert.NoError(t, service(ctx))
	}()
	stop = func() { cancel(); <-ended }
	t.Cleanup(stop)
	return stop
}

func (r system) ends(t *testing.T, topic string) kafka.PartitionOffset {
	t.Helper()
	ends, err := r.cluster.ends(topic)
	require.NoError(t, err)
	return ends
}

func (r system) count(t *testing.T, topic string) int64 {
	t.Helper()
	records, err := r.cluster.count(topic)
	require.NoError(t, err)
	return records
}
