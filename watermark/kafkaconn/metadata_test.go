package kafkaconn_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// awaitBrokers asks for metadata until the client lists that many brokers.
func awaitBrokers(t *testing.T, client *kafkaconn.Client, count int) {
	t.Helper()
	rig.Eventually(t, func(c *assert.CollectT) {
		_, err := client.Metadata(t.Context())
		assert.NoError(c, err)
		assert.Equal(c, count, client.BrokerCount())
	})
}

func TestABrokerThatHasLeftIsNotBackOnItsOwnWord(t *testing.T) {
	t.Parallel()
	for name, recovery := range map[string]func(t *testing.T, k *rig.Kafka, client *kafkaconn.Client, unfence func()){
		"until another lists it": func(t *testing.T, k *rig.Kafka, client *kafkaconn.Client, unfence func()) {
			unfence()
			k.Faulty.Brokers[1].Revive()
			awaitBrokers(t, client, 3)
		},
		"until it knows that the others have left": func(t *testing.T, k *rig.Kafka, client *kafkaconn.Client, _ func()) {
			k.Faulty.Brokers[1].Fence()
			k.Faulty.Brokers[2].Fence()
			awaitBrokers(t, client, 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := rig.NewFaulty(t)
			client := clientOf(t, kafkaconn.Config{Brokers: k.Brokers()})
			awaitBrokers(t, client, 3)
			unfence := k.Faulty.Brokers[0].Fence()
			awaitBrokers(t, client, 2)

			k.Faulty.Brokers[1].Kill()
			k.Faulty.Brokers[2].Kill()
			_, err := client.Metadata(t.Context())
			require.ErrorContains(t, err, "it lists broker 0, which has left the cluster")
			assert.Equal(t, 2, client.BrokerCount())

			recovery(t, k, client, unfence)
		})
	}
}
