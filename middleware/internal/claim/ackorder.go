package claim

import "sync/atomic"

// ackOrder is what one subscription has shown of its middleware: whether that acks a message
// before the gate has it, as InstantAck does. It outlasts the subscription's leases, and is safe for concurrent use.
type ackOrder struct {
	// known is true once a message has come to a gate, or has failed to come in time.
	known atomic.Bool
	// ackFirst is true once a message has come to a gate that was acked already.
	ackFirst atomic.Bool
	// gated is true once any message has come to a gate. Until then the handler may lack the middleware.
	gated atomic.Bool
}

// newAckOrder takes whether the gate's subscriber holds the messages. Nothing can ack one before that.
func newAckOrder(bySubscriber bool) *ackOrder {
	o := &ackOrder{}
	o.known.Store(bySubscriber)
	o.gated.Store(bySubscriber)
	return o
}

// came takes a message that has come to a gate, and reports whether it is the subscription's first to do so.
func (o *ackOrder) came(acked bool) (first bool) {
	if acked {
		o.ackFirst.Store(true)
	}
	if o.gated.Load() {
		return false
	}
	o.gated.Store(true)
	o.known.Store(true)
	return true
}

// neverCame takes a message that was acked, and did not come to a gate in time.
func (o *ackOrder) neverCame() { o.known.Store(true) }

// isGated reports whether the subscription's messages are known to pass a gate.
func (o *ackOrder) isGated() bool { return o.gated.Load() }

// acksFirst reports whether the middleware has been seen to ack a message before the gate had it.
func (o *ackOrder) acksFirst() bool { return o.ackFirst.Load() }

// mayAckFirst reports whether it has been seen to, or nothing is known of it yet.
func (o *ackOrder) mayAckFirst() bool { return o.acksFirst() || !o.known.Load() }
