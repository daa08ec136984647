package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// shownFor is how long after a pause the status shows an outage that no message has tried since,
// as when a waiver lets each one go early. The next report still goes on from that pause.
const shownFor = 10 * time.Second

// DependencyStatus is where a dependency stands on a partition of the held topic. It becomes a watermark.Standing.
type DependencyStatus struct {
	reading.Verdict

	Report    *DependencyReport
	Watermark int64
	Waived    bool
	// Overtaken means that a message has gone early which the dependency isn't past yet.
	Overtaken bool
	// Holding is the message that the verdict is about, if the dependency holds it.
	Holding *Message
	// StalledFor is zero unless it holds that message as Stalled.
	StalledFor time.Duration
}

// Partitions returns how many partitions the topic is known to have.
func (r *TopicReport) Partitions() int { return len(r.topic.dependencies[0].heldTopic.Partitions()) }

// Held yields the messages that show as held: those that are, and those that try whether an outage is over.
func (r *TopicReport) Held(yield func(*Message) bool) {
	for msg := range r.topic.allHeld {
		if !yield(msg) {
			return
		}
	}
	for _, cursors := range r.inOutage {
		for _, c := range cursors {
			if try := c.outages.try; try != nil && !yield(try) {
				return
			}
		}
	}
}

// HeldSince returns the messages that show as held and arrived before a time, the longest held first.
func (r *TopicReport) HeldSince(before time.Time) (held []*Message) {
	for msg := range r.Held {
		if msg.Since.Before(before) {
			held = append(held, msg)
		}
	}
	slices.SortFunc(held, func(a, b *Message) int { return a.Since.Compare(b.Since) })
	return held
}

// Spec returns the dependency that the report is about.
func (r *DependencyReport) Spec() DependencySpec { return r.dependency.DependencySpec }

// Waived reports whether any of the dependency's groups is waived.
func (r *DependencyReport) Waived(now time.Time) bool { return r.topic.waives(r.dependency, now) }

// GaveUp reports whether the latest hold was cut short, or will be since the topic is closed.
func (r *DependencyReport) GaveUp() bool { return r.gaveUp || (r.topic.closed && r.topic.Holding()) }

// MissingTopics returns the dependency's topics that Kafka says don't exist.
func (r *DependencyReport) MissingTopics() (names []string) {
	for _, topic := range r.dependency.topics {
		if topic.Missing() {
			names = append(names, topic.Name)
		}
	}
	return names
}

// Judge says whether the dependency is past a message, whether or not it is waived.
func (r *DependencyReport) Judge(q reading.Query, now time.Time) reading.Verdict {
	return r.topic.judge(r.dependency, q, now)
}

// Holding reports whether the dependency holds a message that shows as held, and if so how it stands for that message.
func (r *DependencyReport) Holding(msg *Message, now time.Time) (DependencyStatus, bool) {
	q := msg.Query
	if o := r.overtaken[msg.Partition]; o != nil {
		// With ReleaseStaleAfter, no one hold lasts long enough to show a stall.
		q.Since = pace.Earliest(q.Since, o.latest.Since)
	}
	shown := r.shownOutage(msg.Cursor, now)
	v := shown.explain(r.dependency, r.Judge(q, now))

	triesAnother := shown == nil && msg == msg.Cursor.outages.try
	binding := shown != nil && shown.binding
	holds := binding || r.topic.holdsIn(r.dependency, v.State, now)
	if triesAnother || !holds {
		return DependencyStatus{}, false
	}

	status := r.status(v, msg.Partition, msg, now)
	status.StalledFor = r.stalledFor(v, msg, q.Since, now)
	if status.StalledFor > 0 {
		status.State = reading.Stalled
	}
	return status, true
}

// Current returns how the dependency stands on a partition. It is judged by the first of these that it
// isn't past: one of the held messages, in their order; the latest message that went early; or no message at all.
func (r *DependencyReport) Current(p int32, held []*Message, now time.Time) DependencyStatus {
	for _, msg := range held {
		if status, holding := r.Holding(msg, now); holding {
			return status
		}
	}

	var v reading.Verdict
	if o := r.overtaken[p]; o != nil {
		v = r.Judge(o.latest, now)
	} else {
		v = r.judgeIdle(p, now)
	}
	for _, c := range r.topic.Report.inOutage[p] {
		v = r.shownOutage(c, now).explain(r.dependency, v)
	}
	return r.status(v, p, nil, now)
}

// judgeIdle says whether a partition is in good order, with no message to judge by.
func (r *DependencyReport) judgeIdle(p int32, now time.Time) reading.Verdict {
	v := r.Judge(reading.Query{Partition: p, Offset: reading.None, Since: now}, now)
	if v.State == reading.Clear && r.dependency.chain != nil {
		return r.dependency.chain.Pending(p, v, now)
	}
	return v
}

// Worst returns the first of the messages that the dependency holds in a state that isn't ordinary.
// If there is none, it returns the first that it holds at all, or nil, and ordinary is true.
func (r *DependencyReport) Worst(held []*Message, now time.Time) (worst *Message, ordinary bool) {
	i := slices.Index(r.topic.Report.Dependencies, r)
	anyOutage := len(r.topic.Report.inOutage) > 0
	allOrdinary := !anyOutage && r.unusual == 0
	if allOrdinary && r.held == 0 {
		return nil, true
	}
	for _, msg := range held {
		state := msg.heldIn[i]
		if anyOutage && r.shownOutage(msg.Cursor, now) != nil {
			status, _ := r.Holding(msg, now)
			state = status.State
		}
		switch {
		case state == notHeld:
			continue
		case !state.Ordinary():
			return msg, false
		case allOrdinary:
			return msg, true // No later message can be worse.
		case worst == nil:
			worst = msg
		}
	}
	return worst, true
}

// Blocker returns the last dependency to hold the message, as it stood then.
func (msg *Message) Blocker(now time.Time) DependencyStatus {
	return msg.topic.Report.Dependencies[msg.blocker].status(msg.verdict, msg.Partition, msg, now)
}

// status completes a verdict on a partition of the held topic. The message that is held may be nil.
func (r *DependencyReport) status(v reading.Verdict, p int32, holding *Message, now time.Time) DependencyStatus {
	return DependencyStatus{
		Verdict:   v,
		Report:    r,
		Watermark: r.watermark(p, now),
		Waived:    r.Waived(now),
		Overtaken: r.overtaken[p] != nil,
		Holding:   holding,
	}
}

func (r *DependencyReport) watermark(p int32, now time.Time) int64 {
	if r.topic.closed {
		return reading.None
	}
	return r.dependency.watermark(p, now)
}

// shownOutage returns the dependency's outage that the status gives for a cursor, or nil.
func (r *DependencyReport) shownOutage(c *CursorState, now time.Time) *outage {
	o := &c.outages
	if g := o.pausing(r.dependency, now); g != nil {
		return g
	}
	since := cmp.Or(o.stuckSince, now.Add(-shownFor))
	return o.find(r.dependency, func(g *outage) bool { return g.latest == reported || g.until.After(since) })
}

// stalledFor returns how long the group in a verdict has stalled a held message, or zero if it hasn't.
// It counts from the record's timestamp, since the hold itself begins anew with each rebalance and restart.
func (r *DependencyReport) stalledFor(v reading.Verdict, msg *Message, arrived, now time.Time) time.Duration {
	short := v.State == reading.Behind || v.State == reading.Stalled
	if !short || v.Committed >= v.Needed {
		return 0
	}
	written := arrived
	if hasTimestamp(msg.timestamp) {
		written = pace.Earliest(arrived, msg.timestamp)
	}
	for _, s := range r.dependency.stages {
		if s.Stage != v.Stage {
			continue
		}
		still := now.Sub(s.StillSince(v.Partition, v.Needed, written, now))
		if still > ledger.StallAfter || v.State == reading.Stalled {
			return still
		}
	}
	return 0
}

// Group returns the counts of a group's readings, for all watches together.
func (m *Machine) Group(name string) GroupCounts {
	if g := m.groups[name]; g != nil {
		return g.GroupCounts
	}
	return GroupCounts{Name: name}
}

// NeverCommitted reports whether a group has no commit on a topic that has records, and whether that is known yet.
func (m *Machine) NeverCommitted(name reading.GroupTopic, now time.Time) (never, known bool) {
	if s := m.stages[name]; s != nil {
		return s.NeverCommitted(now)
	}
	return false, true
}
