package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/watermark"
)

const paymentInterval = 10 * time.Millisecond

// services are the payments' source and the detectors' dependencies, which the story and the drill share.
type services struct {
	cluster   *cluster
	publisher message.Publisher
	stream    stream
	published atomic.Int64

	extractor  *extractor
	graph      *graph
	aggregates *aggregates

	graphAPI, aggregatesAPI *httptest.Server
	client                  *http.Client
	detectors               detectors
}

// newServices starts their APIs, which answer until close.
func newServices(o options, c *cluster, publisher message.Publisher) *services {
	s := &services{
		cluster: c, publisher: publisher,
		stream:     newStream(o.seed, int(o.duration/paymentInterval)),
		extractor:  &extractor{publisher: publisher, edges: c.edges},
		graph:      newGraph(o.commitFirst),
		aggregates: newAggregates(),
	}
	s.graphAPI, s.aggregatesAPI = httptest.NewServer(s.graph.api()), httptest.NewServer(s.aggregates.api())
	s.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4 * partitions}}
	s.detectors = detectors{api[relations]{s.client, s.graphAPI.URL}, api[activity]{s.client, s.aggregatesAPI.URL}, c.names}
	return s
}

func (s *services) close() {
	s.client.CloseIdleConnections()
	s.aggregatesAPI.Close()
	s.graphAPI.Close()
}

func (s *services) paymentsAPI(tracker *watermark.Tracker) *paymentsAPI {
	return &paymentsAPI{names: s.cluster.names, publisher: s.publisher, tracker: tracker, graphAPI: s.detectors.graph, timeout: readBackTimeout}
}

// start runs the three until ctx ends. The graph can be stopped sooner.
func (s *services) start(ctx context.Context, all *errgroup.Group) (stopGraph func()) {
	c := s.cluster
	all.Go(func() error {
		return c.runDependency(ctx, c.subscriberConfig(c.extractor), c.payments, decoding(s.extractor.handle))
	})
	all.Go(func() error {
		return c.runDependency(ctx, c.subscriberConfig(c.aggregates), c.payments, decoding(s.aggregates.handle))
	})
	return s.startGraph(ctx, all)
}

// startGraph returns a function that stops the graph, and waits until it can commit no more.
func (s *services) startGraph(ctx context.Context, all *errgroup.Group) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	all.Go(func() error {
		defer close(stopped)
		defer cancel()
		return s.cluster.runDependency(ctx, s.cluster.subscriberConfig(s.cluster.graph), s.cluster.edges, decoding(s.graph.handle))
	})
	return func() { cancel(); <-stopped }
}

// publishQuarter publishes the next quarter of the stream. On a slow machine, none is hurried to make up for the one before.
func (s *services) publishQuarter(ctx context.Context) error {
	rest, due := s.stream.payments[s.published.Load():], time.Now()
	for _, p := range rest[:min(len(rest), (len(s.stream.payments)+3)/4)] {
		due = due.Add(paymentInterval)
		if err := sleep(ctx, time.Until(due)); err != nil {
			return err
		}
		if err := publish(s.publisher, s.cluster.payments, p.From, p); err != nil {
			return err
		}
		s.published.Add(1)
	}
	return nil
}
