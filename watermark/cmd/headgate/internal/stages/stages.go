// Package stages takes dependencies apart into the groups and topics to read. It asks Kafka nothing.
package stages

import (
	"cmp"

	"github.com/headgate/headgate/watermark"
)

// Most is how many stages the dependencies of one command may have together.
const Most = 1000

// Count returns how many stages the dependencies have. It counts a stage as often as it is named.
func Count(dependencies []watermark.Dependency) int {
	count := len(dependencies)
	for _, d := range dependencies {
		count += len(d.Then)
	}
	return count
}

// First returns a dependency's group with the topic that it reads.
func First(d watermark.Dependency) watermark.Stage {
	return watermark.Stage{Topic: cmp.Or(d.Origin, d.Topic), Group: d.Group}
}

// Of returns each group with the topic that it reads, in order, and each once.
func Of(dependencies ...watermark.Dependency) (stages []watermark.Stage) {
	for _, d := range dependencies {
		stages = append(stages, First(d))
		stages = append(stages, d.Then...)
	}
	return Distinct(stages)
}

// WholeTopic returns the stages that must pass all of their topics: those of Then, and one on an origin.
func WholeTopic(dependencies ...watermark.Dependency) (stages []watermark.Stage) {
	for _, d := range dependencies {
		if d.Origin != "" {
			stages = append(stages, First(d))
		}
		stages = append(stages, d.Then...)
	}
	return Distinct(stages)
}

// Origins returns, for each topic that is made from an origin, a stage to
// read. Its group has no commit there, but the reading has the topic's ends.
func Origins(dependencies []watermark.Dependency) (stages []watermark.Stage) {
	for _, d := range dependencies {
		if d.Origin != "" {
			stages = append(stages, watermark.Stage{Topic: d.Topic, Group: d.Group})
		}
	}
	return Distinct(stages)
}

// Topics returns the stages' topics, in order, and each once.
func Topics(stages []watermark.Stage) (topics []string) {
	for _, s := range stages {
		topics = append(topics, s.Topic)
	}
	return Distinct(topics)
}

// Held returns the topics whose messages the dependencies hold, in order, and each once.
func Held(dependencies []watermark.Dependency) (topics []string) {
	for _, d := range dependencies {
		topics = append(topics, d.Topic)
	}
	return Distinct(topics)
}

// Distinct returns the first of each item.
func Distinct[T comparable](items []T) (distinct []T) {
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item] = true
			distinct = append(distinct, item)
		}
	}
	return distinct
}

// Direct returns a dependency for each stage. A gate's status shows one stage of
// a chain at a time, so this is how to see them all.
func Direct(stages ...watermark.Stage) (dependencies []watermark.Dependency) {
	for _, s := range stages {
		dependencies = append(dependencies, watermark.Dependency{Topic: s.Topic, Group: s.Group})
	}
	return dependencies
}

// IsChain reports whether more than the group's commit on the held topic decides.
func IsChain(d watermark.Dependency) bool { return d.Origin != "" || len(d.Then) > 0 }
