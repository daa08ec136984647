package core

import (
	"errors"
	"slices"
	"time"
)

// A group never commits past what it is never given: a transaction marker, an
// aborted record, or a compacted gap with nothing after it. So where a group
// stands short of a target, the chain probes what lies in between.

// Stop is what ended a probe.
type Stop int

// The stops.
const (
	AtEnd     Stop = iota // Nothing is left for the group.
	AtRecord              // A record that the group will be given.
	AtOpen                // A transaction that is still open.
	AtDeleted             // The log starts beyond the probe.
)

// Probe asks how far, from an offset on, a partition has nothing to give a group.
// The reader fills in the rest.
type Probe struct {
	Partition int32
	From      int64

	To   int64
	Stop Stop
	Err  error
}

// tail is a proof that from up to to holds nothing for the group. It is kept,
// since after retention it can't be made again.
type tail struct {
	from, to int64
	stop     Stop
	fault    *Fault
	seenAt   time.Time // When the answer came.
}

const (
	// A probe of a real backlog fetches records only to find that they are there,
	// so a step has few of those. A gap as small as a marker is always probed.
	deepProbes = 8
	markerGap  = 2
)

// tail returns the partition's tail, if the group's commit lies within it.
func (k *link) tail(p int) (tail, bool) {
	committed, ok := k.ledger.believed(p)
	if !ok || p >= len(k.tails) {
		return tail{}, false
	}
	t, from := k.tails[p], max(committed, 0)
	return t, !t.seenAt.IsZero() && t.from <= from && from <= t.to
}

// position returns the first offset that the group may yet be given.
func (k *link) position(p int) int64 {
	if t, ok := k.tail(p); ok {
		return t.to
	}
	committed, _ := k.ledger.believed(p)
	return max(committed, 0)
}

// goal returns the ends that the group must pass next.
func (k *link) goal() []int64 {
	if len(k.targets) > 0 {
		return k.targets[0].ends
	}
	return k.ends
}

// shortOf returns the partitions where the group is short of a goal, and
// whether one of them is known to stay so until the group commits again.
func (k *link) shortOf(goal []int64) (short []int, stuck bool) {
	if k.ledger == nil {
		return nil, false
	}
	for p, end := range goal {
		if _, ok := k.ledger.believed(p); ok && k.position(p) < end {
			short = append(short, p)
			t, ok := k.tail(p)
			stuck = stuck || ok && (t.stop == AtRecord || t.stop == AtDeleted || t.fault != nil)
		}
	}
	return short, stuck
}

func (k *link) probeDue(quick time.Duration) time.Time {
	short, stuck := k.shortOf(k.goal())
	switch {
	case len(short) == 0:
		return Never
	case stuck:
		return k.probedAt.Add(max(quick, time.Second))
	}
	for _, p := range short {
		if t, ok := k.tail(p); !ok || t.stop != AtOpen {
			return k.probedAt.Add(quick)
		}
	}
	return k.probedAt.Add(5 * quick)
}

func (k *link) probes() []Probe {
	k.tails = append(k.tails, make([]tail, max(len(k.ends)-len(k.tails), 0))...)
	short, stuck := k.shortOf(k.goal())
	if stuck {
		// The hold may outlast the tails that other partitions have grown since.
		short, _ = k.shortOf(k.ends)
	}
	slices.SortStableFunc(short, func(p, q int) int { return k.tails[p].seenAt.Compare(k.tails[q].seenAt) })
	var probes []Probe
	deep := 0
	for _, p := range short {
		from := k.position(p)
		if k.ends[p]-from > markerGap {
			if deep++; deep > deepProbes {
				continue
			}
		}
		probes = append(probes, Probe{Partition: int32(p), From: from})
	}
	return probes
}

// Tails takes the answers to a step's probes.
func (r *Route) Tails(s Step, now time.Time) {
	k := s.link
	if r.board.void(s.askedAt) || s.generation != r.generation {
		return
	}
	for _, probe := range s.Probes {
		t := &k.tails[probe.Partition]
		if t.to != probe.From {
			*t = tail{from: probe.From, to: probe.From}
		}
		wasDeleted := t.stop == AtDeleted
		t.to = max(t.to, probe.To) // A long tail may take several probes that each run out of time.
		if t.fault = faultOf(probe.Err); t.fault == nil {
			t.stop = probe.Stop
		}
		if !wasDeleted || t.stop != AtDeleted {
			t.seenAt = now
		}
	}
	settle([]*Route{r}, now)
}

var errDeletedUnread = errors.New("the log starts beyond the commit, and what was deleted is not known to have been only markers or aborted records")

// short says why the group has not passed a target.
func (k *link) short(goal target, since, now time.Time) Verdict {
	p := k.targets[0].short // Probes serve the oldest target, and what holds that holds them all.
	v := k.ledger.reached(p, goal.ends[p], time.Time{}, since, now)
	t, ok := k.tail(int(p))
	switch {
	case v.State == Clear:
		v.State = Unread
	case !ok || !slices.Contains([]State{Behind, Stalled, NeverCommitted, Rewound}, v.State):
	// Kafka Streams deletes what it has committed, so only a commit that was
	// read after the log start shows that records went unread.
	case t.stop == AtDeleted && v.ReadAt.After(t.seenAt):
		v.State, v.Err = DeletedUnread, errDeletedUnread
	case v.State == Rewound, v.fail(t.fault):
	case t.stop == AtOpen:
		v.State = OpenTransaction
	}
	return v
}
