package core

import (
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// This file says what an outage means for a message that is being judged.

// find returns an outage of one of a dependency's groups that matches, or nil. A binding one comes first.
func (o *outages) find(d *dependency, matches func(*outage) bool) (found *outage) {
	for _, g := range o.ongoing {
		if !matches(g) || !d.has(g.group) {
			continue
		}
		if found == nil || g.binding {
			found = g
		}
	}
	return found
}

// pausing returns the dependency's outage whose pause is under way, or nil.
func (o *outages) pausing(d *dependency, now time.Time) *outage {
	return o.find(d, func(g *outage) bool { return g.until.After(now) })
}

// bypassed is called for a message that may go. It returns the dependency's outage that the message goes ahead of, or nil.
//
// A message that a waiver or its age has freed of a group doesn't call it again when the pause is over.
// With two groups that hang, each one's pause would end during the call to the other, for ever.
func (msg *Message) bypassed(d *dependency, now time.Time) *outage {
	o := &msg.Cursor.outages
	if g := o.pausing(d, now); g != nil {
		return g
	}
	if len(o.reported) == 0 {
		return nil
	}
	stale := !o.stuckSince.IsZero() && msg.isStale(now)
	if !stale && !msg.topic.waives(d, now) {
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
func (msg *Message) isStale(now time.Time) bool {
	limit := msg.topic.watch.staleAfter
	byArrival := now.Sub(msg.Since) >= limit
	byTimestamp := hasTimestamp(msg.timestamp) && now.Sub(msg.timestamp) >= limit
	return limit > 0 && (byArrival || byTimestamp)
}

// explain returns a verdict that names the outage. It returns v unchanged
// if the outage is nil, or if the readings show trouble of their own.
func (g *outage) explain(d *dependency, v reading.Verdict) reading.Verdict {
	if g == nil || !v.State.Ordinary() {
		return v
	}
	if s := d.stageOf(g.group); s.Stage != v.Stage {
		v = reading.Verdict{Stage: s.Stage, Partition: v.Partition, Committed: reading.None, End: reading.None}
	}
	v.State = reading.Unavailable
	v.Err = g.cause
	return v
}
