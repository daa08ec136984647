package main

import (
	"context"
	"errors"
	"log"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/watermark"
)

const (
	maxAge = 5 * time.Second
	// enforceWithin is how long a gate may follow a waiver after the record that ends it was acknowledged.
	// A gate that can't read the topic does so for MaxAge, and a fenced leader is believed for 2 s.
	enforceWithin = maxAge + 2*time.Second
	// longestOutage bounds the wait for every gated group to go early.
	longestOutage = 12 * time.Second
)

var everyGroup = int64(len(gatedGroups(false)))

// incident is an outage of one dependency, and the waivers that an operator writes for it.
type incident struct {
	down    group // Its consumer stops, unless apiOnly is set.
	apiOnly bool
	api     dependencySet // It dies first. It may be empty.
	waived  []group
	length  time.Duration // Of the waivers.
	// enforced means that the operator ends them. Otherwise they run out.
	enforced bool
	victim   *member // It crashes at a copy.
}

// waive makes one incident after another. Every third waives all dependencies and is enforced,
// and so is each one until every gated group has gone early, before the work and after a failed call.
// Before each, an API dies with no waiver.
func (s *saboteur) waive(ctx context.Context, addrs []string, gated []*member) error {
	config := watermark.Config{Brokers: addrs, WaiverTopic: waiverTopic}
	for i := 0; s.rest(500*time.Millisecond, 3*time.Second); i++ {
		if err := s.interruptAnAPI(); err != nil {
			return err
		}
		down := dependencies[s.draw(len(dependencies))]
		next := incident{down: down, waived: []group{down}, length: between(s.random.Int64N, 2*time.Second, 5*time.Second)}
		if down != extractor && s.random.IntN(3) > 0 {
			next.api, next.apiOnly = next.api.with(down), s.random.IntN(2) == 0
		}
		if i%3 == 0 || min(s.wentEarly.Load(), s.lifted.Load()) < everyGroup {
			next = incident{down: aggregates, waived: []group{aggregates, graph, balances}, length: 3 * enforceWithin, enforced: true}
			next.api = next.api.with(aggregates)
		}
		next.victim = gated[s.random.IntN(len(gated))]
		if err := s.play(ctx, config, next); err != nil {
			return err
		}
	}
	return nil
}

// play tells the journal of the waivers before they are written, and again when they must have ended.
func (s *saboteur) play(run context.Context, config watermark.Config, in incident) error {
	if in.api != 0 {
		log.Printf("take the API of %s down", in.down)
		if err := s.killAPI(in.api); err != nil {
			return err
		}
	}
	began, until := entry{event: waiverBegan}, time.Now().Add(in.length)
	for _, g := range in.waived {
		began.marks |= g.chain()
	}
	ctx, cancel := context.WithDeadline(run, until)
	defer cancel()
	outage := outageOf(in.down, s.journal.file.Name())
	if !in.apiOnly {
		log.Printf("take %s down", in.down)
		if err := outage.begin(); err != nil {
			return err
		}
	}
	log.Printf("waive %v for %s", in.waived, in.length.Round(time.Millisecond))
	s.journal.record(began)
	lasting, end := context.WithTimeout(ctx, longestOutage)
	defer end()
	crashed := make(chan error, 1)
	go func() { crashed <- s.crashAtACopy(lasting, in.victim) }()
	certain := writeAll(ctx, in.waived, func(gate, g group) error {
		_, err := watermark.WaiveFleet(ctx, config, watermark.Waiver{Gate: gate.String(), Group: g.String(), Author: "chaos", Reason: "down", Until: until})
		return err
	})
	sleep(lasting, between(s.random.Int64N, 500*time.Millisecond, 1500*time.Millisecond))
	var err error
	if in.enforced {
		// The API returns first, so that the gated groups get through what was committed, and reach what isn't done.
		reachWithin(lasting, longestOutage/2, &s.lifted, everyGroup)
		err = s.apis.takeDown(0)
	}
	sleep(lasting, between(s.random.Int64N, 500*time.Millisecond, 1500*time.Millisecond))
	reach(lasting, &s.wentEarly, everyGroup)
	end()
	if err := errors.Join(err, outage.end(), <-crashed); err != nil {
		return err
	}
	s.wait(0, 500*time.Millisecond) // So that copies meet a dependency that is past them, and doesn't answer.
	if err := s.apis.takeDown(0); err != nil {
		return err
	}

	if in.enforced {
		log.Printf("enforce %v", in.waived)
		writeAll(ctx, in.waived, func(gate, g group) error {
			return watermark.EnforceFleet(ctx, config, gate.String(), g.String(), "chaos", "")
		})
		// A waiver whose write failed may yet land, after the record that was to end it.
		if certain && sleep(ctx, enforceWithin) {
			cancel()
		}
	}
	if <-ctx.Done(); run.Err() == nil {
		s.journal.record(entry{event: waiverEnded})
	}
	return nil
}

// writeAll writes a record for each of the groups and each gate that waits for it, until all are
// acknowledged or ctx ends. It reports whether each took one attempt.
func writeAll(ctx context.Context, groups []group, write func(gate, g group) error) bool {
	var writers sync.WaitGroup
	var failed atomic.Bool
	for _, gate := range gatedGroups(false) {
		for _, g := range gate.waitsFor() {
			if !slices.Contains(groups, g) {
				continue
			}
			writers.Go(func() {
				for pause := time.Duration(0); sleep(ctx, pause) && write(gate, g) != nil; pause = 500 * time.Millisecond {
					failed.Store(true)
				}
			})
		}
	}
	writers.Wait()
	return !failed.Load()
}
