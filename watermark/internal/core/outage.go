package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// A commit says that a group has handled a message, not that it can answer. Only a handler can
// know, so it reports that. The group then holds the cursor's partition for a pause, after which
// the next delivery is the try. This file has what starts and ends an outage.
const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	// rememberedFor is how long a waived group's outage can go on where it left off. The message
	// that ended it may have made no call at all.
	rememberedFor = 10 * time.Second
)

// outages is what a cursor knows of groups that don't answer.
type outages struct {
	// groups has the outages that go on, and ended has each group's latest that is over.
	groups []*outage
	ended  map[string]endedOutage

	// The rest is about the latest message to arrive.

	// reported has the cause for each group that any of its deliveries was reported for.
	reported map[string]error
	// stuckSince is when it was first reported. It is zero again once it fails with no report.
	stuckSince time.Time
	// try is the message while it is stuck and with its handler. It shows as held all the same.
	try *Message
	// lacked has the dependencies that its latest delivery went early for.
	lacked []*dependency
}

// outage is one group that doesn't answer.
type outage struct {
	group string
	cause error
	// pause is the length of the latest pause, which ends at until. Both are zero before the first.
	pause time.Duration
	until time.Time
	// binding means that the message had gone early for the group, and was reported all the same. Nothing lifts its pause.
	binding bool
	// tried means that the latest delivery may have called the group, and failed that it was reported for it.
	tried, failed bool
	// ackedAfterReport means that the message before was reported for the group, and then acked.
	ackedAfterReport bool
}

// endedOutage is what the group's next outage may go on from.
type endedOutage struct {
	pause            time.Duration
	ackedAfterReport bool
	// It ended at this time, and with this of the cursor's arrivals.
	at      time.Time
	arrival uint64
}

// Unavailable notes that a group didn't answer for the message at an offset. It fails if no dependency has the group.
// The status shows the report at once, and the pause begins when the message comes back.
func (t *Machine) Unavailable(c *CursorState, offset int64, group string, cause error, now time.Time) error {
	if !slices.ContainsFunc(c.Cover.dependencies, func(d *dependency) bool { return d.has(group) }) {
		return fmt.Errorf("group %.300q is not a dependency on topic %q", group, c.Cover.Topic)
	}
	if offset != c.previous || c.closed {
		return nil
	}
	g := c.outageOf(group, now)
	g.cause = cause
	g.failed = true

	o := &c.outages
	if o.reported == nil {
		o.reported = map[string]error{}
	}
	o.reported[group] = cause
	o.stuckSince = cmp.Or(o.stuckSince, now)
	if o.try == nil {
		o.try = NewMessage(c, reading.Query{Partition: c.Partition, Offset: offset, NotBefore: c.notBefore, Since: o.stuckSince}, time.Time{})
	}
	c.below = 0
	c.Cover.listOutages(c)
	return nil
}

// outageOf returns the group's outage, and begins one if there is none.
func (c *CursorState) outageOf(group string, now time.Time) *outage {
	o := &c.outages
	if i := slices.IndexFunc(o.groups, func(g *outage) bool { return g.group == group }); i >= 0 {
		return o.groups[i]
	}
	g := &outage{group: group}
	before := o.ended[group]
	if c.Cover.watch.Waived(group, now) && now.Sub(before.at) < rememberedFor {
		g.pause = before.pause
		g.ackedAfterReport = before.ackedAfterReport
	} else if before.arrival+1 == c.arrivals {
		g.ackedAfterReport = before.ackedAfterReport
	}
	o.groups = append(o.groups, g)
	return g
}

// Acked notes that the message at an offset was acked, which ends each outage that it tried.
// It reports whether the next ack could change anything.
//
// A message that is reported and then acked was either retried with success or swallowed, as by a
// poison queue. One alone ends the outage too. From the second in a row, each starts a pause.
func (t *Machine) Acked(c *CursorState, offset int64, now time.Time) (troubled bool) {
	o := &c.outages
	if offset != c.previous {
		return o.any()
	}
	if !o.any() {
		o.lacked = nil
		return false
	}
	for _, g := range slices.Clone(o.groups) {
		switch {
		case g.failed && g.ackedAfterReport:
			t.startPause(c, g, now)
		case g.failed:
			g.ackedAfterReport = true
			c.endOutage(g, now)
		case g.tried:
			// Under a waiver this message may have made no call, so it doesn't break a row of reported ones.
			g.ackedAfterReport = g.ackedAfterReport && c.Cover.watch.Waived(g.group, now)
			c.endOutage(g, now)
		default:
			g.binding = false
		}
	}
	*o = outages{groups: o.groups, ended: o.ended}
	c.Cover.listOutages(c)
	return o.any()
}

// cameBack is called when the latest message arrives again. It starts a pause for each group
// that was reported. If none was, the message failed for another reason, and its tries count as good.
func (t *Machine) cameBack(c *CursorState, now time.Time) {
	o := &c.outages
	reported := slices.ContainsFunc(o.groups, func(g *outage) bool { return g.failed })
	for _, g := range slices.Clone(o.groups) {
		switch {
		case g.failed:
			t.startPause(c, g, now)
		case g.tried && !reported:
			c.endOutage(g, now)
		}
		g.tried = false
	}
	if !reported {
		o.stuckSince = time.Time{}
		o.try = nil
	}
	c.Cover.listOutages(c)
}

// startPause doubles the group's pause. Up to a fifth is left off at random, so that partitions don't try in step.
func (t *Machine) startPause(c *CursorState, g *outage, now time.Time) {
	g.pause = min(max(2*g.pause, firstPause), longestPause)
	g.until = now.Add(g.pause - time.Duration(t.jitter.Int64N(int64(g.pause/5))))
	g.binding = c.outages.lacks(g.group)
	g.failed = false
	g.tried = false
}

func (c *CursorState) endOutage(g *outage, now time.Time) {
	o := &c.outages
	o.groups = without(o.groups, g)
	if o.ended == nil {
		o.ended = map[string]endedOutage{}
	}
	o.ended[g.group] = endedOutage{pause: g.pause, ackedAfterReport: g.ackedAfterReport, at: now, arrival: c.arrivals}
}

// released is called when a delivery may go, early or not.
func (o *outages) released(h *Message, early *EarlyRelease) {
	o.try = nil
	o.lacked = nil
	if early != nil {
		for _, s := range early.Behind {
			// A clear dependency is only unproven, and the handler calls it as usual.
			if s.State != reading.Clear {
				o.lacked = append(o.lacked, s.Report.dependency)
			}
		}
	}
	for _, g := range o.groups {
		g.tried = !o.lacks(g.group)
		if !o.stuckSince.IsZero() && (g.tried || g.binding) {
			o.try = h
		}
	}
}

// dropOutages is called when a message is given up, or the cursor ends. The partition's next owner finds out for itself.
func (c *CursorState) dropOutages() {
	c.outages = outages{}
	c.Cover.listOutages(c)
}

// any reports whether an outage goes on, or the latest message has been reported.
func (o *outages) any() bool { return len(o.groups) > 0 || len(o.reported) > 0 }

// lacks reports whether the latest delivery went early for a group.
func (o *outages) lacks(group string) bool {
	return slices.ContainsFunc(o.lacked, func(d *dependency) bool { return d.has(group) })
}

// has reports whether any of the dependency's stages is the group's.
func (d *dependency) has(group string) bool { return d.stageOf(group) != nil }

// listOutages keeps a cursor on the cover's list for as long as it has any.
func (c *WatchedTopic) listOutages(cursor *CursorState) {
	p := cursor.Partition
	c.troubled[p] = without(c.troubled[p], cursor)
	if len(cursor.outages.groups) > 0 {
		c.troubled[p] = append(c.troubled[p], cursor)
	}
	if len(c.troubled[p]) == 0 {
		delete(c.troubled, p)
	}
}
