package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/middleware/headgate"
)

const (
	slowEdge = 4 * paymentInterval // A slow graph keeps up with a quarter of the stream.
	patience = time.Minute         // The groups have this long to join, and to finish.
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

// A story is one run of the whole system, with each detector gated and ungated.
type story struct {
	*services

	duration   time.Duration
	display    *display
	aml, fraud Gated

	amlGated, amlUngated, fraudGated, fraudUngated *scorecard
	probes                                         []*probe

	act atomic.Int32
}

func newStory(o options, shared *services, d *display) (*story, error) {
	c := shared.cluster
	s := &story{
		services: shared, duration: o.duration, display: d,
		amlGated:     newScorecard("aml gated", true, ring, structuring),
		amlUngated:   newScorecard("aml ungated", false, ring, structuring),
		fraudGated:   newScorecard("fraud gated", true, mule),
		fraudUngated: newScorecard("fraud ungated", false, mule),
		probes: []*probe{
			newProbe("with promptcommit.Wrap in the dependency", c.promptProbe, c.aggregates),
			newProbe("without, on Watermill's 1 s timer", c.timerProbe, c.timerAggregates),
		},
	}
	var err error
	s.aml, err = s.NewGated(c.amlGated, s.AMLGate, s.AML(s.amlGated.record))
	if err != nil {
		return nil, err
	}
	s.fraud, err = s.NewGated(c.fraudGated, s.FraudGate, s.Fraud(s.fraudGated.record))
	if err != nil {
		return nil, errors.Join(err, s.aml.Close())
	}
	return s, nil
}

func (s *story) gates() []*headgate.Gate { return []*headgate.Gate{s.aml.Gate(), s.fraud.Gate()} }

func (s *story) close() error { return errors.Join(s.aml.Close(), s.fraud.Close()) }

// play runs the services and the detectors until each has had every payment.
func (s *story) play(ctx context.Context) (ended bool, err error) {
	defer s.display.show(s)()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	all, ctx := errgroup.WithContext(ctx)
	c := s.cluster
	consume := func(group string, handler message.NoPublishHandlerFunc) {
		all.Go(func() error { return c.consume(ctx, c.subscriberConfig(group), c.payments, handler) })
	}
	consume(c.timerAggregates, s.newSystem(s.config).Aggregates)
	consume(c.amlUngated, s.AML(s.amlUngated.record))
	consume(c.fraudUngated, s.Fraud(s.fraudUngated.record))
	for _, p := range s.probes {
		all.Go(func() error { return p.run(ctx, c) })
	}
	all.Go(func() error { return s.aml.Run(ctx) })
	all.Go(func() error { return s.fraud.Run(ctx) })
	all.Go(func() error {
		defer stop()
		return s.direct(ctx, all)
	})
	err = all.Wait()
	return s.currentAct() == finished, err
}

// direct publishes the payments, and makes the graph's trouble on the way.
func (s *story) direct(ctx context.Context, all *errgroup.Group) error {
	stopGraph := s.start(ctx, all)
	if err := await(ctx, "the groups to join", func() bool { return s.cluster.joined(s.cluster.groups()...) }); err != nil {
		return err
	}

	for next := healthy; next < finished; next++ {
		s.act.Store(int32(next))
		switch next {
		case slow:
			s.graph.cost.Store(int64(slowEdge))
		case stopped:
			stopGraph()
		case returned:
			s.graph.cost.Store(0)
			s.startGraph(ctx, all)
		}
		if err := s.publishQuarter(ctx); err != nil {
			return err
		}
	}

	if err := await(ctx, "the detectors to finish", s.allChecked); err != nil {
		return err
	}
	s.act.Store(int32(finished))
	return nil
}

func (s *story) report(out io.Writer) error {
	scores := s.scores()
	printScores(out, scores, s.FraudGate.ReleaseStaleAfter)
	printDelays(out, s.probes)
	return verdict(scores)
}

func (s *story) conclusion() string {
	return "PASS: no unmarked stale read or missed case behind a gate.\n" +
		"The lines to copy are in router_example/gates.go. To see an outage with a waiver, add -drill.\n"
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
