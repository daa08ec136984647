package main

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

const waiverLength, waiverAuthor, waiverReason = 30 * time.Minute, "on-call", "INC-204"

// A drill is the night on which the graph service is down, as the runbook has it.
type drill struct {
	*services

	out      io.Writer
	tracker  *watermark.Tracker
	aml      *headgate.Gate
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
	tracker, err := watermark.NewTracker(c.waiverConfig(), c.logger)
	if err != nil {
		return nil, err
	}
	d := &drill{
		services: s, out: out, tracker: tracker, rechecks: !o.noRecheck,
		first: newScorecard("aml", true, ring, structuring), second: newScorecard("aml recheck", true, ring, structuring),
	}
	var recheck *headgate.Recheck
	if d.rechecks {
		recheck = c.recheck(s.publisher)
	}
	if d.aml, err = c.newWaivableGate(tracker, recheck); err != nil {
		return nil, errors.Join(err, tracker.Close())
	}
	return d, nil
}

func (d *drill) watched() (*watermark.Tracker, []*headgate.Gate) {
	return d.tracker, []*headgate.Gate{d.aml}
}

func (d *drill) play(ctx context.Context) (ended bool, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	all, ctx := errgroup.WithContext(ctx)
	c := d.cluster
	stopGraph := d.start(ctx, all)
	handlers := map[string]message.NoPublishHandlerFunc{c.payments: d.first.watch(d.detectors.aml)}
	if d.rechecks {
		handlers[c.copies] = d.second.watch(d.detectors.aml)
	}
	all.Go(func() error { return c.runWaivable(ctx, d.aml, d.publisher, handlers) })
	all.Go(func() error {
		defer stop()
		for i, step := range []struct {
			title string
			take  func(context.Context) error
		}{
			{"All services keep up.", d.keepUp},
			{"The graph service stops, API and all. The gate holds the detector.", func(ctx context.Context) error {
				stopGraph()
				return d.hold(ctx)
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
		d.deadLetters, ended = letters, err == nil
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

func (d *drill) hold(ctx context.Context) error {
	d.graph.down.Store(true)
	if err := d.publishQuarter(ctx); err != nil {
		return err
	}
	var blocker watermark.Standing
	if err := await(ctx, "the gate to hold", func() bool {
		_, blocker = longestHold(d.aml.Status())
		return blocker.Stage.Group == d.cluster.graph
	}); err != nil {
		return err
	}
	printf(d.out, "   held by %v\n", blocker)
	return nil
}

// waive does what the command that it prints would do.
func (d *drill) waive(ctx context.Context) error {
	c := d.cluster
	printf(d.out, "   $ headgate waive --waiver-topic %s --gate %s --group %s --for %.0fm --reason %s\n",
		c.waivers, waivableGate, c.graph, waiverLength.Minutes(), waiverReason)
	if _, err := watermark.WaiveFleet(ctx, c.waiverConfig(), watermark.Waiver{
		Gate: waivableGate, Group: c.graph, Author: waiverAuthor, Reason: waiverReason, Until: time.Now().Add(waiverLength),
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
	printf(d.out, "   $ headgate enforce --waiver-topic %s --gate %s --group %s\n", c.waivers, waivableGate, c.graph)
	if err := watermark.EnforceFleet(ctx, c.waiverConfig(), waivableGate, c.graph, waiverAuthor, ""); err != nil {
		return err
	}
	if err := await(ctx, "the gate to follow", func() bool {
		status := d.aml.Status()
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
	first, missed := d.first.score(d.stream.cases), d.missed()
	second := d.second.score(missed)
	const row = "%-46s %5d\n"
	printf(out, row, "planted cases of rings and structuring", first.planted)
	printf(out, row, "  found at the first check", first.planted-len(missed))
	printf(out, row, "  missed without the graph", len(missed))
	printf(out, row, "  of those, found by the recheck", len(missed)-second.missed.total())
	printf(out, row, "payments that went early", first.early)
	printf(out, row, "  of those, checked again", first.early-d.unchecked())
	printf(out, row, "stale reads", first.stale.total()+second.stale.total())
	printf(out, row+"\n", "dead letters", d.deadLetters)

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
		failIfAny(second.stale.total(), "reads of the recheck were stale"),
		failIfAny(int(d.deadLetters), "payments were dead-lettered"),
	)
}

func (d *drill) conclusion() string {
	return "PASS: the recheck found every case that was missed, and nothing was dead-lettered.\n" +
		"The lines to copy are in router_example/recheck.go.\n"
}
