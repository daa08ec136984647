// Package stages takes dependencies apart into the groups and topics to read.
package stages

import (
	"cmp"
	"slices"

	"github.com/headgate/headgate/watermark"
)

// Of returns each group with the topic that it reads, in order, and each once.
func Of(dependencies ...watermark.Dependency) []watermark.Stage {
	var stages []watermark.Stage
	for _, d := range dependencies {
		stages = AppendNew(stages, watermark.Stage{Topic: cmp.Or(d.Origin, d.Topic), Group: d.Group})
		stages = AppendNew(stages, d.Then...)
	}
	return stages
}

// WholeTopic returns the stages that must pass all of their topics: those of Then, and one on an origin.
func WholeTopic(dependencies ...watermark.Dependency) []watermark.Stage {
	var stages []watermark.Stage
	for _, d := range dependencies {
		if d.Origin != "" {
			stages = AppendNew(stages, watermark.Stage{Topic: d.Origin, Group: d.Group})
		}
		stages = AppendNew(stages, d.Then...)
	}
	return stages
}

// Origins returns, for each topic that is made from an origin, a stage to
// read. Its group has no commit there, but the reading has the topic's ends.
func Origins(dependencies []watermark.Dependency) []watermark.Stage {
	var stages []watermark.Stage
	for _, d := range dependencies {
		if d.Origin != "" {
			stages = AppendNew(stages, watermark.Stage{Topic: d.Topic, Group: d.Group})
		}
	}
	return stages
}

func AppendNew[T comparable](set []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(set, item) {
			set = append(set, item)
		}
	}
	return set
}

// Direct returns a dependency for each stage. A gate's status shows one stage of
// a chain at a time, so this is how to see them all.
func Direct(stages ...watermark.Stage) []watermark.Dependency {
	var dependencies []watermark.Dependency
	for _, s := range stages {
		dependencies = append(dependencies, watermark.Dependency{Topic: s.Topic, Group: s.Group})
	}
	return dependencies
}

func IsChain(d watermark.Dependency) bool { return d.Origin != "" || len(d.Then) > 0 }
