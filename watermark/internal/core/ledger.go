package core

import (
	"fmt"
	"time"
)

// ledger holds one group's commits on one topic.
type ledger struct {
	group  *Group
	topic  *topic
	cells  []cell // One for each partition.
	broken int32  // A partition that the latest reading failed on, or else 0.
	routes []*Route
}

type cell struct {
	committed int64     // As last read, with no running maximum.
	readAt    time.Time // When that reading was begun.
	fault     *Fault    // Of the latest reading, for this partition alone.
	movedAt   time.Time
	tickAt    time.Time // When the pace last placed a commit closely.
	fellFrom  int64     // The partition counts as rewound while committed is below this.

	audit
}

func (l *ledger) readable() bool { return len(l.cells) > 0 && l.topic.fault == nil }

func (l *ledger) grow(now time.Time) {
	for len(l.cells) < l.topic.partitions {
		l.cells = append(l.cells, cell{committed: None, fellFrom: None, audit: audit{end: None}})
		l.group.demand(now)
	}
}

// record takes a reading, and reports whether it was free of errors.
func (l *ledger) record(offsets []Offset, askedAt, now time.Time) bool {
	whole, fell := true, false
	l.broken = 0
	for p, o := range offsets {
		c := &l.cells[p]
		if c.fault = faultOf(o.Err); c.fault != nil {
			whole, l.broken = false, int32(p)
			continue
		}
		committed := max(o.Offset, None)
		l.group.pace.saw(c, committed)
		if committed != c.committed {
			if committed < c.committed {
				fell = true
				if c.vouched() {
					c.fellFrom = max(c.fellFrom, c.committed)
				}
			}
			c.committed, c.movedAt = committed, now
			c.doubt()
		}
		c.readAt = askedAt
		l.group.board.Audit.consider(c)
	}
	if fell {
		l.resetRoutes()
	}
	return whole
}

func (l *ledger) resetRoutes() {
	for _, r := range l.routes {
		r.reset()
	}
}

// reading is Clear if the partition has a reading that is whole and new enough.
func (l *ledger) reading(p int32, notBefore, now time.Time) Verdict {
	v := Verdict{State: Clear, Stage: Stage{l.topic.name, l.group.Name}, Partition: p, Committed: None, End: None}
	known := p >= 0 && int(p) < len(l.cells)
	if known {
		c := &l.cells[p]
		v.Committed, v.End, v.ReadAt = c.committed, c.end, c.readAt
	}
	switch b := l.group.board; {
	case b.closed:
		v.State = Closed
	case v.fail(l.topic.fault):
	case !known && l.topic.describedAt.After(notBefore):
		v.fail(l.topic.lacks(p))
	case !known:
		v.State = Unread
	case v.fail(l.group.fault), v.fail(l.cells[p].fault):
	case !v.ReadAt.IsZero() && now.Sub(v.ReadAt) > b.maxAge:
		v.State, v.Err = Unreachable, fmt.Errorf("the latest reading is older than MaxAge (%s)", b.maxAge)
	case !v.ReadAt.After(notBefore):
		v.State = Unread
	}
	return v
}

// reached is Clear if the group is known to have committed needed or more.
// With needed at 0, it says only whether the partition is in good order.
func (l *ledger) reached(p int32, needed int64, notBefore, since, now time.Time) Verdict {
	v := l.reading(p, notBefore, now)
	v.Needed = needed
	if v.State != Clear {
		return v
	}
	switch c := &l.cells[p]; {
	case c.beyondEnd:
		v.State, v.Err = BeyondEnd, fmt.Errorf("the partition ended at %d", c.end)
	case c.committed == None:
		v.State = NeverCommitted
	case c.committed < c.fellFrom && (c.committed < needed || needed == 0):
		v.State, v.Err = Rewound, fmt.Errorf("it had committed %d", c.fellFrom)
	case c.committed < needed && now.Sub(latest(c.movedAt, since)) > StallAfter:
		v.State = Stalled
	case c.committed < needed:
		v.State = Behind
	case !c.auditedAt.After(notBefore) && !v.fail(c.auditFault):
		v.State = Unread
	}
	return v
}

// believed returns the partition's commit, if it can be built on.
func (l *ledger) believed(p int) (int64, bool) {
	if p >= len(l.cells) || l.group.fault != nil || l.cells[p].fault != nil || !l.cells[p].vouched() {
		return None, false
	}
	return l.cells[p].committed, true
}
