package core

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// startsEvery leaves room for the answer, within the two seconds that the manual promises.
const startsEvery = 1500 * time.Millisecond

// starts is the job that reads log start offsets, to find what a group skips; see ledger/deleted.go.
// It runs whether or not a message waits, since retention can overtake a group while the handler is busy.
type starts struct {
	// dependencies has those that are in use. Callers that catch up get no mark, so theirs are left out.
	dependencies map[*dependency]bool
	askedAt      time.Time
}

func newStarts() *starts { return &starts{dependencies: map[*dependency]bool{}} }

// follow is called when a dependency comes into use or goes out of it.
func (s *starts) follow(d *dependency) {
	if d.used() && !d.CatchUp {
		s.dependencies[d] = true
	} else {
		delete(s.dependencies, d)
	}
}

// stages yields the stages whose topics can be asked about.
func (s *starts) stages(yield func(*followedStage) bool) {
	for d := range s.dependencies {
		for _, stage := range d.stages {
			if stage.Topic.Readable() && !yield(stage) {
				return
			}
		}
	}
}

// DueAt returns when the next request is due, if there is any stage to ask about.
func (s *starts) DueAt(time.Time) time.Time {
	for range s.stages {
		return s.askedAt.Add(startsEvery)
	}
	return pace.Never
}

// Begin returns a request for every partition of those stages' topics.
func (s *starts) Begin(now time.Time) reading.Request {
	s.askedAt = now
	partitions := reading.Partitions{}
	for stage := range s.stages {
		partitions[stage.Topic.Name] = stage.Topic.Partitions()
	}
	return &reading.ReadStarts{Asked: reading.Asked{At: now}, Partitions: partitions}
}
