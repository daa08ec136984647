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
	_, err = client.Metadata(t.Context(), "payments", "missing")
	require.NoError(t, err)
	_, _, err = client.Commits(t.Context(), "graph", Partitions{"payments": {0}})
	require.NoError(t, err)
	assert.Len(t, client.routes.leaders, 1)
	assert.Len(t, client.routes.coordinators, 1)
	client.Forget([]string{"payments"}, []string{"graph"})
	assert.Empty(t, client.routes.leaders)
	assert.Empty(t, client.routes.coordinators)
}
