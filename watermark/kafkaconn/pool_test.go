package kafkaconn

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/faulty"
)

func TestWhatIsNotUsedIsForgotten(t *testing.T) {
	kafka := faulty.StartSingle(t, "payments")
	addr := kafka.ListenAddrs()[0]
	client, err := New(Config{Brokers: []string{addr}, Sarama: sarama.NewConfig(), Timeout: 30 * time.Second})
	require.NoError(t, err)
	defer client.Close()
	_, err = client.Describe(t.Context(), "payments", "missing")
	require.NoError(t, err)
	_, _, err = client.Commits(t.Context(), "graph", Partitions{"payments": {0}})
	require.NoError(t, err)
	assert.Len(t, client.routes.leaders, 1)
	assert.Len(t, client.routes.coordinators, 1)
	client.Forget([]string{"payments"}, []string{"graph"})
	assert.Empty(t, client.routes.leaders)
	assert.Empty(t, client.routes.coordinators)

	var p pool
	var burst []*conn
	for range maxConns {
		c, err := client.dialer.open(client.lifetime, addr, time.Minute)
		require.NoError(t, err)
		p.attempt(time.Now())
		p.opened(c, nil, p.attemptAt, time.Now())
		burst = append(burst, c)
	}
	first := p.take(ordinary, time.Now())
	p.put(first, ordinary, time.Now())
	second := p.take(ordinary, time.Now())
	p.put(second, ordinary, time.Now())
	require.Same(t, first, second, "calls in a row share one connection")

	p.trim(time.Now().Add(-spareFor), true)
	assert.Len(t, p.idle, maxConns, "spare ones are kept for a while")
	p.trim(time.Now().Add(time.Second), true)
	assert.Len(t, p.idle, 1)
	assert.Same(t, first, p.take(ordinary, time.Now()))
	assert.Error(t, burst[0].socket.SetDeadline(time.Time{}), "a spare one is closed")
}
