//go:build apache

package runbook_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/headgateprom"
)

// detector is an instance of the service that the runbook's outage is about. The manual quotes it.
type detector struct {
	url   string
	graph *graphAPI
	stop  func()

	mu      sync.Mutex
	handled handled
}

type handled struct{ fresh, early, again int }

// graphAPI starts out down.
type graphAPI struct{ up atomic.Bool }

func (g *graphAPI) Links(context.Context, *message.Message) ([]string, error) {
	if !g.up.Load() {
		return nil, errors.New("connection refused")
	}
	return []string{"account-7"}, nil
}

func startDetector(t *testing.T, brokers []string) *detector {
	d, logger := &detector{graph: &graphAPI{}}, watermill.NopLogger{}
	graph, score, scoreWithoutGraph, router := d.graph, d.score, d.scoreWithoutGraph, message.NewDefaultRouter(logger)
	detect := func(msg *message.Message) error {
		ctx := msg.Context()
		if early, _ := headgate.EarlyFromCtx(ctx); early.Lacks("graph") {
			return scoreWithoutGraph(msg) // It went ahead of graph, as under a waiver.
		}
		links, err := graph.Links(ctx, msg)
		if err != nil {
			return headgate.Unavailable(ctx, "graph", err)
		}
		return score(msg, links)
	}

	subscriberConfig := kafka.SubscriberConfig{Brokers: brokers, ConsumerGroup: "aml", Unmarshaler: kafka.DefaultMarshaler{}}
	gate, err := headgate.Attach(&subscriberConfig, headgate.Config{
		Name:        "aml",
		Groups:      []string{"graph", "aggregates"},
		WaiverTopic: "waivers",
		Recheck:     &headgate.Recheck{Topic: "payments.recheck"},
	}, logger)
	require.NoError(t, err)
	subscriber, err := kafka.NewSubscriber(subscriberConfig, logger)
	require.NoError(t, err)
	router.AddMiddleware(gate.Middleware)
	router.AddConsumerHandler("detect", "payments", subscriber, detect)
	router.AddConsumerHandler("detect again", "payments.recheck", subscriber, detect)

	ended := make(chan error, 1)
	go func() { ended <- router.Run(context.Background()) }()
	d.stop = sync.OnceFunc(func() {
		assert.NoError(t, router.Close())
		assert.NoError(t, <-ended)
		assert.NoError(t, subscriber.Close())
		assert.NoError(t, gate.Close())
	})
	t.Cleanup(d.stop)

	registry, mux := prometheus.NewPedanticRegistry(), http.NewServeMux()
	registry.MustRegister(headgateprom.NewCollector(gate))
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/headgate", headgate.StatusHandler(gate))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	d.url = server.URL
	return d
}

func (d *detector) scoreWithoutGraph(*message.Message) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.handled.early++
	return nil
}

func (d *detector) score(msg *message.Message, _ []string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, again := headgate.RecheckFromCtx(msg.Context()); again {
		d.handled.again++
	} else {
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
