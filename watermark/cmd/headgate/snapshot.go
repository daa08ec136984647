package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark"
)

const (
	// unknown stands for an offset or a count that there isn't, as in a gate's status.
	unknown = -1

	lookEvery = 50 * time.Millisecond
)

// stagesOf returns each group with the topic that it reads, in order, and each once.
func stagesOf(dependencies ...watermark.Dependency) []watermark.Stage {
	var stages []watermark.Stage
	for _, d := range dependencies {
		stages = appendNew(stages, watermark.Stage{Topic: cmp.Or(d.Origin, d.Topic), Group: d.Group})
		stages = appendNew(stages, d.Then...)
	}
	return stages
}

// wholeTopicStages returns the stages that must pass all of their topics: those of Then, and one on an origin.
func wholeTopicStages(dependencies ...watermark.Dependency) []watermark.Stage {
	var stages []watermark.Stage
	for _, d := range dependencies {
		if d.Origin != "" {
			stages = appendNew(stages, watermark.Stage{Topic: d.Origin, Group: d.Group})
		}
		stages = appendNew(stages, d.Then...)
	}
	return stages
}

// originStages returns, for each topic that is made from an origin, a stage to
// read. Its group has no commit there, but the reading has the topic's ends.
func originStages(dependencies []watermark.Dependency) []watermark.Stage {
	var stages []watermark.Stage
	for _, d := range dependencies {
		if d.Origin != "" {
			stages = appendNew(stages, watermark.Stage{Topic: d.Topic, Group: d.Group})
		}
	}
	return stages
}

func appendNew[T comparable](set []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(set, item) {
			set = append(set, item)
		}
	}
	return set
}

// direct returns a dependency for each stage. A gate's status shows one stage of
// a chain at a time, so this is how to see them all.
func direct(stages ...watermark.Stage) []watermark.Dependency {
	var dependencies []watermark.Dependency
	for _, s := range stages {
		dependencies = append(dependencies, watermark.Dependency{Topic: s.Topic, Group: s.Group})
	}
	return dependencies
}

func isChain(d watermark.Dependency) bool { return d.Origin != "" || len(d.Then) > 0 }

// snapshot has how each dependency, by its text, stands on each partition of its topic.
type snapshot map[string][]watermark.Standing

func takeSnapshot(watch *watermark.Watch) snapshot {
	s := snapshot{}
	for _, partition := range watch.Status().Partitions {
		for _, standing := range partition.Dependencies {
			key := watermark.FormatDependencies(standing.Dependency)
			s[key] = append(s[key], standing)
		}
	}
	return s
}

func (s snapshot) of(d watermark.Dependency) []watermark.Standing {
	return s[watermark.FormatDependencies(d)]
}

func (s snapshot) ofStage(stage watermark.Stage) []watermark.Standing { return s.of(direct(stage)[0]) }

// find returns a standing that matches, if there is one.
func (s snapshot) find(match func(watermark.Standing) bool) (watermark.Standing, bool) {
	for _, standings := range s {
		if i := slices.IndexFunc(standings, match); i >= 0 {
			return standings[i], true
		}
	}
	return watermark.Standing{}, false
}

// awaitSnapshot returns the first snapshot in which no standing is pending, or the one at the limit.
func awaitSnapshot(watch *watermark.Watch, limit time.Duration, pending func(watermark.Standing) bool) snapshot {
	for deadline := time.Now().Add(limit); ; time.Sleep(lookEvery) {
		s := takeSnapshot(watch)
		if _, found := s.find(pending); !found || time.Now().After(deadline) {
			return s
		}
	}
}

// read starts to watch the dependencies, and waits for their first readings.
func (c *connection) read(dependencies []watermark.Dependency) (*watermark.Watch, snapshot, error) {
	watch, err := c.tracker.NewWatch(watermark.WatchConfig{Dependencies: dependencies}, nil)
	if err != nil {
		return nil, nil, err
	}
	s := awaitSnapshot(watch, patience, func(s watermark.Standing) bool {
		return !isChain(s.Dependency) && (unanswered(s.State) || wasRead(s.State) && s.End == unknown)
	})
	return watch, s, s.silence()
}

// silence returns an error if Kafka has answered for no dependency, as when its brokers advertise a wrong address.
func (s snapshot) silence() error {
	if _, found := s.find(func(s watermark.Standing) bool { return !unanswered(s.State) }); found {
		return nil
	}
	standing, _ := s.find(func(watermark.Standing) bool { return true })
	return fmt.Errorf("cannot reach the brokers that Kafka lists: %s", standing)
}

// unanswered reports whether the state is due to Kafka's silence, which may pass.
func unanswered(state watermark.State) bool {
	return slices.Contains([]watermark.State{
		watermark.StateAwaitingReading, watermark.StateUnreachable, watermark.StateLoginFailed, watermark.StateWrongCluster,
	}, state)
}

// wasRead reports whether the state is about the group's commit, and not about a failure to read it.
func wasRead(state watermark.State) bool {
	return slices.Contains([]watermark.State{
		watermark.StateClear, watermark.StateBehind, watermark.StateRewound, watermark.StateNeverCommitted, watermark.StateBeyondEnd,
	}, state)
}

// countPartitions returns 0 if the topic couldn't be described, when a gate's status shows a partition 0 all the same.
func countPartitions(standings []watermark.Standing) int {
	if len(standings) == 1 && !wasRead(standings[0].State) && standings[0].End == unknown {
		return 0
	}
	return len(standings)
}
