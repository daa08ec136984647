package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync/atomic"
	"time"
)

// progress is what the producer and the faults pace themselves by.
type progress struct {
	wanted  atomic.Int64 // How many payments the producer means to write.
	through atomic.Int64 // How many payments the slowest gated group has handled.
	proven  atomic.Bool  // The run has no gaps.

	// These count the gated groups that have been put to a test, the controls aside.
	metADeadAPI atomic.Int64 // A call has failed.
	waitedOut   atomic.Int64 // A message whose call had failed outside a waiver was handled.
	lifted      atomic.Int64 // A message whose call had failed went early.
	wentEarly   atomic.Int64 // A message went early, before the work.

	overtakings    atomic.Int64 // The deletions on a partition that the refunds' gate has shown.
	brokerAway     atomic.Bool  // A broker has a fault, or has yet to catch up after one.
	refundsWaiting atomic.Int64 // The refunds that their gated group has yet to handle.
	refundsEnded   atomic.Bool  // The last refund is in the journal.
}

func (p *progress) update(c *checker, control bool) {
	count := func(tested func(group) bool) (n int64) {
		for _, g := range gatedGroups(false) {
			if tested(g) {
				n++
			}
		}
		return n
	}
	p.through.Store(int64(min(c.tallies[viaSubscriber].done, c.tallies[viaMiddleware].done)))
	p.proven.Store(len(gaps(c, control)) == 0)
	p.refundsWaiting.Store(int64(c.missing(refunder)))
	p.overtakings.Store(int64(c.refunds.overtakings))
	p.metADeadAPI.Store(count(func(g group) bool { return c.tallies[g].failedCalls > 0 }))
	p.waitedOut.Store(count(func(g group) bool { return c.tallies[g].waitedOut > 0 }))
	p.lifted.Store(count(func(g group) bool { return c.tallies[g].lifted > 0 }))
	p.wentEarly.Store(count(c.wentEarly))
}

// follow feeds the journal to the checker as it grows, and keeps p up to date.
// It returns errFinished once nothing is missing, and errStuck if whoever has
// work to do does none.
func follow(ctx context.Context, j *journal, c *checker, o options, p *progress) error {
	type advance struct {
		count int
		at    time.Time
	}
	latest := map[string]advance{}
	stuck := func(who string, count, missing int) error {
		if last, known := latest[who]; !known || count != last.count || missing == 0 {
			latest[who] = advance{count, time.Now()}
		} else if time.Since(last.at) > o.patience {
			return fmt.Errorf("%w: %s has %d messages to go, and has done none for %s", errStuck, who, missing, o.patience)
		}
		return nil
	}

	var shown [groupCount]int
	for round := 1; sleep(ctx, 500*time.Millisecond); round++ {
		refundsEnded := p.refundsEnded.Load()
		if err := j.replay(c.see); err != nil {
			return err
		}
		p.update(c, o.control)
		left := int(p.wanted.Load()) - c.produced
		if err := stuck("the producer", c.produced, left); err != nil {
			return err
		}
		line := fmt.Sprintf("%d produced; to go:", c.produced)
		for _, g := range slices.Concat(dependencies, gatedGroups(o.control), refundGates(o.control)) {
			t, missing := &c.tallies[g], c.missing(g)
			for ; shown[g] < len(t.examples); shown[g]++ {
				log.Printf("wrong: %s", t.examples[shown[g]])
			}
			doable := missing
			if g.isOfRefunds() && p.brokerAway.Load() {
				doable = 0 // No posting can be read while one of its two replicas is away.
			}
			if err := stuck(g.String(), t.done, doable); err != nil {
				return err
			}
			left += missing
			line += fmt.Sprintf(" %s %d", g, missing)
		}
		for _, g := range gatedGroups(false) {
			unchecked := c.unchecked(g)
			if err := stuck(g.recheckTopic(), c.tallies[g].rechecks, unchecked); err != nil {
				return err
			}
			left += unchecked
			line += fmt.Sprintf(" %s %d", g.recheckTopic(), unchecked)
		}
		if left == 0 && refundsEnded {
			return errFinished
		}
		if round%20 == 0 {
			log.Print(line)
		}
	}
	return nil
}
