package cluster

import (
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
)

func TestThePoolShrinksAfterABurst(t *testing.T) {
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1))
	require.NoError(t, err)
	defer kafka.Close()
	addr := kafka.ListenAddrs()[0]
	client, err := New([]string{addr}, nil, 30*time.Second)
	require.NoError(t, err)
	defer client.Close()
	borrow := func(meanwhile func()) *sarama.Broker {
		b, err := call(t.Context(), client.pool, addr, func(b *sarama.Broker) (*sarama.Broker, error) {
			meanwhile()
			return b, nil
		})
		assert.NoError(t, err)
		return b
	}

	burst := make([]*sarama.Broker, 5)
	var together, calls sync.WaitGroup
	together.Add(len(burst))
	for i := range burst {
		calls.Go(func() { burst[i] = borrow(func() { together.Done(); together.Wait() }) })
	}
	calls.Wait()
	open := func() (n int) {
		for _, b := range burst {
			if connected, _ := b.Connected(); connected {
				n++
			}
		}
		return n
	}

	first := borrow(func() {})
	require.True(t, first == borrow(func() {}), "calls in a row share one connection")
	require.Equal(t, len(burst), open(), "spare ones are kept for a while")

	for _, c := range client.pool.idle[addr] {
		c.idleSince = c.idleSince.Add(-spareFor)
	}
	require.True(t, first == borrow(func() {}))
	assert.Equal(t, 1, open())
}
