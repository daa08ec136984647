package kafka

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBrokersAsAConsoleGivesThem(t *testing.T) {
	brokers, err := parseBrokers("SASL_SSL://a.example:9096, b.example:9094\nkafka+ssl://c.example:1/,d.example,[::1],")
	require.NoError(t, err)
	assert.Equal(t, []string{"a.example:9096", "b.example:9094", "c.example:1", "d.example:9092", "[::1]:9092"}, brokers)
}
