package main

import "fmt"

// refundChecker judges the refunds from the journal alone. A dependency may never read a
// refund, and then the refund must be marked. Any other must wait for the work.
type refundChecker struct {
	tallies *[groupCount]tally
	refunds map[uint32]*refund

	starts [refundPartitions]int64 // The refunds below these may have been deleted.
	unseen [refundPartitions]bool  // The gate has yet to show the latest deletion.

	overtakings int // The deletions on a partition that the gate has shown.
	unmarked    int // The refunder's deliveries with no mark.
	// skipped counts the refunder's deliveries whose mark rightly named a dependency that had not read the refund.
	skipped [groupCount]int
}

// refund is what has happened to one so far.
type refund struct {
	produced  bool
	partition uint8
	offset    int64
	done      [groupCount]bool
	// beforeBooks has the groups that were given it, with no mark, before the books had its posting.
	beforeBooks [groupCount]bool
}

// refundMark returns the bit of a delivery's detail which says that its mark names the dependency.
func refundMark(dependency group) uint8 { return 1 << (dependency - ledger) }

func (c *refundChecker) see(e entry) {
	switch e.event {
	case deleted:
		c.starts[e.partition] = e.offset
		c.unseen[e.partition] = true
	case overtaken:
		if c.unseen[e.partition] {
			c.overtakings++
		}
		c.unseen[e.partition] = false
	case produced:
		r := c.refund(e)
		r.produced = true
		r.partition = e.partition
		r.offset = e.offset
	case worked:
		if e.group == books {
			c.judgePosting(e)
		}
		c.finish(e)
	case handled:
		c.judge(e)
		c.finish(e)
	}
}

func (c *refundChecker) refund(e entry) *refund {
	if c.refunds[e.payment] == nil {
		c.refunds[e.payment] = &refund{}
	}
	return c.refunds[e.payment]
}

func (c *refundChecker) finish(e entry) {
	r, t := c.refund(e), &c.tallies[e.group]
	if r.done[e.group] {
		t.duplicates++
		return
	}
	r.done[e.group] = true
	t.done++
}

// judge holds a delivery to the work of each dependency that its mark doesn't name.
func (c *refundChecker) judge(e entry) {
	r := c.refund(e)
	for _, dependency := range []group{ledger, archive} {
		switch {
		case r.done[dependency]:
		case e.detail&refundMark(dependency) != 0:
			c.skipped[dependency]++
		default:
			c.tallies[e.group].violate(unmarked, fmt.Sprintf("%s was given refund %d (partition %d offset %d), which %s had not read, with no mark for that",
				e.group, e.payment, e.partition, e.offset, dependency))
		}
	}
	if e.group == refunder && e.detail == 0 {
		c.unmarked++
	}
	if e.detail&refundMark(ledger) == 0 && r.done[ledger] && !r.done[books] {
		r.beforeBooks[e.group] = true
	}
}

// judgePosting finds the deliveries that came before the books' work. They can't be judged
// sooner: with acks=1 a posting can die with its leader, and then no gate can wait for it.
func (c *refundChecker) judgePosting(e entry) {
	r := c.refund(e)
	for _, g := range refundGates(true) {
		if r.beforeBooks[g] {
			c.tallies[g].violate(unwaived, fmt.Sprintf("%s was given refund %d before %s had its posting", g, e.payment, books))
		}
		r.beforeBooks[g] = false
	}
}

// missing counts the refunds that Kafka has acknowledged and not deleted, and that the group has not handled.
func (c *refundChecker) missing(g group) (n int) {
	for _, r := range c.refunds {
		if r.produced && !r.done[g] && r.offset >= c.starts[r.partition] {
			n++
		}
	}
	return n
}

// lostPostings counts the refunds whose posting Kafka acknowledged, and the books have not had.
func (c *refundChecker) lostPostings() (n int) {
	for _, r := range c.refunds {
		if r.done[ledger] && !r.done[books] {
			n++
		}
	}
	return n
}
