package claim

import (
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/middleware/internal/judge"
)

// arrivalPatience is how long the mark of a message waits for that message to reach the gate.
const arrivalPatience = time.Second

// noOffset stands for an offset that there is none of yet. It is below every real one.
const noOffset int64 = -1

// guard keeps middleware outside the gate from committing a message that the gate has not let through.
//
// Watermill marks a message at its ack, and takes the next one when the mark returns. So a mark that
// waits stops the partition, as a hold should. What a mark does depends on where its message is:
//
//	the message                            the mark
//	has passed the gate                    goes through
//	is at a gate                           waits until it has left, and is dropped if it was given up
//	may be on its way, as with InstantAck  waits for it to come, for arrivalPatience at most
//	has not come, and must                 is dropped, and the claim starts again from there
//	has not come, and need not             goes through, since other middleware may filter messages
//
// In the last case the message may still come. If it then has to wait, unmark takes the mark back.
type guard struct {
	lease *lease
	// session is nil if there is no group, and so no mark.
	session sarama.ConsumerGroupSession
	order   *ackOrder

	mu sync.Mutex
	// changed is signalled when reached rises, and when a gate leaves busy.
	changed sync.Cond
	// busy has the gates that have a message. Each takes one at a time.
	busy []*Partition
	// reached is the highest offset that has come to any gate.
	reached int64
	// marked is the highest offset that was marked.
	marked int64
	// unreached is the first offset that was marked before it had come to a gate.
	unreached int64
	// expecting means that a look at whether any message has come is due. It is for a lease with no group.
	expecting bool
}

func (g *guard) init(l *lease) {
	g.lease = l
	g.order = &ackOrder{}
	g.changed.L = &g.mu
	g.reached = noOffset
	g.marked = noOffset
	g.unreached = noOffset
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
	markedUnseen := g.unreached != noOffset && g.unreached <= offset && offset <= g.marked
	return markedUnseen && g.order.acksFirst()
}

// pass notes an unacked message that the judge lets through at once, and reports whether it did.
// It leaves a lease's first message to enter, which learns from that.
func (g *guard) pass(j judge.Judge, offset int64) bool {
	g.mu.Lock()
	passed := len(g.busy) == 0 && g.reached != noOffset && j.Pass(offset)
	if passed {
		g.reached = max(g.reached, offset)
		g.changed.Broadcast()
	}
	g.mu.Unlock()
	return passed
}

// learn is called when a message comes to a gate for the first time.
func (g *guard) learn(acked bool) {
	first := g.order.came(acked)
	if !first {
		return
	}
	for _, p := range g.lease.partitions() {
		p.hideNoMiddleware()
	}
}

// leave undoes enter, and lets a mark that waits go on.
func (g *guard) leave(p *Partition) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.busy = slices.DeleteFunc(g.busy, func(other *Partition) bool { return other == p })
	g.changed.Broadcast()
}

// mark takes Watermill's mark of a message that was acked. The type's comment has the cases.
func (g *guard) mark(record *sarama.ConsumerMessage, metadata string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.awaitGates(record.Offset)
	// Watermill checks this too, but the user's tracer may have shown it another context than the session's.
	givenUp := g.lease.marking.Err() != nil
	if givenUp {
		return
	}

	came := g.reached >= record.Offset
	gates := g.lease.partitions()
	for _, p := range gates {
		swallowed := p.restartIfSwallowed(record.Offset, came)
		if swallowed {
			return
		}
	}
	if !came && g.unreached == noOffset {
		g.unreached = record.Offset
	}
	if !g.order.isGated() {
		for _, p := range gates {
			p.showNoMiddleware(record.Offset)
		}
	}
	g.marked = record.Offset
	g.session.MarkMessage(record, metadata)
}

// awaitGates returns once no gate has a message, and the one at the offset isn't expected at any.
func (g *guard) awaitGates(offset int64) {
	if g.reached < offset && g.order.mayAckFirst() {
		g.awaitArrival(offset)
	}
	for len(g.busy) > 0 {
		g.changed.Wait()
	}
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
		g.order.neverCame()
	}
}

// expect is called as Watermill takes a record with no group. No mark will then show
// that the handler has no gate, so the guard looks a little later whether a message has come.
func (g *guard) expect(p *Partition, offset int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reached != noOffset || g.expecting {
		return
	}
	g.expecting = true
	time.AfterFunc(noMiddlewareAfter, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.expecting = false
		if g.reached == noOffset && !p.Revoked() {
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
