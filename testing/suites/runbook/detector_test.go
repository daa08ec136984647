//go:build apache

package runbook_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/headgateprom"
	"github.com/headgate/headgate/watermark"
)

// detector is an instance of the service that the runbook's outage is about.
type detector struct {
	url string

	mu      sync.Mutex
	handled handled
}

type handled struct{ fresh, early, again int }

func startDetector(t *testing.T, brokers []string) *detector {
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: brokers, WaiverTopic: "waivers"}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, tracker.Close()) })
	producing := kafka.DefaultSaramaSyncPublisherConfig()
	producing.Producer.RequiredAcks = sarama.WaitForAll
	publisher, err := kafka.NewPublisher(kafka.PublisherConfig{Brokers: brokers, Marshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: producing}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, publisher.Close()) })
	gate, err := headgate.New(headgate.Config{
		Tracker: tracker, Name: "aml", Groups: []string{"graph"}, Recheck: &headgate.Recheck{Publisher: publisher, Topic: "payments.recheck"},
	}, nil)
	require.NoError(t, err)

	d, router := &detector{}, message.NewDefaultRouter(nil)
	for group, topic := range map[string]string{"aml": "payments", "aml-recheck": "payments.recheck"} {
		subscriber, err := gate.NewSubscriber(kafka.SubscriberConfig{Brokers: brokers, ConsumerGroup: group, Unmarshaler: kafka.DefaultMarshaler{}}, nil)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, subscriber.Close()) })
		router.AddConsumerHandler(group, topic, subscriber, d.handle)
	}
	ended := make(chan error, 1)
	go func() { ended <- router.Run(context.Background()) }()
	t.Cleanup(func() {
		assert.NoError(t, router.Close())
		assert.NoError(t, <-ended)
	})

	registry, mux := prometheus.NewPedanticRegistry(), http.NewServeMux()
	registry.MustRegister(headgateprom.NewCollector(gate))
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/headgate", headgate.StatusHandler(gate))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	d.url = server.URL
	return d
}

func (d *detector) handle(msg *message.Message) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, early := headgate.EarlyFromCtx(msg.Context())
	switch _, again := headgate.RecheckFromCtx(msg.Context()); {
	case early:
		d.handled.early++
	case again:
		d.handled.again++
	default:
		d.handled.fresh++
	}
	return nil
}

func (d *detector) count() handled {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.handled
}

func (d *detector) await(t *testing.T, want handled) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, want, d.count()) }, patience, tick)
}

// awaitShown waits until a browser would find a pattern at the path.
func (d *detector) awaitShown(t *testing.T, path, pattern string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, d.url+path, nil)
		require.NoError(c, err)
		request.Header.Set("Accept", "text/html")
		response, err := http.DefaultClient.Do(request)
		require.NoError(c, err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		assert.Regexp(c, pattern, string(body))
	}, patience, tick)
}
