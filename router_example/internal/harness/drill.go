package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/watermark"
)

const (
	waiverLength = 30 * time.Minute
	waiverAuthor = "on-call"
	waiverReason = "INC-204"
)

// A drill is the night on which the graph service is down, as the runbook has it.
type drill struct {
	*services

	out      io.Writer
	operator watermark.Config
	aml      Gated
	rechecks bool
	// first has the detector's findings on the payments, and second those on their copies.
	first, second *scorecard

	deadLetters int64
}

func newDrill(o options, s *services, out io.Writer) (*drill, error) {
	c := s.cluster
	if err := errors.Join(c.createTopic(c.waivers, 1), c.createTopic(c.copies, partitions)); err != nil {
		return nil, err
	}
	d := &drill{
		services: s,
		out:      out,
		operator: watermark.Config{Brokers: c.brokers, WaiverTopic: c.waivers},
		rechecks: !o.noRecheck,
		first:    newScorecard("aml", true, ring, structuring),
		second:   newScorecard("aml recheck", true, ring, structuring),
	}
	gate := s.WaivableGate
	if !d.rechecks {
		gate.Recheck = nil
	}
	var err error
	d.aml, err = s.NewGated(c.amlGated, gate, s.AML(d.record))
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *drill) record(msg *message.Message, f Finding) {
	if _, isCopy := headgate.RecheckFromCtx(msg.Context()); isCopy {
		d.second.record(msg, f)
	} else {
		d.first.record(msg, f)
	}
}

func (d *drill) gates() []*headgate.Gate { return []*headgate.Gate{d.aml.Gate()} }

func (d *drill) close() error { return d.aml.Close() }

func (d *drill) play(ctx context.Context) (ended bool, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	all, ctx := errgroup.WithContext(ctx)
	c := d.cluster
	stopGraph := d.start(ctx, all)
	all.Go(func() error { return d.aml.Run(ctx) })
	all.Go(func() error {
		defer stop()
		for i, step := range []struct {
			title string
			take  func(context.Context) error
		}{
			{"All services keep up.", d.keepUp},
			{"The graph service crashes in mid-traffic, API and all. The gate holds the detector.", func(ctx context.Context) error {
				return d.crash(ctx, stopGraph)
			}},
			{"An operator waives the graph for the fleet. The detector goes on without it.", d.waive},
			{"The graph service returns and catches up. The operator ends the waiver.", func(ctx context.Context) error {
				d.graph.down.Store(false)
				d.startGraph(ctx, all)
				return d.enforce(ctx)
			}},
		} {
			printf(d.out, "%d. %s\n", i+1, step.title)
			if err := step.take(ctx); err != nil {
				return err
			}
			d.printCounts()
		}
		letters, err := c.count(c.deadLetters)
		d.deadLetters = letters
		ended = err == nil
		return err
	})
	err = all.Wait()
	return ended, err
}

func (d *drill) keepUp(ctx context.Context) error {
	c := d.cluster
	if err := await(ctx, "the groups to join", func() bool { return c.joined(c.extractor, c.graph, c.aggregates, c.amlGated) }); err != nil {
		return err
	}
	return d.checkQuarter(ctx)
}

// crash takes the graph down while payments flow, as it is asked about one. So it has committed that
// one, and the detector has not handled it. Its consumer does no more from that moment, and is then stopped.
func (d *drill) crash(ctx context.Context, stopGraph func()) error {
	d.graph.fatal.Store(d.published.Load() * 5 / 4)
	if err := d.publishQuarter(ctx); err != nil {
		return err
	}
	if err := await(ctx, "the graph to crash", d.graph.down.Load); err != nil {
		return err
	}
	stopGraph()
	return await(ctx, "the gate to hold", func() bool {
		for _, p := range d.aml.Gate().Status().Partitions {
			for _, s := range p.Dependencies {
				if s.Holding && s.State == watermark.StateUnavailable {
					printf(d.out, "   held by %v\n", s)
					return true
				}
			}
		}
		return false
	})
}

// waive does what the command that it prints would do.
func (d *drill) waive(ctx context.Context) error {
	c := d.cluster
	printf(d.out, "   $ headgate waive --waiver-topic %s --gate %s --group %s --for %.0fm --reason %s\n",
		c.waivers, d.WaivableGate.Name, c.graph, waiverLength.Minutes(), waiverReason)
	if _, err := watermark.WaiveFleet(ctx, d.operator, watermark.Waiver{
		Gate: d.WaivableGate.Name, Group: c.graph, Author: waiverAuthor, Reason: waiverReason, Until: time.Now().Add(waiverLength),
	}); err != nil {
		return err
	}
	return d.checkQuarter(ctx)
}

func (d *drill) enforce(ctx context.Context) error {
	c := d.cluster
	printf(d.out, "   $ headgate wait %s\n", watermark.FormatDependencies(c.graphDependency()))
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := d.tracker.CatchUp(limited, c.graphDependency()); err != nil {
		return err
	}
	printf(d.out, "   $ headgate enforce --waiver-topic %s --gate %s --group %s\n", c.waivers, d.WaivableGate.Name, c.graph)
	if err := watermark.EnforceFleet(ctx, d.operator, d.WaivableGate.Name, c.graph, waiverAuthor, ""); err != nil {
		return err
	}
	if err := await(ctx, "the gate to follow", func() bool {
		status := d.aml.Gate().Status()
		return len(status.Waivers) == 0 && status.WaiverTopic.Problem == ""
	}); err != nil {
		return err
	}
	if err := d.checkQuarter(ctx); err != nil {
		return err
	}
	return await(ctx, "the copies to be checked", func() bool { return !d.rechecks || d.unchecked() == 0 })
}

// checkQuarter publishes a quarter of the payments, and waits until the detector has had all so far.
func (d *drill) checkQuarter(ctx context.Context) error {
	if err := d.publishQuarter(ctx); err != nil {
		return err
	}
	return await(ctx, "the detector to catch up", func() bool { return d.first.score(nil).checked == int(d.published.Load()) })
}

// unchecked counts the payments that went early, and have had no second check.
func (d *drill) unchecked() int {
	return len(slices.DeleteFunc(d.first.wentEarly(), d.second.has))
}

// inFull counts the payments that have had a full check, as they came or as a copy.
func (d *drill) inFull() (n int) {
	for _, p := range d.stream.payments {
		if d.first.hasInFull(p.ID) || d.second.hasInFull(p.ID) {
			n++
		}
	}
	return n
}

// missed returns the cases whose payments have all had a first check, and raised no alert.
func (d *drill) missed() []plantedCase {
	return slices.DeleteFunc(d.first.missed(d.stream.cases), func(c plantedCase) bool {
		return slices.ContainsFunc(c.payments, func(id int) bool { return !d.first.has(id) })
	})
}

func (d *drill) printCounts() {
	first := d.first.score(nil)
	printf(d.out, "   %d payments, %d checked, %d of them early, %d checked again; cases missed: %d\n\n",
		d.published.Load(), first.checked, first.early, d.second.score(nil).checked, len(d.second.missed(d.missed())))
}

func (d *drill) report(out io.Writer) error {
	first := d.first.score(d.stream.cases)
	missed := d.missed()
	second := d.second.score(missed)
	const row = "%-46s %5d\n"
	printf(out, row, "planted cases of rings and structuring", first.planted)
	printf(out, row, "  found at the first check", first.planted-len(missed))
	printf(out, row, "  missed without the graph", len(missed))
	printf(out, row, "  of those, found by the recheck", len(missed)-second.missed.total())
	printf(out, row, "payments that went early", first.early)
	printf(out, row, "  of those, checked again", first.early-d.unchecked())
	printf(out, row, "stale reads", first.stale.total()+second.stale.total())
	printf(out, row, "dead letters", d.deadLetters)
	printf(out, row, "payments", len(d.stream.payments))
	printf(out, row+"\n", "  of those, with a full check", d.inFull())

	failIfAny := func(n int, what string) error {
		if n == 0 {
			return nil
		}
		return fmt.Errorf("FAIL: %d %s", n, what)
	}
	return errors.Join(
		verdict([]score{first}),
		failIfAny(second.missed.total(), "cases were never found"),
		failIfAny(d.unchecked(), "payments went early and were never checked again"),
		failIfAny(len(d.stream.payments)-d.inFull(), "payments never had a full check"),
		failIfAny(second.stale.total(), "reads of the recheck were stale"),
		failIfAny(int(d.deadLetters), "payments were dead-lettered"),
	)
}

func (d *drill) conclusion() string {
	return "PASS: every payment had a full check, every case was found, and nothing was dead-lettered.\n" +
		"The lines to copy are in router_example/recheck.go and detectors.go.\n"
}
