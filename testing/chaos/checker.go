package main

import (
	"fmt"
	"math/bits"
)

// examplesKept is how many violations of each kind are described for a group.
const examplesKept = 5

// checker judges the run from the journal alone. It knows nothing of Headgate,
// of Kafka or of commits.
type checker struct {
	payments []payment
	produced int
	tallies  [groupCount]tally
	waivers  waiverHistory
	refunds  refundChecker
	// failed has the messages with a call that failed, and whether its API could have been waived at the time.
	failed map[delivered]bool
}

// payment is what has happened to one so far. Its sets of edges are bit masks.
type payment struct {
	produced bool
	edges    uint8 // Those that the extractor made.
	// Each of these has a group's edges, or 1 for the payment itself.
	done      [brokers]uint8
	wentEarly [brokers]uint8 // By the journal, or by the gate's own mark.
	rechecked [brokers]uint8
	inFull    [brokers]uint8 // Acked after all the work, with an answer from every API.
}

// violation is a way in which a delivery can be wrong.
type violation uint8

const (
	unwaived  violation = iota // It was early, outside a waiver of the dependency.
	unmarked                   // It was early, and its mark didn't name the dependency.
	stale                      // It was a copy, and early itself.
	partial                    // It was acked with no answer from an API, and no mark for that.
	uncounted                  // It was marked, and the gate's count didn't show it.
	poisoned                   // It became a dead letter.
	violationCount
)

// tally is what has happened in one group.
type tally struct {
	done       int // Distinct messages.
	duplicates int
	nacks      int
	// These three count deliveries, so a message can count more than once.
	waived      int // Marked, and inside a waiver.
	ahead       int // Those of them that came before the dependency's work, and not just before its commit.
	violations  [violationCount]int
	examples    []string
	rechecks    int // Distinct messages.
	failedCalls int
	// These two count messages with a call that had failed.
	waitedOut int             // It failed outside any waiver, and the message was then handled with no mark.
	lifted    int             // The message then went early.
	audits    int             // Of a process that had had a marked delivery.
	holds     [groupCount]int // By last blocker.
	committed int             // Transactions.
	aborted   int
	faults    [faultCount]int
}

func newChecker(payments int) *checker {
	c := &checker{
		payments: make([]payment, payments), waivers: waiverHistory{copiedAfter: map[delivered]int{}}, failed: map[delivered]bool{},
	}
	c.refunds = refundChecker{tallies: &c.tallies, refunds: map[uint32]*refund{}}
	return c
}

// see takes the journal's next entry.
func (c *checker) see(e entry) {
	switch t := &c.tallies[e.group]; {
	case e.event == audited:
		c.judgeAudit(e)
	case e.event == faulted:
		t.faults[e.detail]++
	case e.event == deadLettered:
		t.violate(poisoned, fmt.Sprintf("%s made a dead letter of message %d (partition %d offset %d)", e.group, e.payment, e.partition, e.offset))
	case e.group.isOfRefunds():
		c.refunds.see(e)
	default:
		c.seePayment(e)
	}
}

func (c *checker) seePayment(e entry) {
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
		c.judgeAnswers(e)
		c.endFailure(e)
		c.finish(e)
	case unanswered:
		c.judge(e)
		t.failedCalls++
		c.failed[e.delivered()] = c.waivers.covering(e)&e.without != 0
	case copyUnanswered:
		c.judgeCopy(e)
		t.failedCalls++
	case refused:
		c.judge(e)
		t.nacks++
	case rechecked:
		c.judgeCopy(e)
		c.judgeAnswers(e)
		if p.rechecked[e.group]&e.bit() == 0 {
			t.rechecks++
		}
		p.rechecked[e.group] |= e.bit()
	case recheckRefused:
		c.judgeCopy(e)
		t.nacks++
	case waiverBegan, waiverEnded, copied:
		c.waivers.see(e)
	case held:
		t.holds[e.detail]++
	case committed:
		t.committed++
	case aborted:
		t.aborted++
	}
}

// bit stands for the entry's message among those that its group reads of one payment.
func (e entry) bit() uint8 {
	if e.group.topic() == edgesTopic {
		return 1 << e.detail
	}
	return 1
}

func (c *checker) finish(e entry) {
	done, t := &c.payments[e.payment].done[e.group], &c.tallies[e.group]
	if *done&e.bit() != 0 {
		t.duplicates++
		return
	}
	*done |= e.bit()
	t.done++
}

// behind returns the dependencies whose work on a delivery's payment is not in the journal yet.
func (c *checker) behind(e entry) (behind dependencySet) {
	p := &c.payments[e.payment]
	for _, g := range e.group.waitsFor() {
		if g == graph && p.edges&^p.done[g] != 0 || g != graph && p.done[g] == 0 {
			behind = behind.with(g)
		}
	}
	return behind
}

// judge holds a delivery that is early to a waiver and a mark, and notes that it needs a recheck.
// The gate's own mark makes it early too, though the work may be done and only its commit missing.
func (c *checker) judge(e entry) {
	behind := c.behind(e)
	if behind|e.marks == 0 {
		return
	}
	c.payments[e.payment].wentEarly[e.group] |= e.bit()
	waived := c.waivers.covering(e)
	switch {
	case behind&^waived != 0:
		c.violate(unwaived, e, "before %s had done it", behind&^waived)
	case e.marks&^waived != 0:
		c.violate(unwaived, e, "with a mark for %s, which was not waived", e.marks&^waived)
	case behind&^e.marks != 0:
		c.violate(unmarked, e, "before %s had done it, with no mark for that", behind&^e.marks)
	default:
		t := &c.tallies[e.group]
		t.waived++
		if behind != 0 {
			t.ahead++
		}
	}
}

// judgeAnswers holds a delivery that is acked to an answer from each API, or a mark for it.
func (c *checker) judgeAnswers(e entry) {
	if lacking := e.without &^ e.marks; lacking != 0 {
		c.violate(partial, e, "and acked it with no answer from %s, and no mark for that", lacking)
	}
	if e.without|c.behind(e) == 0 {
		c.payments[e.payment].inFull[e.group] |= e.bit()
	}
}

// endFailure notes what became of a message with a call that failed.
func (c *checker) endFailure(e entry) {
	waived, failed := c.failed[e.delivered()]
	switch t := &c.tallies[e.group]; {
	case !failed:
		return
	case e.marks != 0:
		t.lifted++
	case !waived:
		t.waitedOut++
	}
	delete(c.failed, e.delivered())
}

// judgeAudit allows the gate to have counted more: a delivery can be given up before it reaches the handler.
func (c *checker) judgeAudit(e entry) {
	t, marked, counted := &c.tallies[e.group], int64(e.payment), e.offset
	if marked > 0 {
		t.audits++
	}
	if counted < marked {
		t.violate(uncounted, fmt.Sprintf("a process of %s had %d marked deliveries, and its gate counted %d", e.group, marked, counted))
	}
}

// wentEarly reports whether a waiver has put the group to the test. Origin waits for far more than
// an edge's own payment, so that the journal seldom shows the work to be missing.
func (c *checker) wentEarly(g group) bool {
	return c.tallies[g].ahead > 0 || g == viaOrigin && c.tallies[g].waived > 0
}

// judgeCopy allows a copy no waiver.
func (c *checker) judgeCopy(e entry) {
	if behind := c.behind(e) | e.marks; behind != 0 {
		c.violate(stale, e, "as a copy, before %s was past it", behind)
	}
}

func (c *checker) violate(v violation, e entry, how string, dependencies dependencySet) {
	c.tallies[e.group].violate(v, fmt.Sprintf("%s was given payment %d (%s partition %d offset %d) %s",
		e.group, e.payment, e.group.topic(), e.partition, e.offset, fmt.Sprintf(how, dependencies.first())))
}

func (t *tally) violate(v violation, example string) {
	t.violations[v]++
	if t.violations[v] <= examplesKept {
		t.examples = append(t.examples, example)
	}
}

// missing counts the messages that Kafka has acknowledged and the group has not
// done. At the end of a run they are lost.
func (c *checker) missing(g group) int {
	if g.isOfRefunds() {
		return c.refunds.missing(g)
	}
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

// unchecked counts the messages that went early, and whose copy the group has not handled.
func (c *checker) unchecked(g group) (n int) {
	for i := range c.payments {
		n += bits.OnesCount8(c.payments[i].wentEarly[g] &^ c.payments[i].rechecked[g])
	}
	return n
}

// neverInFull counts the messages that the group has handled, and never checked in full, as they came or as a copy.
func (c *checker) neverInFull(g group) (n int) {
	for i := range c.payments {
		n += bits.OnesCount8(c.payments[i].done[g] &^ c.payments[i].inFull[g])
	}
	return n
}
