package watermark

import (
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Status returns a snapshot. It asks Kafka nothing.
func (w *Watch) Status() Status {
	t := w.tracker
	status := Status{Name: w.config.Name, ClusterID: t.ClusterID(), Partitions: []PartitionStatus{}, Totals: []Totals{}}

	status.Time = t.lock()
	covers := w.shownCovers()
	var partitions []partitionHolds
	for _, c := range covers {
		partitions = append(partitions, holdsByPartition(c)...)
		for _, r := range c.Reports {
			status.Totals = append(status.Totals, newTotals(r))
		}
	}
	status.Groups = w.groupTotals(status.Totals, status.Time)
	status.Releases = w.releases(covers)
	status.WaiverTopic = t.waiverTopicStatus(status.Time)
	status.Waivers = slices.DeleteFunc(w.waivers(status.Time), func(waiver Waiver) bool {
		return w.groups.dependsOn(waiver.Group) != nil
	})
	var cursors []*Cursor
	if !w.ended {
		cursors = slices.Collect(maps.Keys(w.cursors))
	}
	t.unlock()

	held := map[Position]bool{}
	for _, p := range partitions {
		status.Partitions = append(status.Partitions, w.partitionStatus(p))
		for _, h := range p.holds {
			held[Position{p.cover.Topic, p.partition, h.Offset}] = true
		}
	}
	status.Backlogs = backlogs(cursors, held)
	return status
}

// shownCovers returns the topics that the status shows. Once the watch has ended,
// those are the ones that still hold a message. The caller holds the lock.
func (w *Watch) shownCovers() []*core.WatchedTopic {
	return slices.DeleteFunc(w.core.Topics(), func(c *core.WatchedTopic) bool { return w.ended && !c.Holding() })
}

// groupTotals returns one element for each of the watch's Groups, and for each
// other group of the dependencies in totals. The caller holds the lock.
func (w *Watch) groupTotals(totals []Totals, now time.Time) []GroupTotals {
	var groups []string
	if !w.ended {
		groups = slices.Clone(w.config.Groups)
	}
	for _, t := range totals {
		groups = append(groups, t.Dependency.Groups()...)
	}

	all := []GroupTotals{}
	seen := map[string]bool{}
	for _, group := range groups {
		if seen[group] {
			continue
		}
		seen[group] = true
		counts := w.tracker.core.Group(group)
		all = append(all, GroupTotals{
			Group:     group,
			Readings:  counts.Readings,
			Errors:    counts.Errors,
			Waived:    w.core.Waived(group, now),
			KeepingUp: w.core.KeepingUp(group, now),
		})
	}
	return all
}

// partitionHolds is a partition with the messages that were held on it when a snapshot began.
type partitionHolds struct {
	cover     *core.WatchedTopic
	partition int32
	holds     []*core.Message
}

// holdsByPartition returns every partition that is known or has a hold, in order. The caller holds the lock.
func holdsByPartition(c *core.WatchedTopic) []partitionHolds {
	holds := map[int32][]*core.Message{}
	for p := range int32(max(c.Partitions(), 1)) {
		holds[p] = nil
	}
	for h := range c.Held {
		holds[h.Partition] = append(holds[h.Partition], h)
	}
	all := make([]partitionHolds, 0, len(holds))
	for _, p := range slices.Sorted(maps.Keys(holds)) {
		all = append(all, partitionHolds{cover: c, partition: p, holds: holds[p]})
	}
	return all
}

// partitionStatus takes the lock for this one partition, so that a scrape of thousands delays no release.
func (w *Watch) partitionStatus(p partitionHolds) PartitionStatus {
	slices.SortFunc(p.holds, func(a, b *core.Message) int { return a.Since.Compare(b.Since) })
	standings := make([]core.DependencyStatus, len(p.cover.Reports))

	now := w.tracker.lock()
	age, hasAge := p.cover.Age(p.partition, p.holds, now)
	retention := w.retention(p.cover, age, hasAge)
	for i, r := range p.cover.Reports {
		standings[i] = r.Current(p.partition, p.holds, now)
	}
	w.tracker.unlock()

	status := PartitionStatus{
		Topic:     p.cover.Topic,
		Partition: p.partition,
		Watermark: enforcedWatermark(standings),
		Held:      []HeldMessage{},
		Age:       age,
		Retention: retention,
	}
	for _, h := range p.holds {
		status.Held = append(status.Held, newHeldMessage(h))
	}
	for _, s := range standings {
		status.Dependencies = append(status.Dependencies, newStanding(s, now))
	}
	return status
}

// enforcedWatermark returns the least watermark of the dependencies that aren't waived, or None if all are.
func enforcedWatermark(standings []core.DependencyStatus) int64 {
	var watermarks []int64
	for _, s := range standings {
		if !s.Waived {
			watermarks = append(watermarks, s.Watermark)
		}
	}
	if len(watermarks) == 0 {
		return reading.None
	}
	return slices.Min(watermarks)
}

func newHeldMessage(h *core.Message) HeldMessage {
	who := h.Cursor.Recipient
	return HeldMessage{Offset: h.Offset, Since: h.Since, ConsumerGroup: who.ConsumerGroup, Handler: who.Handler}
}

func newTotals(r *core.DependencyReport) Totals {
	c := r.Counts
	totals := Totals{
		Dependency: newDependency(r.Spec()), Holds: c.Holds, HeldFor: c.HeldFor,
		EarlyWaived: c.Early[core.Waived], EarlyStale: c.Early[core.Stale], EarlySkipped: c.Early[core.Skipped], EarlyUnproven: c.Early[core.Unproven],
	}
	for i, limit := range core.HoldBuckets {
		totals.HoldBuckets = append(totals.HoldBuckets, Bucket{limit, c.UpTo[i]})
	}
	return totals
}
