package watermark

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
)

// Status is a snapshot of a gate. It shares no memory with it.
type Status struct {
	Name string    `json:"name"`
	Time time.Time `json:"time"`
	// ClusterID is the Kafka cluster that the tracker reads, or empty if that gives no ID.
	ClusterID string `json:"cluster_id"`
	// Partitions has every partition of every covered topic, in order, whether
	// or not this process consumes it. A topic with none known shows partition 0.
	Partitions []PartitionStatus `json:"partitions"`
	// Totals has one element for each topic and dependency.
	Totals []Totals `json:"totals"`
	// Groups has one element for each group that the gate depends on.
	Groups []GroupTotals `json:"groups"`
	// OwnHolds has the partitions that the gate holds for a reason of its own, and not for a dependency.
	OwnHolds []OwnHold `json:"own_holds,omitempty"`
}

// OwnHold is a partition that a gate holds for a reason of its own.
type OwnHold struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Held has the offset -1 if no message has arrived yet.
	Held   HeldMessage `json:"held"`
	State  State       `json:"state"`
	Detail string      `json:"detail,omitempty"`
}

// PartitionStatus is how a gate stands on one partition.
type PartitionStatus struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Watermark is the least among the dependencies that aren't waived. It is
	// -1 if any of those has none, or if all are waived.
	Watermark int64 `json:"watermark"`
	// Held has the messages that are held now, the longest held first.
	Held []HeldMessage `json:"held"`
	// Dependencies are in the order of the config. One that holds several
	// messages is shown as it stands for the longest held.
	Dependencies []Standing `json:"dependencies"`
}

// HeldMessage is a message that is held now.
type HeldMessage struct {
	Offset int64     `json:"offset"`
	Since  time.Time `json:"since"`
	// ConsumerGroup and Handler say who is waiting, where that is known. The gate's
	// subscriber knows the first, and the middleware the second.
	ConsumerGroup string `json:"consumer_group,omitempty"`
	Handler       string `json:"handler,omitempty"`
}

// Totals counts what one dependency has done since its gate was made.
type Totals struct {
	Dependency Dependency `json:"dependency"`
	// Holds counts the ended holds whose last blocker it was, and HeldFor sums them.
	Holds   uint64        `json:"holds"`
	HeldFor time.Duration `json:"held_for_ns"`
	// HoldBuckets is a cumulative histogram of those holds.
	HoldBuckets []Bucket `json:"hold_buckets"`
	// EarlyWaived and EarlyStale count the deliveries that went early with it first in Early.Behind.
	EarlyWaived uint64 `json:"early_waived"`
	EarlyStale  uint64 `json:"early_stale"`
}

// Bucket counts the holds that lasted UpTo or less.
type Bucket struct {
	UpTo  time.Duration `json:"up_to_ns"`
	Holds uint64        `json:"holds"`
}

// GroupTotals counts the tracker's readings of a group, for all of its gates together.
type GroupTotals struct {
	Group    string `json:"group"`
	Readings uint64 `json:"readings"`
	// Errors counts the readings that failed, in whole or for a partition.
	Errors uint64 `json:"errors"`
	// Waived means that this gate has waived the group.
	Waived bool `json:"waived"`
}

func newTotals() Totals {
	var t Totals
	for _, ms := range []time.Duration{5, 25, 100, 250, 500, 1000, 2500, 5000, 15_000, 60_000, 300_000, 1_800_000} {
		t.HoldBuckets = append(t.HoldBuckets, Bucket{UpTo: ms * time.Millisecond})
	}
	return t
}

func (t *Totals) held(d time.Duration) {
	t.Holds++
	t.HeldFor += d
	for i := range t.HoldBuckets {
		if d <= t.HoldBuckets[i].UpTo {
			t.HoldBuckets[i].Holds++
		}
	}
}

// Status returns a snapshot. It asks Kafka nothing.
func (w *Watch) Status() Status {
	status := Status{Name: w.config.Name, ClusterID: w.tracker.ClusterID(), Partitions: []PartitionStatus{}, Totals: []Totals{}, Groups: []GroupTotals{}}
	var entries map[string][]*entry
	held := map[core.Place][]*hold{}
	w.tracker.locked(func(now time.Time) {
		status.Time, entries = now, maps.Clone(w.entries)
		for h := range w.holds {
			at := core.Place{Topic: h.cursor.topic, Partition: h.Partition}
			held[at] = append(held[at], h)
		}
		for _, topic := range slices.Sorted(maps.Keys(entries)) {
			for p := range int32(max(entries[topic][0].route.Partitions(), 1)) {
				at := core.Place{Topic: topic, Partition: p}
				held[at] = slices.Clip(held[at]) // Gives each partition a key.
			}
			for _, e := range entries[topic] {
				status.addTotals(e, w.waived)
			}
		}
	})
	// The lock is taken for one partition at a time, so that a scrape of thousands delays no release.
	for _, at := range slices.SortedFunc(maps.Keys(held), func(a, b core.Place) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	}) {
		slices.SortFunc(held[at], func(a, b *hold) int { return a.Since.Compare(b.Since) })
		w.tracker.locked(func(now time.Time) {
			status.Partitions = append(status.Partitions, partitionStatus(entries[at.Topic], at.Partition, held[at], now))
		})
	}
	return status
}

func (s *Status) addTotals(e *entry, waived map[string]bool) {
	totals := e.totals
	totals.Dependency, totals.HoldBuckets = e.clone(), slices.Clone(totals.HoldBuckets)
	s.Totals = append(s.Totals, totals)
	for _, g := range e.route.Groups() {
		if counts := (GroupTotals{g.Name, g.Readings, g.Errors, waived[g.Name]}); !slices.Contains(s.Groups, counts) {
			s.Groups = append(s.Groups, counts)
		}
	}
}

func partitionStatus(entries []*entry, p int32, holds []*hold, now time.Time) PartitionStatus {
	status := PartitionStatus{Topic: entries[0].Topic, Partition: p, Watermark: core.None, Held: []HeldMessage{}}
	for _, h := range holds {
		status.Held = append(status.Held, h.message())
	}
	enforced := false
	for _, e := range entries {
		s := e.current(p, holds, now)
		if !e.waived && (!enforced || s.Watermark < status.Watermark) {
			status.Watermark, enforced = s.Watermark, true
		}
		status.Dependencies = append(status.Dependencies, s)
	}
	return status
}

// current is how the dependency stands for the first of these that it isn't past:
// a held message, the latest that went early, or no message at all.
func (e *entry) current(p int32, holds []*hold, now time.Time) Standing {
	early, overtaken := e.overtaken[p]
	overtaken = overtaken && e.route.Judge(early, now).State != core.Clear
	for _, h := range holds {
		q := h.Query
		if overtaken && early.Since.Before(q.Since) {
			q.Since = early.Since // With ReleaseStaleAfter, no one hold lasts long enough to show a stall.
		}
		if v := e.route.Judge(q, now); v.State != core.Clear && !e.waived {
			s := e.standing(v, p, now)
			s.Holding, s.Held = true, h.message()
			return s
		}
	}
	if overtaken {
		return e.standing(e.route.Judge(early, now), p, now)
	}
	delete(e.overtaken, p)
	return e.standing(e.route.Judge(core.Query{Partition: p, Offset: core.None, Since: now}, now), p, now)
}
