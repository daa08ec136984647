package hook_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/internal/hook"
	"github.com/headgate/headgate/testing/support/rig"
)

// named notes its name as a claim passes through it.
type named struct {
	sarama.ConsumerGroupHandler

	name   string
	passed *[]string
}

func (h named) ConsumeClaim(sess sarama.ConsumerGroupSession, c sarama.ConsumerGroupClaim) error {
	*h.passed = append(*h.passed, h.name)
	return h.ConsumerGroupHandler.ConsumeClaim(sess, c)
}

// With OTELEnabled, the package's leak check shows that what is left in the claim is taken.
func TestALaterWrapperIsOutsideAnEarlierOne(t *testing.T) {
	k := rig.New(t)
	config := rig.SubscriberConfig(k.Brokers(), k.Group(t, "detector"))
	config.OTELEnabled = true //nolint:staticcheck // Deprecated, but it works.
	var passed []string
	for _, name := range []string{"inner", "outer"} {
		config.Tracer = hook.Around(config, func(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler { return named{h, name, &passed} })
	}
	subscriber, err := kafka.NewSubscriber(config, nil)
	require.NoError(t, err)
	messages, err := subscriber.Subscribe(t.Context(), k.TopicWith(t, 50))
	require.NoError(t, err)
	assert.NotEmpty(t, (<-messages).UUID)
	require.NoError(t, subscriber.Close())
	assert.Equal(t, []string{"outer", "inner"}, passed)
}

func TestOwnSaramaConfigIsACopyOrWatermillsDefault(t *testing.T) {
	assert.Equal(t, "watermill", hook.OwnSaramaConfig(kafka.SubscriberConfig{}).ClientID)
	users := sarama.NewConfig()
	users.ClientID = "aml"
	own := hook.OwnSaramaConfig(kafka.SubscriberConfig{OverwriteSaramaConfig: users})
	assert.Equal(t, "aml", own.ClientID)
	assert.NotSame(t, users, own)
}

func TestMain(m *testing.M) { rig.Main(m, 2) }
