package core

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// This file begins and ends a cursor's outages, as the table in outage.go says.

// rememberedFor is how long a waived group's outage can go on where it left off.
// The message that ended it may have made no call at all.
const rememberedFor = 10 * time.Second

// outages is what a cursor knows of groups that don't answer.
type outages struct {
	// ongoing has one outage for each such group, and ended has each group's latest that is over.
	ongoing []*outage
	ended   map[string]endedOutage

	// The other fields are about the latest message to arrive.

	// reported has the cause for each group that any of the message's deliveries was reported for.
	reported map[string]error
	// stuckSince is when the message was first reported. It is zero again once the message fails with no report.
	stuckSince time.Time
	// try is the message while it is stuck and with its handler. The status shows it as held all the same.
	try *Message
	// lacked has the dependencies that the message's latest delivery went early for.
	lacked []*dependency
}

// endedOutage is what the group's next outage may go on from.
type endedOutage struct {
	pause       time.Duration
	ackedBefore bool
	// at is when the outage ended, and arrival is the cursor's count of messages then.
	at      time.Time
	arrival uint64
}

// Unavailable takes a handler's report that a group didn't answer for the message at an offset. It fails if
// no dependency has the group. The status shows the report at once, and the pause begins when the message comes back.
func (m *Machine) Unavailable(c *CursorState, offset int64, group string, cause error, now time.Time) error {
	hasGroup := func(d *dependency) bool { return d.has(group) }
	if !slices.ContainsFunc(c.Topic.dependencies, hasGroup) {
		return fmt.Errorf("group %.300q is not a dependency on topic %q", group, c.Topic.Name)
	}
	if offset == c.latest && !c.closed {
		c.unavailable(group, cause, now)
	}
	return nil
}

// Acked takes the ack of the message at an offset. It reports whether an outage goes on, so that the next ack matters too.
func (m *Machine) Acked(c *CursorState, offset int64, now time.Time) (inOutage bool) {
	if offset == c.latest {
		c.acked(m.jitter, now)
	}
	return c.outages.any()
}

// unavailable takes a report on the latest message.
func (c *CursorState) unavailable(group string, cause error, now time.Time) {
	o := &c.outages
	o.findOrBegin(group, c.Topic.watch.Waived(group, now), c.arrivals, now).fail(cause)
	o.report(group, cause, now)
	if o.try == nil {
		q := reading.Query{Partition: c.Partition, Offset: c.latest, NotBefore: c.notBefore, Since: o.stuckSince}
		o.try = NewMessage(c, q, time.Time{})
	}
	c.passable = passableRun{}
	c.Topic.Report.noteOutages(c)
}

// acked is called when the latest message was acked, which ends the outage of each group that it called.
//
// A message that is reported and then acked was either retried with success or swallowed, as by a
// poison queue. One alone ends the outage too. From the second in a row, each starts a pause.
func (c *CursorState) acked(jitter *rand.Rand, now time.Time) {
	o := &c.outages
	if !o.any() {
		o.forgetLacked()
		return
	}
	for _, g := range slices.Clone(o.ongoing) {
		switch {
		case g.latest == reported && g.ackedBefore:
			g.startPause(o.lacks(g.group), jitter, now)
		case g.latest == reported:
			o.end(g, true, c.arrivals, now)
		case g.latest == called:
			// Under a waiver this message may have made no call, so it doesn't break a row of reported ones.
			rowGoesOn := g.ackedBefore && c.Topic.watch.Waived(g.group, now)
			o.end(g, rowGoesOn, c.arrivals, now)
		default:
			g.unbind()
		}
	}
	o.forgetMessage()
	c.Topic.Report.noteOutages(c)
}

// cameBack is called when the latest message arrives again. It starts a pause for each group that was
// reported. If none was, the message failed for another reason, and the groups that it called have answered.
func (c *CursorState) cameBack(jitter *rand.Rand, now time.Time) {
	o := &c.outages
	anyReported := slices.ContainsFunc(o.ongoing, func(g *outage) bool { return g.latest == reported })
	for _, g := range slices.Clone(o.ongoing) {
		switch {
		case g.latest == reported:
			g.startPause(o.lacks(g.group), jitter, now)
		case g.latest == called && !anyReported:
			o.end(g, g.ackedBefore, c.arrivals, now)
		}
		g.setCalled(false)
	}
	if !anyReported {
		o.unstick()
	}
	c.Topic.Report.noteOutages(c)
}

// dropOutages is called when a message is given up, or the cursor ends. The partition's next owner finds out for itself.
func (c *CursorState) dropOutages() {
	c.outages = outages{}
	c.Topic.Report.noteOutages(c)
}

// findOrBegin returns the group's outage. If it has none, one begins, and may go on from the one before.
func (o *outages) findOrBegin(group string, waived bool, arrival uint64, now time.Time) *outage {
	for _, g := range o.ongoing {
		if g.group == group {
			return g
		}
	}
	g := &outage{group: group}
	before := o.ended[group]
	remembered := waived && now.Sub(before.at) < rememberedFor
	nextInRow := arrival == before.arrival+1
	if remembered {
		g.pause = before.pause
	}
	if remembered || nextInRow {
		g.ackedBefore = before.ackedBefore
	}
	o.ongoing = append(o.ongoing, g)
	return g
}

// end ends an outage, and keeps what the group's next one may need.
func (o *outages) end(g *outage, ackedBefore bool, arrival uint64, now time.Time) {
	o.ongoing = without(o.ongoing, g)
	if o.ended == nil {
		o.ended = map[string]endedOutage{}
	}
	o.ended[g.group] = endedOutage{pause: g.pause, ackedBefore: ackedBefore, at: now, arrival: arrival}
}

// report keeps a report with the latest message, which is stuck from then on.
func (o *outages) report(group string, cause error, now time.Time) {
	if o.reported == nil {
		o.reported = map[string]error{}
	}
	o.reported[group] = cause
	o.stuckSince = cmp.Or(o.stuckSince, now)
}

// unstick is called when the latest message has failed with no report.
func (o *outages) unstick() {
	o.stuckSince = time.Time{}
	o.try = nil
}

// forgetMessage drops all that is about the latest message.
func (o *outages) forgetMessage() { *o = outages{ongoing: o.ongoing, ended: o.ended} }

// heldAgain is called when a delivery is held, and so no longer with its handler.
func (o *outages) heldAgain() { o.try = nil }

// forgetLacked is called when the latest delivery was acked, or a new one passes with no mark.
func (o *outages) forgetLacked() { o.lacked = nil }

// released is called when a delivery may go, early or not. It may call each group that it doesn't lack.
func (o *outages) released(msg *Message, early *EarlyRelease) {
	o.try = nil
	o.lacked = nil
	if early != nil {
		for _, behind := range early.Behind {
			// A clear dependency is only unproven, and the handler calls it as usual.
			if behind.State != reading.Clear {
				o.lacked = append(o.lacked, behind.Report.dependency)
			}
		}
	}
	stuck := !o.stuckSince.IsZero()
	for _, g := range o.ongoing {
		mayCall := !o.lacks(g.group)
		g.setCalled(mayCall)
		if stuck && (mayCall || g.binding) {
			o.try = msg
		}
	}
}

// any reports whether an outage goes on, or the latest message has been reported.
func (o *outages) any() bool { return len(o.ongoing) > 0 || len(o.reported) > 0 }

// lacks reports whether the latest delivery went early for a group.
func (o *outages) lacks(group string) bool {
	return slices.ContainsFunc(o.lacked, func(d *dependency) bool { return d.has(group) })
}
