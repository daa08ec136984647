package core

import (
	"math"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// DependencyReport is what the status and the log say of one dependency of a cover.
type DependencyReport struct {
	Counts Counts

	cover      *WatchedTopic
	dependency *dependency
	// holds counts the messages that its readings hold, and troubles those in a state that isn't ordinary.
	holds, troubles int
	gaveUp          bool                 // gaveUp means that the latest hold was cut short.
	overtaken       map[int32]*overtaken // overtaken is by partition.
	keptUp          bool                 // While waived, it has passed a message that went early in good time, or all of a partition's.
	skips           map[ledger.Skip]bool // skips has those that messages were marked for, and whether each has been taken.
}

func newReport(c *WatchedTopic, d *dependency) *DependencyReport {
	return &DependencyReport{cover: c, dependency: d, overtaken: map[int32]*overtaken{}, skips: map[ledger.Skip]bool{}}
}

// HoldBuckets are the upper bounds by which holds are counted.
var HoldBuckets = [...]time.Duration{
	5 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 15 * time.Second, time.Minute, 5 * time.Minute, 30 * time.Minute,
}

// Counts counts the holds whose last blocker a dependency was, and the messages that passed it early.
type Counts struct {
	Holds   uint64
	HeldFor time.Duration
	UpTo    [len(HoldBuckets)]uint64
	Early   [Unproven + 1]uint64 // Early is by reason.
}

// DependencyStatus is where a dependency stands on a partition of the held topic.
type DependencyStatus struct {
	reading.Verdict

	Report    *DependencyReport
	Watermark int64
	Waived    bool
	Overtaken bool
	Holding   *Message
	// StalledFor is zero unless it holds a message as Stalled.
	StalledFor time.Duration
}

// Spec returns what the report is about.
func (r *DependencyReport) Spec() DependencySpec { return r.dependency.DependencySpec }

// Waived reports whether any of its groups is.
func (r *DependencyReport) Waived(now time.Time) bool { return r.cover.waives(r.dependency, now) }

// GaveUp reports whether the latest hold was cut short, or will be.
func (r *DependencyReport) GaveUp() bool { return r.gaveUp || r.cover.closed && r.cover.Holding() }

// MissingTopics returns the dependency's topics that Kafka says don't exist.
func (r *DependencyReport) MissingTopics() (names []string) {
	for _, on := range r.dependency.topics {
		if on.Missing() {
			names = append(names, on.Name)
		}
	}
	return names
}

// Judge says whether the dependency is past a message, whether or not it is waived.
func (r *DependencyReport) Judge(q reading.Query, now time.Time) reading.Verdict {
	return r.cover.judge(r.dependency, q, now)
}

// Held yields the messages that show as held: those that are, and those that try whether an outage is over.
func (c *WatchedTopic) Held(yield func(*Message) bool) {
	for h := range c.Holds {
		if !yield(h) {
			return
		}
	}
	for _, cursors := range c.troubled {
		for _, cursor := range cursors {
			if try := cursor.outages.try; try != nil && !yield(try) {
				return
			}
		}
	}
}

// Holding reports whether the dependency holds one of those, and if so how it stands for it.
func (r *DependencyReport) Holding(h *Message, now time.Time) (DependencyStatus, bool) {
	q := h.Query
	d := r.dependency
	if o := r.overtaken[h.Partition]; o != nil {
		q.Since = pace.Earliest(q.Since, o.latest.Since) // With ReleaseStaleAfter, no one hold lasts long enough to show a stall.
	}
	v := r.Judge(q, now)
	g := h.Cursor.outages.shown(d, now)
	g.explain(d, &v)
	if g == nil && h == h.Cursor.outages.try || !r.cover.holdsIn(d, v.State, now) && (g == nil || !g.binding) {
		return DependencyStatus{}, false
	}
	s := r.standing(v, h.Partition, h, now)
	s.StalledFor = r.stalledFor(v, h, q.Since, now)
	if s.StalledFor > 0 {
		s.State = reading.Stalled
	}
	return s, true
}

// Blocker returns the last dependency to hold the message, as it stood then.
func (h *Message) Blocker(now time.Time) DependencyStatus {
	return h.cover.Reports[h.blocker].standing(h.verdict, h.Partition, h, now)
}

func (r *DependencyReport) standing(v reading.Verdict, p int32, holding *Message, now time.Time) DependencyStatus {
	return DependencyStatus{Verdict: v, Report: r, Watermark: r.watermark(p, now), Waived: r.Waived(now), Overtaken: r.overtaken[p] != nil, Holding: holding}
}

func (r *DependencyReport) watermark(p int32, now time.Time) int64 {
	if r.cover.closed {
		return reading.None
	}
	return r.dependency.watermark(p, now)
}

// Current is how the dependency stands on a partition, for the first of these that it isn't past:
// one of the holds, the longest held first; the latest message that went early; or no message at all.
func (r *DependencyReport) Current(p int32, holds []*Message, now time.Time) DependencyStatus {
	for _, h := range holds {
		if s, holding := r.Holding(h, now); holding {
			return s
		}
	}
	q := reading.Query{Partition: p, Offset: reading.None, Since: now}
	o := r.overtaken[p]
	if o != nil {
		q = o.latest
	}
	v := r.Judge(q, now)
	if o == nil && v.State == reading.Clear && r.dependency.chain != nil {
		v = r.dependency.chain.Pending(p, v, now)
	}
	for _, cursor := range r.cover.troubled[p] {
		cursor.outages.shown(r.dependency, now).explain(r.dependency, &v)
	}
	return r.standing(v, p, nil, now)
}

// HeldSince returns the messages that show as held and arrived before a time, the longest held first.
func (c *WatchedTopic) HeldSince(before time.Time) []*Message {
	holds := slices.DeleteFunc(slices.Collect(c.Held), func(h *Message) bool { return !h.Since.Before(before) })
	slices.SortFunc(holds, func(a, b *Message) int { return a.Since.Compare(b.Since) })
	return holds
}

// Worst returns the first of those that the dependency holds in its worst state, or nil, and whether that is an ordinary one.
func (r *DependencyReport) Worst(holds []*Message, now time.Time) (worst *Message, ordinary bool) {
	i := slices.Index(r.cover.Reports, r)
	outages := len(r.cover.troubled) > 0
	for _, h := range holds {
		if !outages && r.troubles == 0 && (worst != nil || r.holds == 0) {
			break
		}
		state := h.heldIn[i]
		if outages && h.Cursor.outages.shown(r.dependency, now) != nil {
			s, _ := r.Holding(h, now)
			state = s.State
		}
		switch {
		case state == "":
		case !state.Ordinary():
			return h, false
		case worst == nil:
			worst = h
		}
	}
	return worst, true
}

// moved is called after a message that the dependency holds in another state than before, where "" is none.
func (r *DependencyReport) moved(from, to reading.Condition) {
	if from != to {
		r.count(from, -1)
		r.count(to, +1)
	}
}

func (r *DependencyReport) count(state reading.Condition, delta int) {
	if state != "" {
		r.holds += delta
		if !state.Ordinary() {
			r.troubles += delta
		}
	}
}

func (c *WatchedTopic) reportEnd(h *Message, released bool, now time.Time) {
	for _, r := range c.Reports {
		r.gaveUp = !released
	}
	totals := &c.Reports[h.blocker].Counts
	heldFor := now.Sub(h.HeldAt)
	totals.Holds++
	totals.HeldFor += heldFor
	for i, limit := range HoldBuckets {
		if heldFor <= limit {
			totals.UpTo[i]++
		}
	}
}

// Partitions returns how many partitions the topic is known to have.
func (c *WatchedTopic) Partitions() int { return len(c.dependencies[0].held.Partitions()) }

// end returns where a partition was last seen to end, or None.
func (c *WatchedTopic) end(p int32) int64 {
	end := reading.None
	for _, d := range c.dependencies {
		if d.Origin && !d.CatchUp {
			end = max(end, d.chain.HeldEnd(p))
		} else {
			end = max(end, d.held.End(p))
		}
	}
	return end
}

// Backlog splits the cursor's partition, from an offset on, into those that may pass now and those that would be held.
func (c *CursorState) Backlog(from int64, now time.Time) (releasable, held int64) {
	p := c.Partition
	end := c.Cover.end(c.Partition)
	watermark := int64(math.MaxInt64)
	for _, r := range c.Cover.Reports {
		switch {
		case r.Waived(now):
		case c.outages.shown(r.dependency, now) != nil:
			watermark = reading.None
		default:
			watermark = min(watermark, r.watermark(p, now))
		}
	}
	if watermark == math.MaxInt64 {
		watermark = end
	}
	isHeld := slices.ContainsFunc(c.Cover.holds[p], func(h *Message) bool { return h.Cursor == c })
	if !isHeld && end-from <= ledger.MarkerGap && watermark-from <= ledger.MarkerGap {
		return 0, 0 // What is left may be a final transaction marker, which nobody is ever given.
	}
	return max(watermark-from, 0), max(end-max(watermark, from), 0)
}

// Group returns the counts of a group's readings, for all watches together.
func (t *Machine) Group(name string) GroupCounts {
	if g := t.groups[name]; g != nil {
		return g.GroupCounts
	}
	return GroupCounts{Name: name}
}

// NeverCommitted reports whether a stage's group has no commit on a topic that has records, once that is known.
func (t *Machine) NeverCommitted(name reading.GroupTopic, now time.Time) (never, known bool) {
	if s := t.stages[name]; s != nil {
		return s.NeverCommitted(now)
	}
	return false, true
}
