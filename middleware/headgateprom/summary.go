package headgateprom

import (
	"cmp"
	"time"

	"github.com/headgate/headgate/watermark"
)

// A summary is a gate's status with the partitions summed up. It is keyed by labels,
// so two dependencies that print alike share their series and can't fail a scrape.
type summary map[dependencyKey]*dependencySummary

type dependencyKey struct{ topic, name string }

type dependencySummary struct {
	// holds, heldFor and buckets are the histogram of the holds that have ended.
	holds   uint64
	heldFor time.Duration
	buckets map[float64]uint64

	early      map[watermark.EarlyReason]uint64
	readingAge time.Duration
	waived     bool
	stages     map[watermark.Stage]*stageSummary
}

const unknownLag = -1

type stageSummary struct {
	// held counts the partitions on which the stage holds a message.
	held int
	// distance and lag are the greatest on any partition.
	distance, lag int64

	partitions  map[watermark.State]int
	longestHold map[watermark.State]time.Duration
	// longestStall may be longer than any hold, since it outlasts a rebalance.
	longestStall time.Duration
}

func summarize(status watermark.Status) summary {
	sum := summary{}
	for _, totals := range status.Totals {
		sum.of(totals.Dependency).addTotals(totals)
	}
	for _, p := range status.Partitions {
		for _, standing := range p.Dependencies {
			sum.of(standing.Dependency).addStanding(standing, status.Time)
		}
	}
	return sum
}

// summarizeOwnHolds sums up the gate's own holds, as those of a stage whose group is the one that waits.
func summarizeOwnHolds(status watermark.Status) map[watermark.Stage]*stageSummary {
	sum := map[watermark.Stage]*stageSummary{}
	for _, h := range status.OwnHolds {
		own := watermark.Stage{Topic: h.Topic, Group: asLabel(h.Held.ConsumerGroup)}
		if sum[own] == nil {
			sum[own] = newStageSummary()
		}
		sum[own].partitions[h.State]++
		sum[own].addHold(h.State, status.Time.Sub(h.Held.Since))
	}
	return sum
}

// of returns a dependency's summary, which it adds if there is none.
func (sum summary) of(d watermark.Dependency) *dependencySummary {
	key := dependencyKey{topic: d.Topic, name: d.String()}
	if sum[key] == nil {
		sum[key] = &dependencySummary{
			buckets: map[float64]uint64{},
			early:   map[watermark.EarlyReason]uint64{},
			stages:  map[watermark.Stage]*stageSummary{},
		}
	}
	return sum[key]
}

func (d *dependencySummary) addTotals(t watermark.Totals) {
	d.holds += t.Holds
	d.heldFor += t.HeldFor
	for _, b := range t.HoldBuckets {
		d.buckets[b.UpTo.Seconds()] += b.Holds
	}
	d.early[watermark.EarlyWaived] += t.EarlyWaived
	d.early[watermark.EarlyStale] += t.EarlyStale
	d.early[watermark.EarlySkipped] += t.EarlySkipped
	d.early[watermark.EarlyUnproven] += t.EarlyUnproven

	// Every stage has its series, also one that has never held.
	d.stage(watermark.Stage{Topic: cmp.Or(t.Dependency.Origin, t.Dependency.Topic), Group: t.Dependency.Group})
	for _, s := range t.Dependency.Then {
		d.stage(s)
	}
}

// addStanding adds how the dependency stands on one partition.
func (d *dependencySummary) addStanding(s watermark.Standing, now time.Time) {
	d.readingAge = max(d.readingAge, s.ReadingAge)
	d.waived = d.waived || s.Waived
	d.stage(s.Stage).addStanding(s, now)
}

// stage returns a stage's summary, which it adds if there is none.
func (d *dependencySummary) stage(s watermark.Stage) *stageSummary {
	if d.stages[s] == nil {
		d.stages[s] = newStageSummary()
		// Every state has its series even at zero, so that none comes and goes.
		for _, state := range watermark.States() {
			d.stages[s].partitions[state] = 0
		}
	}
	return d.stages[s]
}

func newStageSummary() *stageSummary {
	return &stageSummary{
		lag:         unknownLag,
		partitions:  map[watermark.State]int{},
		longestHold: map[watermark.State]time.Duration{},
	}
}

func (s *stageSummary) addStanding(standing watermark.Standing, now time.Time) {
	s.partitions[standing.State]++
	s.distance = max(s.distance, standing.Needed-max(standing.Committed, 0))
	if standing.Committed >= 0 {
		s.lag = max(s.lag, standing.End-standing.Committed)
	}
	if standing.Holding {
		s.addHold(standing.State, now.Sub(standing.Held.Since))
		s.longestStall = max(s.longestStall, standing.StalledFor)
	}
}

// longestWait is the longest hold in a state, or for a stall the time that the message has waited on any instance.
func (s *stageSummary) longestWait(state watermark.State) time.Duration {
	if state == watermark.StateStalled {
		return max(s.longestHold[state], s.longestStall)
	}
	return s.longestHold[state]
}

func (s *stageSummary) addHold(state watermark.State, heldFor time.Duration) {
	s.held++
	s.longestHold[state] = max(s.longestHold[state], heldFor)
}
