package main

import (
	"fmt"
	"math/bits"
)

// examplesKept is how many early deliveries of a group are described.
const examplesKept = 5

// checker judges the run from the journal alone. It knows nothing of Headgate,
// of Kafka or of commits.
type checker struct {
	payments []payment
	produced int
	tallies  [groupCount]tally
}

// payment is what has happened to one so far. Its sets of edges are bit masks.
type payment struct {
	produced bool
	edges    uint8             // Those that the extractor made.
	done     [groupCount]uint8 // The edges that each group has done, or 1 for the payment itself.
}

// tally is what has happened in one group.
type tally struct {
	done       int // Distinct messages.
	duplicates int
	nacks      int
	early      int // Deliveries, so a message can count more than once.
	examples   []string
	holds      [groupCount]int // By last blocker.
	committed  int             // Transactions.
	aborted    int
	faults     [faultCount]int
}

func newChecker(payments int) *checker { return &checker{payments: make([]payment, payments)} }

// see takes the journal's next entry.
func (c *checker) see(e entry) {
	p, t := &c.payments[e.payment], &c.tallies[e.group]
	switch e.event {
	case produced:
		p.produced = true
		c.produced++
	case worked:
		if e.group == extractor {
			p.edges = 1<<e.detail - 1
		}
		c.finish(e)
	case handled:
		c.judge(e)
		c.finish(e)
	case refused:
		c.judge(e)
		t.nacks++
	case held:
		t.holds[e.detail]++
	case committed:
		t.committed++
	case aborted:
		t.aborted++
	case faulted:
		t.faults[e.detail]++
	}
}

func (c *checker) finish(e entry) {
	done, t := &c.payments[e.payment].done[e.group], &c.tallies[e.group]
	bit := uint8(1)
	if e.group.topic() == edgesTopic {
		bit <<= e.detail
	}
	if *done&bit != 0 {
		t.duplicates++
		return
	}
	*done |= bit
	t.done++
}

// judge counts a delivery as early if any work that it depends on is not in the journal yet.
func (c *checker) judge(e entry) {
	var behind group
	switch p := &c.payments[e.payment]; {
	case p.done[aggregates] == 0:
		behind = aggregates
	case e.group == viaOrigin:
		return
	case p.done[balances] == 0:
		behind = balances
	case p.done[extractor] == 0:
		behind = extractor
	case p.edges&^p.done[graph] != 0:
		behind = graph
	default:
		return
	}
	t := &c.tallies[e.group]
	if t.early++; t.early <= examplesKept {
		t.examples = append(t.examples, fmt.Sprintf("%s was given payment %d (%s partition %d offset %d) before %s had done it",
			e.group, e.payment, e.group.topic(), e.partition, e.offset, behind))
	}
}

// missing counts the messages that Kafka has acknowledged and the group has not
// done. At the end of a run they are lost.
func (c *checker) missing(g group) int {
	n, readsEdges := 0, g.topic() == edgesTopic
	for i := range c.payments {
		if p := &c.payments[i]; readsEdges {
			n += bits.OnesCount8(p.edges &^ p.done[g])
		} else if p.produced && p.done[g] == 0 {
			n++
		}
	}
	return n
}
