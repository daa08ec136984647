package watermark

import (
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
)

// Status returns a snapshot. It asks Kafka nothing.
func (w *Watch) Status() Status {
	status := Status{
		Name:       w.config.Name,
		ClusterID:  w.driver.ClusterID(),
		Partitions: []PartitionStatus{},
		Totals:     []Totals{},
	}

	// What concerns the whole watch is read under one lock, which also fixes the list of partitions and held messages.
	now := w.driver.Lock()
	topics := w.shownTopics()
	var partitions []heldOnPartition
	for _, t := range topics {
		partitions = append(partitions, heldByPartition(t)...)
		for _, r := range t.Report.Dependencies {
			status.Totals = append(status.Totals, newTotals(r))
		}
	}
	status.Time = now
	status.Groups = w.groupTotals(status.Totals, now)
	status.Releases = w.cursors.releases(topics)
	status.WaiverTopic = newWaiverTopicStatus(w.driver.Machine.Waivers(), now)
	status.Waivers = w.effectiveWaivers(now)
	var cursors []*Cursor
	if !w.ended {
		cursors = w.cursors.all()
	}
	w.driver.Unlock()

	// Each partition and each cursor takes the lock anew, so that a scrape of thousands delays no release.
	held := map[Position]bool{}
	for _, p := range partitions {
		status.Partitions = append(status.Partitions, w.partitionStatus(p))
		for _, msg := range p.held {
			held[Position{Topic: p.topic.Name, Partition: p.partition, Offset: msg.Offset}] = true
		}
	}
	status.Backlogs = backlogs(cursors, held)
	return status
}

// shownTopics returns the topics that the status shows. Once the watch has ended,
// those are the ones that still hold a message. The caller holds the lock.
func (w *Watch) shownTopics() []*core.WatchedTopic {
	return slices.DeleteFunc(w.state.Topics(), func(t *core.WatchedTopic) bool { return w.ended && !t.Holding() })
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
		counts := w.driver.Machine.Group(group)
		all = append(all, GroupTotals{
			Group:     group,
			Readings:  counts.Readings,
			Errors:    counts.Errors,
			Waived:    w.state.Waived(group, now),
			KeepingUp: w.state.KeepingUp(group, now),
		})
	}
	return all
}

// effectiveWaivers returns the fleet's waivers that name one of the watch's groups. The caller holds the lock.
func (w *Watch) effectiveWaivers(now time.Time) (waivers []Waiver) {
	for _, terms := range w.state.Waivers(now) {
		if w.groups.dependsOn(terms.Group) == nil {
			waivers = append(waivers, Waiver(terms))
		}
	}
	return waivers
}

// newWaiverTopicStatus returns nil if there is no waiver topic. The caller holds the lock.
func newWaiverTopicStatus(follower *waiver.Follower, now time.Time) *WaiverTopicStatus {
	if follower == nil {
		return nil
	}
	status := &WaiverTopicStatus{Topic: follower.Name()}
	if err := follower.Problem(now); err != nil {
		status.Problem = waiver.Explain(status.Topic, err).Error()
	}
	if voided, recent := follower.Voided(now); recent {
		status.Voided = voided.Cause.Error()
		status.VoidedAt = voided.At
	}
	return status
}

// heldOnPartition is a partition with the messages that were held on it when a snapshot began.
type heldOnPartition struct {
	topic     *core.WatchedTopic
	partition int32
	held      []*core.Message
}

// heldByPartition returns every partition that is known or has a held message, in order. The caller holds the lock.
func heldByPartition(t *core.WatchedTopic) []heldOnPartition {
	held := map[int32][]*core.Message{}
	for p := range int32(max(t.Report.Partitions(), 1)) {
		held[p] = nil
	}
	for msg := range t.Report.Held {
		held[msg.Partition] = append(held[msg.Partition], msg)
	}
	all := make([]heldOnPartition, 0, len(held))
	for _, p := range slices.Sorted(maps.Keys(held)) {
		all = append(all, heldOnPartition{topic: t, partition: p, held: held[p]})
	}
	return all
}

// partitionStatus returns how the watch stands on one partition. The caller doesn't hold the lock.
func (w *Watch) partitionStatus(p heldOnPartition) PartitionStatus {
	slices.SortFunc(p.held, func(a, b *core.Message) int { return a.Since.Compare(b.Since) })
	report := p.topic.Report
	dependencies := make([]core.DependencyStatus, len(report.Dependencies))

	now := w.driver.Lock()
	age, hasAge := report.Age(p.partition, p.held, now)
	limits, hasLimits := report.Retention()
	for i, r := range report.Dependencies {
		dependencies[i] = r.Current(p.partition, p.held, now)
	}
	w.driver.Unlock()

	status := PartitionStatus{
		Topic:     p.topic.Name,
		Partition: p.partition,
		Watermark: enforcedWatermark(dependencies),
		Held:      []HeldMessage{},
		Age:       age,
	}
	if hasAge && hasLimits {
		status.Retention = newRetention(w.config.CopyTopic, limits, age)
	}
	for _, msg := range p.held {
		status.Held = append(status.Held, newHeldMessage(msg))
	}
	for _, d := range dependencies {
		status.Dependencies = append(status.Dependencies, newStanding(d, now))
	}
	return status
}

// enforcedWatermark returns the least watermark of the dependencies that aren't waived, or None if all are.
func enforcedWatermark(dependencies []core.DependencyStatus) int64 {
	var watermarks []int64
	for _, d := range dependencies {
		if !d.Waived {
			watermarks = append(watermarks, d.Watermark)
		}
	}
	if len(watermarks) == 0 {
		return reading.None
	}
	return slices.Min(watermarks)
}

// newRetention says how long a message of the given age has left.
func newRetention(copyTopic string, limits reading.RetentionConfig, age time.Duration) *Retention {
	if limits.Err != nil {
		return &Retention{Topic: copyTopic, Unknown: limits.Err.Error()}
	}
	retention := &Retention{Topic: copyTopic, SizeLimited: limits.SizeLimited}
	if limits.Time != 0 {
		retention.Period = limits.Time
		retention.Setting = limits.Setting
		retention.Left = limits.Time - age
	}
	return retention
}

func newHeldMessage(msg *core.Message) HeldMessage {
	who := msg.Cursor.Recipient
	return HeldMessage{Offset: msg.Offset, Since: msg.Since, ConsumerGroup: who.ConsumerGroup, Handler: who.Handler}
}

func newTotals(r *core.DependencyReport) Totals {
	counts := r.Counts
	totals := Totals{
		Dependency:    newDependency(r.Spec()),
		Holds:         counts.Holds,
		HeldFor:       counts.HeldFor,
		EarlyWaived:   counts.Early[core.Waived],
		EarlyStale:    counts.Early[core.Stale],
		EarlySkipped:  counts.Early[core.Skipped],
		EarlyUnproven: counts.Early[core.Unproven],
	}
	for i, limit := range core.HoldBuckets {
		totals.HoldBuckets = append(totals.HoldBuckets, Bucket{UpTo: limit, Holds: counts.UpTo[i]})
	}
	return totals
}
