package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"
)

const (
	paymentInterval = 10 * time.Millisecond
	slowEdge        = 4 * paymentInterval // so a slow graph keeps up with a quarter of the stream
	patience        = time.Minute         // for the groups to join, and to finish
)

// An act is a part of the story. A quarter of the payments falls in each of
// the four between joining and finished.
type act int32

const (
	joining act = iota
	healthy
	slow
	stopped
	returned
	finished
)

func (a act) String() string {
	return [...]string{
		joining:  "The consumer groups are joining.",
		healthy:  "All services keep up.",
		slow:     "The graph service slows down.",
		stopped:  "The graph service stops consuming, but its API still answers.",
		returned: "The graph service returns.",
		finished: "Every payment has been checked.",
	}[a]
}

// A story is one run of the whole system.
type story struct {
	options
	cluster   *cluster
	gates     gates
	publisher message.Publisher
	stream    stream

	extractor  *extractor
	graph      *graph
	aggregates *aggregates

	graphAPI, aggregatesAPI *httptest.Server
	client                  *http.Client
	detectors               detectors

	amlGated, amlUngated, fraudGated, fraudUngated *scorecard
	probes                                         []*probe

	act       atomic.Int32
	published atomic.Int64
}

// newStory starts the services' APIs, which answer until close.
func newStory(o options, c *cluster, g gates, publisher message.Publisher) *story {
	s := &story{
		options: o, cluster: c, gates: g, publisher: publisher,
		stream:       newStream(o.seed, int(o.duration/paymentInterval)),
		extractor:    &extractor{publisher: publisher, edges: c.edges},
		graph:        newGraph(o.commitFirst),
		aggregates:   newAggregates(),
		amlGated:     newScorecard("aml gated", true, ring, structuring),
		amlUngated:   newScorecard("aml ungated", false, ring, structuring),
		fraudGated:   newScorecard("fraud gated", true, mule),
		fraudUngated: newScorecard("fraud ungated", false, mule),
		probes: []*probe{
			newProbe("with promptcommit.Wrap in the dependency", c.promptProbe, c.aggregates),
			newProbe("without, on Watermill's 1 s timer", c.timerProbe, c.timerAggregates),
		},
	}
	s.graphAPI, s.aggregatesAPI = httptest.NewServer(s.graph.api()), httptest.NewServer(s.aggregates.api())
	s.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 4 * partitions}}
	s.detectors = detectors{api[relations]{s.client, s.graphAPI.URL}, api[activity]{s.client, s.aggregatesAPI.URL}}
	return s
}

func (s *story) close() {
	s.client.CloseIdleConnections()
	s.aggregatesAPI.Close()
	s.graphAPI.Close()
}

func (s *story) paymentsAPI() *paymentsAPI {
	return &paymentsAPI{
		names: s.cluster.names, publisher: s.publisher, tracker: s.gates.tracker, graphAPI: s.detectors.graph, timeout: readBackTimeout,
	}
}

// play runs the services and the detectors until each has had every payment.
func (s *story) play(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	all, ctx := errgroup.WithContext(ctx)
	c, d := s.cluster, s.detectors
	start := func(run service, group string, handler message.NoPublishHandlerFunc) {
		all.Go(func() error { return run(ctx, c.subscriberConfig(group), c.payments, handler) })
	}
	start(c.runDependency, c.extractor, decoding(s.extractor.handle))
	start(c.runDependency, c.aggregates, decoding(s.aggregates.handle))
	start(c.consume, c.timerAggregates, decoding(newAggregates().handle))
	start(c.consume, c.amlUngated, s.amlUngated.watch(d.aml))
	start(c.consume, c.fraudUngated, s.fraudUngated.watch(d.fraud))
	for _, p := range s.probes {
		all.Go(func() error { return p.run(ctx, c) })
	}
	all.Go(func() error {
		return s.gates.run(ctx, c, s.publisher, s.amlGated.watch(d.aml), s.fraudGated.watch(d.fraud))
	})
	all.Go(func() error {
		defer stop()
		return s.direct(ctx, all)
	})
	return all.Wait()
}

// direct publishes the payments, and makes the graph's trouble on the way.
func (s *story) direct(ctx context.Context, all *errgroup.Group) error {
	stopGraph := s.startGraph(ctx, all)
	if err := await(ctx, "the groups to join", s.cluster.joined); err != nil {
		return err
	}

	var due time.Time
	for i, p := range s.stream.payments {
		if next := healthy + act(4*i/len(s.stream.payments)); next != s.currentAct() {
			s.act.Store(int32(next))
			due = time.Now() // on a slow machine, no act is cut short to catch up
			switch next {
			case slow:
				s.graph.cost.Store(int64(slowEdge))
			case stopped:
				stopGraph()
			case returned:
				s.graph.cost.Store(0)
				s.startGraph(ctx, all)
			}
		}
		due = due.Add(paymentInterval)
		if err := sleep(ctx, time.Until(due)); err != nil {
			return err
		}
		if err := publish(s.publisher, s.cluster.payments, p.From, p); err != nil {
			return err
		}
		s.published.Add(1)
	}

	if err := await(ctx, "the detectors to finish", s.allChecked); err != nil {
		return err
	}
	s.act.Store(int32(finished))
	return nil
}

func (s *story) startGraph(ctx context.Context, all *errgroup.Group) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	all.Go(func() error {
		defer stop()
		return s.cluster.runDependency(ctx, s.cluster.subscriberConfig(s.cluster.graph), s.cluster.edges, decoding(s.graph.handle))
	})
	return stop
}

func (s *story) currentAct() act { return act(s.act.Load()) }

func (s *story) scores() []score {
	var scores []score
	for _, card := range []*scorecard{s.amlGated, s.amlUngated, s.fraudGated, s.fraudUngated} {
		scores = append(scores, card.score(s.stream.cases))
	}
	return scores
}

func (s *story) allChecked() bool {
	for _, score := range s.scores() {
		if score.checked < len(s.stream.payments) {
			return false
		}
	}
	return !slices.ContainsFunc(s.probes, func(p *probe) bool { return len(p.measured()) < len(s.stream.payments) })
}

func await(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for !done() {
		if err := sleep(ctx, 100*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("gave up waiting for %s after %v; -log may say why", what, patience)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
