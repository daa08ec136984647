package headgate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark"
)

// reportNeverCommitted logs each dependency that has no commit on a topic with
// records, as soon as the first readings are in. A misspelt group looks like that.
func (s *subscription) reportNeverCommitted() {
	gate := s.gate.Status()
	// A chain's status shows only the stage that is holding, so each stage is watched by itself.
	stages := enforcedStages(gate, s.topic)
	watch, err := s.gate.tracker.NewWatch(watermark.WatchConfig{Dependencies: stages}, nil)
	if err != nil {
		return // All are waived, or the tracker is closed.
	}
	defer func() { _ = watch.Close() }()
	for pause := 20 * time.Millisecond; len(stages) > 0; pause = min(2*pause, 5*time.Second) {
		select {
		case <-time.After(pause):
		case <-s.ctx.Done():
			return
		}
		status := watch.Status()
		stages = slices.DeleteFunc(stages, func(stage watermark.Dependency) bool {
			never, known := neverCommitted(status, stage)
			if never {
				s.logger.Error("A dependency has never committed on a topic that has records",
					fmt.Errorf("group %q has no commit on topic %q, and holds messages until it has: check its spelling, and that it is running", stage.Group, stage.Topic),
					watermill.LogFields{"gate": gate.Name, "group": stage.Group, "topic": stage.Topic, "consumer_group": s.config.ConsumerGroup})
			}
			return known
		})
	}
}

// enforcedStages returns each stage of a topic's dependencies as a direct one, leaving out those that are waived.
func enforcedStages(gate Status, topic string) (direct []watermark.Dependency) {
	var stages []watermark.Stage
	for _, totals := range gate.Totals {
		d := totals.Dependency
		waived := slices.ContainsFunc(gate.Groups, func(g watermark.GroupTotals) bool { return g.Waived && slices.Contains(d.Groups(), g.Group) })
		if d.Topic == topic && !waived {
			stages = append(append(stages, watermark.Stage{Topic: cmp.Or(d.Origin, d.Topic), Group: d.Group}), d.Then...)
		}
	}
	for i, stage := range stages {
		if !slices.Contains(stages[:i], stage) {
			direct = append(direct, watermark.Dependency{Topic: stage.Topic, Group: stage.Group})
		}
	}
	return direct
}

// neverCommitted judges a stage by all of its partitions. A group that commits on some is not misspelt.
func neverCommitted(status Status, stage watermark.Dependency) (never, known bool) {
	hasRecords, unread, endUnknown := false, false, false
	for _, p := range status.Partitions {
		for _, s := range p.Dependencies {
			if p.Topic != stage.Topic || s.Dependency.Group != stage.Group {
				continue
			}
			switch s.State {
			case watermark.StateNeverCommitted:
				hasRecords, endUnknown = hasRecords || s.End > 0, endUnknown || s.End < 0
			case watermark.StateAwaitingReading, watermark.StateUnreachable:
				unread = true
			default:
				return false, true
			}
		}
	}
	return !unread && hasRecords, !unread && (hasRecords || !endUnknown)
}
