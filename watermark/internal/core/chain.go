package core

import (
	"slices"
	"time"
)

// A chain carries marks through its links. A mark is a candidate watermark, an
// offset for each partition of the held topic: the first stage's commits, or
// with an origin the held topic's own ends. A link that is given a mark reads
// its topic's ends afterwards. All that was derived from the mark lies below
// this target, so once the link's group has passed it, the mark moves on. A mark
// that leaves the last link is the watermark.

// maxTargets bounds a link's memory, however long its group is down.
const maxTargets = 16

type link struct {
	topic  *topic
	ledger *ledger // Nil in the link that makes marks from the held topic's ends.

	input    []int64   // The latest mark to arrive. Marks are never changed, only replaced.
	aimed    []int64   // The latest mark to have been given a target.
	targets  []target  // Oldest first.
	passedAt time.Time // When the latest target that the group passed was taken.

	ends     []int64
	readAt   time.Time // When the request for ends was begun.
	askedAt  time.Time // The same for the latest request, answered or not.
	wantedAt time.Time
	fault    *Fault

	tails    []tail
	probedAt time.Time
}

type target struct {
	mark, ends []int64
	takenAt    time.Time
	short      int32 // The group has passed ends on all partitions below this one.
}

// reset drops every mark, since something that they rested on has fallen.
func (r *Route) reset() { r.retract(time.Time{}) }

// retract drops the marks that rest on a target taken at the given time or later.
// A mark's targets are taken in order, so its last tells. The older ones stay,
// or a stage with a long backlog would have to reach the live end first.
func (r *Route) retract(since time.Time) {
	r.generation++
	for i, k := range r.links {
		k.input, k.aimed = nil, nil
		k.targets = slices.DeleteFunc(k.targets, func(t target) bool { return !t.takenAt.Before(since) })
		if i == len(r.links)-1 && !k.passedAt.Before(since) {
			r.watermark = nil
		}
	}
}

// advance moves each mark as far as the readings allow.
func (r *Route) advance() {
	if !r.IsChain() {
		return
	}
	var mark []int64
	if !r.origin {
		mark = r.commits()
	}
	for _, k := range r.links {
		if mark != nil {
			k.input = mark
		}
		mark = k.pass()
	}
	if mark != nil {
		r.watermark = mark
	}
	r.Bell.Ring()
}

// commits returns the first stage's commits as a mark, or nil if they are no news.
func (r *Route) commits() []int64 {
	var mark []int64
	last := r.links[0].input
	for p := range r.ledgers[0].cells {
		if committed, ok := r.ledgers[0].believed(p); ok && committed > at(last, int32(p)) {
			if mark == nil {
				mark = slices.Repeat([]int64{None}, len(r.ledgers[0].cells))
				copy(mark, last)
			}
			mark[p] = committed
		}
	}
	return mark
}

// pass removes the targets that the group has passed, and returns the latest one's mark.
func (k *link) pass() []int64 {
	if k.ledger == nil {
		return k.aimed
	}
	var mark []int64
	passed := 0
	for i := range k.targets {
		t := &k.targets[i]
		for int(t.short) < len(t.ends) && k.position(int(t.short)) >= t.ends[t.short] {
			t.short++
		}
		if int(t.short) == len(t.ends) {
			mark, passed, k.passedAt = t.mark, i+1, t.takenAt
		}
	}
	k.targets = slices.Delete(k.targets, 0, passed)
	return mark
}

// aim adds a target. When there are too many it drops the one whose neighbours
// are closest in time, so that the steps stay even. The oldest always stays,
// or a slow group would never reach one.
func (k *link) aim(mark, ends []int64, now time.Time) {
	k.aimed = mark
	k.targets = append(k.targets, target{mark: mark, ends: ends, takenAt: now})
	if len(k.targets) <= maxTargets {
		return
	}
	gap := func(i int) time.Duration { return k.targets[i+1].takenAt.Sub(k.targets[i-1].takenAt) }
	drop := 1
	for i := 2; i < len(k.targets)-1; i++ {
		if gap(i) < gap(drop) {
			drop = i
		}
	}
	k.targets = slices.Delete(k.targets, drop, drop+1)
}

func (r *Route) judgeChain(q Query, now time.Time) Verdict {
	first := r.ledgers[0]
	var v Verdict
	if r.origin {
		v = first.reading(first.broken, q.NotBefore, now)
		if source := r.links[0]; v.State == Clear && !v.fail(r.held.fault) && !source.readAt.After(q.NotBefore) {
			v.State = Unread
			v.fail(source.fault)
		}
		if v.State == Clear && int(q.Partition) >= r.held.partitions {
			v.fail(r.held.lacks(q.Partition))
		}
	} else {
		v = first.reached(q.Partition, q.needed(), q.NotBefore, q.Since, now)
	}
	// A stage that can't be read may have been rewound, so it holds even what it had passed.
	for _, l := range r.ledgers[1:] {
		if v.State != Clear && v.State != Behind {
			break
		}
		if later := l.reading(l.broken, q.NotBefore, now); later.State != Clear {
			return later
		}
	}
	if v.State != Clear || q.Offset == None || q.Offset < at(r.watermark, q.Partition) {
		return v
	}
	return r.explain(q, v, now)
}

// explain names the furthest link that a mark above the message has reached.
func (r *Route) explain(q Query, v Verdict, now time.Time) Verdict {
	for _, k := range slices.Backward(r.links) {
		for _, t := range k.targets {
			if q.Offset < at(t.mark, q.Partition) {
				return k.short(t, q.Since, now)
			}
		}
		if k.ledger != nil && q.Offset >= at(k.input, q.Partition) {
			continue
		}
		if k.ledger != nil {
			v = k.ledger.reading(0, time.Time{}, now)
		}
		v.State = Behind // The link is about to read its ends.
		if !v.fail(k.fault) && k.aimed == nil {
			v.State = Unread
		}
		return v
	}
	v.State = Unread
	return v
}
