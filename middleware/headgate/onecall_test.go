package headgate_test

import (
	"testing"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

// The package's leak check shows that the tracker is closed with the subscriber.
func TestOneCallHoldsAndWaivesWithATrackerOfItsOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t, 10)
	r.commit(r.graph, 4)
	subscriber, err := headgate.NewSubscriber(r.subscriberConfig(r.detector), headgate.Config{Groups: []string{r.graph}}, nil)
	require.NoError(t, err)
	j, router := newJournal(), r.router(asSubscriber, nil)
	router.AddConsumerHandler("detect", r.topic, subscriber, j.handle)
	stop := r.run(router)

	r.untilHeld(subscriber.Gate(), j, 0, 4)
	require.NoError(t, subscriber.Gate().Waive(r.graph))
	r.untilHandled(j, 0, offsetRange(0, 10))
	stop()
	assert.NoError(t, subscriber.Close(), "a second Close does nothing")
}

func TestOneCallLeavesAGivenTrackerOpen(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	r.commit(r.graph, 1)
	subscriber, err := headgate.NewSubscriber(r.subscriberConfig(r.detector), headgate.Config{Tracker: r.tracker, Groups: []string{r.graph}}, nil)
	require.NoError(t, err)
	require.NoError(t, subscriber.Close())
	assert.NoError(t, r.tracker.Wait(t.Context(), watermark.Position{Topic: r.topic}, watermark.Dependency{Topic: r.topic, Group: r.graph}))
}

func TestOneCallNamesEachMistake(t *testing.T) {
	t.Parallel()
	r := newRig(t, 0)
	for want, spoil := range map[string]func(*kafka.SubscriberConfig, *headgate.Config){
		"missing brokers":     func(s *kafka.SubscriberConfig, _ *headgate.Config) { s.Brokers = nil },
		"missing unmarshaler": func(s *kafka.SubscriberConfig, _ *headgate.Config) { s.Unmarshaler = nil },
		"host:port":           func(s *kafka.SubscriberConfig, _ *headgate.Config) { s.Brokers = []string{"no port"} },
		"no dependency":       func(_ *kafka.SubscriberConfig, c *headgate.Config) { c.Groups = nil },
		"in Ungated":          func(_ *kafka.SubscriberConfig, c *headgate.Config) { c.Ungated = []string{""} },
		"wait for itself":     func(s *kafka.SubscriberConfig, _ *headgate.Config) { s.ConsumerGroup = r.graph },
	} {
		subscriber, config := r.subscriberConfig(r.detector), headgate.Config{Groups: []string{r.graph}}
		spoil(&subscriber, &config)
		_, err := headgate.NewSubscriber(subscriber, config, nil)
		assert.ErrorContains(t, err, want)
	}
}
