package core

import (
	"math/rand/v2"
	"time"
)

// A pause doubles with each report, from firstPause to longestPause.
const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
)

// outage is one group that doesn't answer, as one cursor sees it.
//
// A commit says that a group has handled a message, not that its API can answer. Only a handler can
// know that, so it reports the group as unavailable. The group then holds the cursor's partition for a
// pause, after which the next delivery tries it again.
//
// What that delivery did with the group, and what became of its message, decide how the outage goes on:
//
//	the delivery  the message is acked                the message comes back
//	notCalled     it goes on                          it goes on
//	called        it ends                             it ends, unless another group was reported
//	reported      it ends, or pauses if ackedBefore   it pauses
type outage struct {
	group string
	cause error
	// latest is what the latest delivery did with the group.
	latest call
	// pause is the length of the latest pause, which ends at until. Both are zero before the first.
	pause time.Duration
	until time.Time
	// binding means that the message had gone early for the group, and was reported all the same.
	// To release it early again would not help, so nothing lifts the pause.
	binding bool
	// ackedBefore means that the message before was reported for the group, and then acked.
	ackedBefore bool
}

// call is what a delivery did with a group that has an outage.
type call int

const (
	// notCalled means that the delivery is held, or went early for the group.
	notCalled call = iota
	// called means that the delivery may have called the group, and has no report of it.
	called
	// reported means that the handler has reported the group for this delivery.
	reported
)

// setCalled notes whether the latest delivery may call the group. A report stands until it has started its pause.
func (g *outage) setCalled(mayCall bool) {
	switch {
	case g.latest == reported:
	case mayCall:
		g.latest = called
	default:
		g.latest = notCalled
	}
}

// fail takes a report on the latest delivery.
func (g *outage) fail(cause error) {
	g.cause = cause
	g.latest = reported
}

// unbind is called when a message that lacked the group was acked with no report. A waiver may lift the pause again.
func (g *outage) unbind() { g.binding = false }

// startPause doubles the group's pause. Up to a fifth is left off at random, so that partitions don't try in step.
func (g *outage) startPause(binding bool, jitter *rand.Rand, now time.Time) {
	g.pause = min(max(2*g.pause, firstPause), longestPause)
	leftOff := time.Duration(jitter.Int64N(int64(g.pause / 5)))
	g.until = now.Add(g.pause - leftOff)
	g.binding = binding
	g.latest = notCalled
}
