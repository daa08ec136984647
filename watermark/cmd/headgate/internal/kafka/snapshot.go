package kafka

import (
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

// lookEvery is the time between two snapshots, while one is awaited.
const lookEvery = 50 * time.Millisecond

// Snapshot has how each dependency, by its text, stands on each partition of its topic.
type Snapshot map[string][]watermark.Standing

// TakeSnapshot returns what a watch knows now. It asks Kafka nothing.
func TakeSnapshot(watch *watermark.Watch) Snapshot {
	s := Snapshot{}
	// Each partition of a topic has the same dependencies in the same order, so each is formatted once.
	keys := map[string][]string{}
	for _, partition := range watch.Status().Partitions {
		for i, standing := range partition.Dependencies {
			if i == len(keys[partition.Topic]) {
				keys[partition.Topic] = append(keys[partition.Topic], watermark.FormatDependencies(standing.Dependency))
			}
			key := keys[partition.Topic][i]
			s[key] = append(s[key], standing)
		}
	}
	return s
}

// Of returns a dependency's standings, by partition.
func (s Snapshot) Of(d watermark.Dependency) []watermark.Standing {
	return s[watermark.FormatDependencies(d)]
}

// OfStage returns the standings of a stage that is watched as a direct dependency.
func (s Snapshot) OfStage(stage watermark.Stage) []watermark.Standing {
	return s.Of(stages.Direct(stage)[0])
}

// Find returns a standing that matches, if there is one.
func (s Snapshot) Find(match func(watermark.Standing) bool) (watermark.Standing, bool) {
	for _, standings := range s {
		if i := slices.IndexFunc(standings, match); i >= 0 {
			return standings[i], true
		}
	}
	return watermark.Standing{}, false
}

// AwaitSnapshot returns the first snapshot in which no standing is pending, or the one at the limit.
func AwaitSnapshot(watch *watermark.Watch, limit time.Duration, pending func(watermark.Standing) bool) Snapshot {
	deadline := time.Now().Add(limit)
	for {
		s := TakeSnapshot(watch)
		if _, found := s.Find(pending); !found || time.Now().After(deadline) {
			return s
		}
		time.Sleep(lookEvery)
	}
}

// Read starts to watch the dependencies, and waits for their first readings.
func (c *Connection) Read(dependencies []watermark.Dependency) (*watermark.Watch, Snapshot, error) {
	watch, err := c.Tracker.NewWatch(watermark.WatchConfig{Dependencies: dependencies}, nil)
	if err != nil {
		return nil, nil, err
	}
	s := AwaitSnapshot(watch, c.StepTimeout(), func(s watermark.Standing) bool {
		awaitsEnd := WasRead(s.State) && s.End == lag.Unknown
		return !stages.IsChain(s.Dependency) && (unanswered(s.State) || awaitsEnd)
	})
	return watch, s, s.Silence()
}

// Silence returns an error if Kafka has answered for no dependency, as when its brokers advertise a wrong address.
func (s Snapshot) Silence() error {
	if _, found := s.Find(func(s watermark.Standing) bool { return !unanswered(s.State) }); found {
		return nil
	}
	standing, _ := s.Find(func(watermark.Standing) bool { return true })
	return fmt.Errorf("cannot reach the brokers that Kafka lists: %s", standing)
}

// unanswered reports whether the state is due to Kafka's silence, which may pass.
func unanswered(state watermark.State) bool {
	return slices.Contains([]watermark.State{
		watermark.StateAwaitingReading, watermark.StateUnreachable, watermark.StateLoginFailed, watermark.StateWrongCluster,
	}, state)
}

// WasRead reports whether the state is about the group's commit, and not about a failure to read it.
func WasRead(state watermark.State) bool {
	return slices.Contains([]watermark.State{
		watermark.StateClear, watermark.StateBehind, watermark.StateRewound, watermark.StateNeverCommitted, watermark.StateBeyondEnd,
		watermark.StateDeletedUnread,
	}, state)
}

// CountPartitions returns how many partitions the standings are for. That is 0 if Kafka
// gave no metadata for the topic, though a gate's status then shows a partition 0.
func CountPartitions(standings []watermark.Standing) int {
	if len(standings) == 1 && !WasRead(standings[0].State) && standings[0].End == lag.Unknown {
		return 0
	}
	return len(standings)
}
