package core

import (
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// shownFor is how long after a pause the status shows an outage that no message has tried since,
// as when a waiver lets each one go early. The next report still goes on from that pause.
const shownFor = 10 * time.Second

// find returns an outage of one of a dependency's groups that matches, or nil. A binding one comes first.
func (o *outages) find(d *dependency, matches func(*outage) bool) (found *outage) {
	for _, g := range o.groups {
		if matches(g) && d.has(g.group) && (found == nil || g.binding) {
			found = g
		}
	}
	return found
}

// pausing returns the dependency's outage whose pause is under way, or nil.
func (o *outages) pausing(d *dependency, now time.Time) *outage {
	return o.find(d, func(g *outage) bool { return g.until.After(now) })
}

// shown returns the outage that the status gives for a dependency, or nil.
func (o *outages) shown(d *dependency, now time.Time) *outage {
	if g := o.pausing(d, now); g != nil {
		return g
	}
	since := o.stuckSince
	if since.IsZero() {
		since = now.Add(-shownFor)
	}
	return o.find(d, func(g *outage) bool { return g.failed || g.until.After(since) })
}

// bypassed returns the dependency's outage that a message which may go goes ahead of, or nil.
//
// A message that a waiver or its age has freed of a group doesn't call it again when the pause is over.
// With two groups that hang, each one's pause would end during the call to the other, for ever.
func (h *Message) bypassed(d *dependency, now time.Time) *outage {
	o := &h.Cursor.outages
	if g := o.pausing(d, now); g != nil {
		return g
	}
	if len(o.reported) == 0 {
		return nil
	}
	stale := !o.stuckSince.IsZero() && h.isStale(now)
	if !stale && !h.cover.waives(d, now) {
		return nil
	}
	for _, group := range slices.Sorted(maps.Keys(o.reported)) {
		if d.has(group) {
			return &outage{group: group, cause: o.reported[group]}
		}
	}
	return nil
}

// isStale reports whether the message is older than ReleaseStaleAfter, by its arrival or by its timestamp.
func (h *Message) isStale(now time.Time) bool {
	limit := h.cover.watch.staleAfter
	byArrival := now.Sub(h.Since) >= limit
	byTimestamp := known(h.timestamp) && now.Sub(h.timestamp) >= limit
	return limit > 0 && (byArrival || byTimestamp)
}

// explain makes the outage the verdict, unless the readings show trouble of their own. The outage may be nil.
func (g *outage) explain(d *dependency, v *reading.Verdict) {
	if g == nil || !v.State.Ordinary() {
		return
	}
	if s := d.stageOf(g.group); s.Stage != v.Stage {
		*v = reading.Verdict{Stage: s.Stage, Partition: v.Partition, Committed: reading.None, End: reading.None}
	}
	v.State = reading.Unavailable
	v.Err = g.cause
}
