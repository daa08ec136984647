package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
)

func TestWhatIsNotUsedIsForgotten(t *testing.T) {
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "payments"))
	require.NoError(t, err)
	defer kafka.Close()
	client, err := New(kafka.ListenAddrs(), nil, 30*time.Second)
	require.NoError(t, err)
	defer client.Close()
	_, _, err = client.Describe(t.Context(), []string{"payments", "missing"})
	require.NoError(t, err)
	_, _, err = client.Commits(t.Context(), "graph", map[string][]int32{"payments": {0}})
	require.NoError(t, err)

	p := client.pool(kafka.ListenAddrs()[0])
	take := func() *lent {
		c, err := p.take(t.Context(), request{body: metadataRequest(nil)})
		require.NoError(t, err)
		return c
	}
	var burst []*lent
	for range maxConns {
		burst = append(burst, take())
	}
	for _, c := range burst {
		p.put(c, 0)
	}
	first := take()
	p.put(first, 0)
	second := take()
	p.put(second, 0)
	require.Same(t, first.conn, second.conn, "calls in a row share one connection")

	p.trim(time.Now().Add(-spareFor), true)
	assert.Len(t, p.idle, maxConns, "spare ones are kept for a while")
	assert.Len(t, client.leaders, 1)
	assert.Len(t, client.coordinators, 1)

	p.trim(time.Now().Add(time.Second), true)
	client.Forget([]string{"payments"}, []string{"graph"})
	assert.Len(t, p.idle, 1)
	assert.Empty(t, client.leaders)
	assert.Empty(t, client.coordinators)
	assert.Same(t, first.conn, take().conn)
	require.Eventually(t, func() bool { return burst[0].socket.SetDeadline(time.Time{}) != nil }, time.Minute, time.Millisecond, "a spare one is closed")
}
