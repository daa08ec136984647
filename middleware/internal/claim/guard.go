package claim

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// arrivalPatience is how long the mark of a message waits for that message to reach the gate.
const arrivalPatience = time.Second

// ackOrder is what one subscription has shown of its middleware: whether that acks a message
// before the gate has it, as InstantAck does. Until a message has shown that, it is assumed.
type ackOrder struct {
	known, ackFirst atomic.Bool
	// gated means that the subscription's messages are known to pass a gate.
	gated atomic.Bool
}

// newAckOrder takes whether the gate's subscriber holds the messages. Nothing can ack one before that.
func newAckOrder(bySubscriber bool) *ackOrder {
	o := &ackOrder{}
	o.known.Store(bySubscriber)
	o.gated.Store(bySubscriber)
	return o
}

func (o *ackOrder) mayAckFirst() bool { return o.ackFirst.Load() || !o.known.Load() }

// guard keeps middleware outside the gate from committing a message that the gate has not let through.
//
// Watermill marks a message at its ack, and takes the next one when the mark returns. So the guard
// makes the mark of a message that is at a gate wait, which stops the partition as a hold should.
type guard struct {
	lease *lease
	// session is nil if there is no group, and so no mark.
	session sarama.ConsumerGroupSession
	order   *ackOrder

	mu      sync.Mutex
	changed sync.Cond
	// busy has the gates that have a message. Each takes one at a time.
	busy []*Partition
	// reached is the highest offset that has come to any gate, and marked the highest that was marked. Both start at -1.
	reached, marked int64
	// unreached is the first offset that was marked before it had come to a gate, or -1.
	unreached int64
	// expecting means that a look at whether any message has come is due. It is for a lease with no group.
	expecting bool
}

func (g *guard) init(l *lease) {
	g.lease = l
	g.order = &ackOrder{}
	g.changed.L = &g.mu
	g.reached = -1
	g.marked = -1
	g.unreached = -1
}

// watch puts the guard in charge of a session's marks.
func (g *guard) watch(session sarama.ConsumerGroupSession, order *ackOrder) {
	g.session = session
	g.order = order
}

func (g *guard) hasGroup() bool { return g.session != nil }

// enter waits until the gate has no other message. It reports whether this one was marked before any gate saw it.
func (g *guard) enter(p *Partition, offset int64, acked bool) (marked bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for slices.Contains(g.busy, p) {
		g.changed.Wait()
	}
	g.busy = append(g.busy, p)
	if offset > g.reached {
		g.reached = offset
		g.learn(acked)
		g.changed.Broadcast()
	}
	markedUnseen := g.unreached >= 0 && g.unreached <= offset && offset <= g.marked
	return markedUnseen && g.order.ackFirst.Load()
}

// pass notes an unacked message that the judge lets through at once, and reports whether it did.
// It leaves a lease's first message to enter, which learns from that.
func (g *guard) pass(j judge.Judge, offset int64) bool {
	g.mu.Lock()
	passed := len(g.busy) == 0 && g.reached >= 0 && j.Pass(offset)
	if passed {
		g.reached = max(g.reached, offset)
		g.changed.Broadcast()
	}
	g.mu.Unlock()
	return passed
}

// learn is called when a message comes to a gate for the first time.
func (g *guard) learn(acked bool) {
	if acked {
		g.order.ackFirst.Store(true)
	}
	if !g.order.gated.Load() {
		g.order.gated.Store(true)
		g.order.known.Store(true)
		for _, p := range g.lease.partitions() {
			p.hideNoMiddleware()
		}
	}
}

func (g *guard) leave(p *Partition) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.busy = slices.DeleteFunc(g.busy, func(other *Partition) bool { return other == p })
	g.changed.Broadcast()
}

// mark marks a message that was acked, unless a gate gives it up or has done so before.
func (g *guard) mark(record *sarama.ConsumerMessage, metadata string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reached < record.Offset && g.order.mayAckFirst() {
		g.awaitArrival(record.Offset)
	}
	for len(g.busy) > 0 {
		g.changed.Wait()
	}
	gates := g.lease.partitions()
	// The user's tracer may have shown Watermill another context than the session's.
	if g.lease.marking.Err() != nil {
		return
	}
	for _, p := range gates {
		if g.reached < record.Offset && p.mustPass() {
			p.givenUp.add(record.Offset)
			p.restart(record.Offset, errCopySwallowed)
			return
		}
		if p.givenUp.isDue(record.Offset) {
			p.restart(record.Offset, errSwallowed)
			return
		}
	}
	if g.reached < record.Offset && g.unreached < 0 {
		g.unreached = record.Offset
	}
	if !g.order.gated.Load() {
		for _, p := range gates {
			p.showNoMiddleware(record.Offset)
		}
	}
	g.marked = record.Offset
	g.session.MarkMessage(record, metadata)
}

// mustPass reports whether each message of the partition has to come to the gate's middleware.
func (p *Partition) mustPass() bool {
	return p.Reader.Topic == p.attachment.config.RecheckTopic && !p.BySubscriber()
}

// awaitArrival waits for a message that may be on its way to a gate. If it doesn't come,
// other middleware has taken it, or its handler has no gate.
func (g *guard) awaitArrival(offset int64) {
	over := false
	timer := time.AfterFunc(arrivalPatience, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		over = true
		g.changed.Broadcast()
	})
	defer timer.Stop()
	for g.reached < offset && !over {
		g.changed.Wait()
	}
	if g.reached < offset {
		g.order.known.Store(true)
	}
}

// expect is called as Watermill takes a record with no group. No mark will then show
// that the handler has no gate, so the guard looks a little later whether a message has come.
func (g *guard) expect(p *Partition, offset int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reached >= 0 || g.expecting {
		return
	}
	g.expecting = true
	time.AfterFunc(noMiddlewareAfter, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.expecting = false
		if g.reached < 0 && !p.Revoked() {
			p.showNoMiddleware(offset)
		}
	})
}

// unmark takes the mark back to an offset, and lets no other follow.
func (g *guard) unmark(offset int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lease.stopMarking()
	g.session.ResetOffset(g.lease.topic, g.lease.partition, offset, "")
}
