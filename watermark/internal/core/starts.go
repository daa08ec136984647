package core

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// startsEvery leaves room for the answer, within the two seconds that the manual promises.
const startsEvery = 1500 * time.Millisecond

// starts is the job that follows where partitions start, to find what a group skips; see ledger/skip.go.
// It names every partition, since the copy at the head of a queue has those of all the others behind it.
type starts struct {
	covers  map[*Cover]bool // Those that have had a message wait, or an old one, since the latest request.
	askedAt time.Time
}

func (t *Tracker) followStarts(c *Cover, now time.Time) {
	if !c.dependencies[0].CatchUp {
		t.starts.covers[c] = true
		t.plan(&t.starts, now)
	}
}

func (s *starts) DueAt(time.Time) time.Time {
	if len(s.covers) == 0 {
		return pace.Never
	}
	return s.askedAt.Add(startsEvery)
}

func (s *starts) Begin(now time.Time) reading.Request {
	r := &reading.ReadStarts{Asked: reading.Asked{At: now}, Partitions: reading.Partitions{}}
	for c := range s.covers {
		for _, d := range c.dependencies {
			for _, stage := range d.stages {
				if !c.closed && stage.Topic.Readable() {
					r.Partitions[stage.Topic.Name] = stage.Topic.Partitions()
				}
			}
		}
		if c.closed || !c.Holding() {
			delete(s.covers, c)
		}
	}
	if s.askedAt = now; len(r.Partitions) == 0 {
		return nil
	}
	return r
}
