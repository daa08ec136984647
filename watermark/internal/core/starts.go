package core

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// startsEvery leaves room for the answer, within the two seconds that the manual promises.
const startsEvery = 1500 * time.Millisecond

// starts is the job that follows where partitions start, to find what a group skips; see ledger/deleted.go.
// It runs whether or not a message waits, since retention can overtake a group while the handler is busy.
type starts struct {
	dependencies map[*dependency]bool // The dependencies in use, but for those of callers that catch up.
	askedAt      time.Time
}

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

func (s *starts) DueAt(time.Time) time.Time {
	for range s.stages {
		return s.askedAt.Add(startsEvery)
	}
	return pace.Never
}

func (s *starts) Begin(now time.Time) reading.Request {
	s.askedAt = now
	r := &reading.ReadStarts{Asked: reading.Asked{At: now}, Partitions: reading.Partitions{}}
	for stage := range s.stages {
		r.Partitions[stage.Topic.Name] = stage.Topic.Partitions()
	}
	return r
}
