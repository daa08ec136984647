package headgateprom

import (
	"cmp"
	"time"

	"github.com/headgate/headgate/watermark"
)

// summary is a gate's status with the partitions summed up. It is keyed by
// labels, so two dependencies that print alike share series and can't fail a scrape.
type summary map[dependencyKey]*dependencySummary

type dependencyKey struct{ topic, name string }

type dependencySummary struct {
	holds, earlyWaived, earlyStale, earlySkipped uint64
	heldFor, readingAge                          time.Duration
	buckets                                      map[float64]uint64
	waived                                       float64
	stages                                       map[watermark.Stage]*stageSummary
}

type stageSummary struct {
	held        int
	distance    int64
	lag         int64 // Negative if it isn't known.
	partitions  map[watermark.State]int
	longestHold map[watermark.State]time.Duration
}

func summarize(status watermark.Status) summary {
	sum := summary{}
	for _, t := range status.Totals {
		sum.of(t.Dependency).addTotals(t)
	}
	for _, p := range status.Partitions {
		for _, s := range p.Dependencies {
			d := sum.of(s.Dependency)
			d.readingAge = max(d.readingAge, s.ReadingAge)
			if s.Waived {
				d.waived = 1
			}
			stage := d.stage(s.Stage)
			stage.partitions[s.State]++
			stage.distance = max(stage.distance, s.Needed-max(s.Committed, 0))
			if s.Committed >= 0 {
				stage.lag = max(stage.lag, s.End-s.Committed)
			}
			if s.Holding {
				stage.hold(s.State, status.Time.Sub(s.Held.Since))
			}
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
		sum[own].hold(h.State, status.Time.Sub(h.Held.Since))
	}
	return sum
}

func (sum summary) of(d watermark.Dependency) *dependencySummary {
	key := dependencyKey{d.Topic, d.String()}
	if sum[key] == nil {
		sum[key] = &dependencySummary{buckets: map[float64]uint64{}, stages: map[watermark.Stage]*stageSummary{}}
	}
	return sum[key]
}

func (d *dependencySummary) addTotals(t watermark.Totals) {
	d.holds += t.Holds
	d.heldFor += t.HeldFor
	d.earlyWaived += t.EarlyWaived
	d.earlyStale += t.EarlyStale
	d.earlySkipped += t.EarlySkipped
	for _, b := range t.HoldBuckets {
		d.buckets[b.UpTo.Seconds()] += b.Holds
	}
	// Every stage has its series, also one that has never held.
	d.stage(watermark.Stage{Topic: cmp.Or(t.Dependency.Origin, t.Dependency.Topic), Group: t.Dependency.Group})
	for _, s := range t.Dependency.Then {
		d.stage(s)
	}
}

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
	return &stageSummary{lag: -1, partitions: map[watermark.State]int{}, longestHold: map[watermark.State]time.Duration{}}
}

func (s *stageSummary) hold(state watermark.State, heldFor time.Duration) {
	s.held++
	s.longestHold[state] = max(s.longestHold[state], heldFor)
}
