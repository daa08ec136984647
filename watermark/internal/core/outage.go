package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// A commit says that a group has handled a message, not that it can answer. Only a handler can
// know, so it reports that. The group then holds the cursor's partition for a pause, after which
// the next delivery is the try.
const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	// shownFor is how long after a pause the status shows an outage that no message has tried since,
	// as when a waiver lets each one go early. The next report still goes on from that pause.
	shownFor = 10 * time.Second
)

// outages is what a cursor knows of groups that don't answer.
type outages struct {
	groups []*outage
	// reports has the causes that were given for the latest delivery, by group. They count if it comes back.
	reports map[string]error
	// stuckSince is when the latest message first came back with a report, or else zero.
	stuckSince time.Time
	// try is that message while it is with its handler again. It shows as held all the same.
	try    *Hold
	lacked []*dependency // Those that the latest delivery went early for.
}

type outage struct {
	group string
	cause error
	pause time.Duration
	until time.Time
	// binding means that the message had gone early for the group, and was reported all the same. Nothing lifts its pause.
	binding bool
	tried   bool // By the latest delivery.
}

// Unavailable notes that a group didn't answer for the message at an offset. It fails if no dependency has the group.
func (c *Cursor) Unavailable(offset int64, group string, cause error) error {
	if !slices.ContainsFunc(c.Cover.dependencies, func(d *dependency) bool { return d.stageOf(group) != nil }) {
		return fmt.Errorf("group %.300q is not a dependency on topic %q", group, c.Cover.Topic)
	}
	if offset == c.previous && !c.closed {
		if c.outages.reports == nil {
			c.outages.reports = map[string]error{}
		}
		c.outages.reports[group], c.below = cause, 0
	}
	return nil
}

// Acked notes that the message at an offset was handled, which ends each outage that it tried.
// It reports whether any is left, or a report that has yet to count.
func (c *Cursor) Acked(offset int64) (troubled bool) {
	if o := &c.outages; offset == c.previous {
		*o = outages{groups: slices.DeleteFunc(o.groups, func(g *outage) bool { return g.tried })}
		for _, g := range o.groups {
			g.binding = false
		}
		c.Cover.listOutages(c)
	}
	return len(c.outages.groups)+len(c.outages.reports) > 0
}

// cameBack follows a message that arrives again, and starts a pause for each group that was reported.
func (t *Tracker) cameBack(c *Cursor, now time.Time) {
	o := &c.outages
	for _, group := range slices.Sorted(maps.Keys(o.reports)) {
		i := slices.IndexFunc(o.groups, func(g *outage) bool { return g.group == group })
		if i < 0 {
			i, o.groups = len(o.groups), append(o.groups, &outage{group: group})
		}
		g := o.groups[i]
		g.cause, g.pause = o.reports[group], min(max(2*g.pause, firstPause), longestPause)
		g.until = now.Add(g.pause - time.Duration(t.jitter.Int64N(int64(g.pause/5))))
		g.binding = slices.ContainsFunc(o.lacked, func(d *dependency) bool { return d.stageOf(group) != nil })
		o.stuckSince = cmp.Or(o.stuckSince, now)
	}
	for _, g := range o.groups {
		g.tried = false
	}
	o.reports = nil
	c.Cover.listOutages(c)
}

// released follows a delivery that may go, early or not.
func (o *outages) released(h *Hold, early *Early) {
	o.try, o.lacked = nil, nil
	if early != nil {
		for _, s := range early.Behind {
			o.lacked = append(o.lacked, s.Report.dependency)
		}
	}
	for _, g := range o.groups {
		g.tried = !slices.ContainsFunc(o.lacked, func(d *dependency) bool { return d.stageOf(g.group) != nil })
		if !o.stuckSince.IsZero() && (g.tried || g.binding) {
			o.try = h
		}
	}
}

// dropOutages follows a message that is given up, or the cursor's end. The partition's next owner finds out for itself.
func (c *Cursor) dropOutages() {
	c.outages = outages{}
	c.Cover.listOutages(c)
}

// pausing returns an outage of one of a dependency's groups whose pause ends after a given time, or nil. A binding one comes first.
func (o *outages) pausing(d *dependency, after time.Time) (found *outage) {
	for _, g := range o.groups {
		if g.until.After(after) && d.stageOf(g.group) != nil && (found == nil || g.binding) {
			found = g
		}
	}
	return found
}

// shown returns the outage that the status gives for a dependency, or nil.
func (o *outages) shown(d *dependency, now time.Time) *outage {
	if !o.stuckSince.IsZero() {
		return cmp.Or(o.pausing(d, now), o.pausing(d, o.stuckSince))
	}
	return o.pausing(d, now.Add(-shownFor))
}

// explain makes the outage the verdict, unless the readings show trouble of their own. The outage may be nil.
func (g *outage) explain(d *dependency, v *reading.Verdict) {
	if g == nil || !v.State.Ordinary() {
		return
	}
	if s := d.stageOf(g.group); s.Stage != v.Stage {
		*v = reading.Verdict{Stage: s.Stage, Partition: v.Partition, Committed: reading.None, End: reading.None}
	}
	v.State, v.Err = reading.Unavailable, g.cause
}

// listOutages keeps a cursor on the cover's list for as long as it has any.
func (c *Cover) listOutages(cursor *Cursor) {
	p := cursor.Partition
	if c.troubled[p] = without(c.troubled[p], cursor); len(cursor.outages.groups) > 0 {
		c.troubled[p] = append(c.troubled[p], cursor)
	} else if len(c.troubled[p]) == 0 {
		delete(c.troubled, p)
	}
}
