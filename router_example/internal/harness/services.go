package harness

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
	System

	cluster   *cluster
	tracker   *watermark.Tracker // It is for catching up. Each gate has its own.
	config    Config
	newSystem NewSystem
	stream    stream
	published atomic.Int64

	extracted, aggregated   counter
	graph                   *faultyGraph
	graphAPI, aggregatesAPI *httptest.Server
}

// newServices starts their APIs, which answer until close.
func newServices(o options, c *cluster, publisher message.Publisher, tracker *watermark.Tracker, newSystem NewSystem) *services {
	s := &services{
		cluster:       c,
		tracker:       tracker,
		newSystem:     newSystem,
		stream:        newStream(o.seed, int(o.duration/paymentInterval)),
		graphAPI:      httptest.NewUnstartedServer(nil),
		aggregatesAPI: httptest.NewUnstartedServer(nil),
	}
	s.config = Config{
		Brokers:  c.brokers,
		Payments: c.payments, Edges: c.edges, DeadLetters: c.deadLetters, Waivers: c.waivers, Copies: c.copies,
		Extractor: c.extractor, Graph: c.graph, Aggregates: c.aggregates,
		GraphURL:      "http://" + s.graphAPI.Listener.Addr().String(),
		AggregatesURL: "http://" + s.aggregatesAPI.Listener.Addr().String(),
		Publisher:     publisher,
		Client:        &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4 * partitions}},
		Logger:        c.logger,
	}
	s.System = newSystem(s.config)
	s.graph = newFaultyGraph(s.Graph, s.GraphAPI, o.commitFirst)

	s.graphAPI.Config.Handler = s.graph
	s.graphAPI.Start()
	s.aggregatesAPI.Config.Handler = s.AggregatesAPI
	s.aggregatesAPI.Start()
	return s
}

func (s *services) close() {
	s.config.Client.CloseIdleConnections()
	s.aggregatesAPI.Close()
	s.graphAPI.Close()
}

func (s *services) paymentsAPI() *paymentsAPI {
	return &paymentsAPI{config: s.config, graph: s.cluster.graphDependency(), tracker: s.tracker, timeout: readBackTimeout}
}

// start runs the three dependencies until ctx ends. The graph can be stopped sooner.
func (s *services) start(ctx context.Context, all *errgroup.Group) (stopGraph func()) {
	c := s.cluster
	all.Go(func() error { return s.RunDependency(ctx, c.extractor, c.payments, s.extracted.counting(s.Extractor)) })
	all.Go(func() error {
		return s.RunDependency(ctx, c.aggregates, c.payments, s.aggregated.counting(s.Aggregates))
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
		return s.RunDependency(ctx, s.cluster.graph, s.cluster.edges, s.graph.handle)
	})
	return func() {
		cancel()
		<-stopped
	}
}

// publishQuarter publishes the next quarter of the stream. On a slow machine, no quarter is hurried to make up for the one before.
func (s *services) publishQuarter(ctx context.Context) error {
	quarter := (len(s.stream.payments) + 3) / 4
	rest := s.stream.payments[s.published.Load():]
	due := time.Now()
	for _, p := range rest[:min(len(rest), quarter)] {
		due = due.Add(paymentInterval)
		if err := sleep(ctx, time.Until(due)); err != nil {
			return err
		}
		if err := publish(s.config.Publisher, s.cluster.payments, p); err != nil {
			return err
		}
		s.published.Add(1)
	}
	return nil
}
