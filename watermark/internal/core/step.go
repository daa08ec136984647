package core

import (
	"slices"
	"time"
)

// Step is a chain's next request: for the ends of all of Topic's partitions,
// from a partition list that is read anew, or else for the tails in Probes.
type Step struct {
	Topic  string
	Probes []Probe

	link       *link
	mark       []int64 // What the link had been given before the request.
	askedAt    time.Time
	generation int
}

// Due returns when a chain takes its next step.
func (r *Route) Due(now time.Time) time.Time {
	due, _, _ := r.next(now)
	return due
}

// Begin starts the step that is due first. The answer goes to Ends or Tails.
func (r *Route) Begin(now time.Time) Step {
	_, k, probe := r.next(now)
	s := Step{Topic: k.topic.name, link: k, mark: k.input, askedAt: now, generation: r.generation}
	if probe {
		k.probedAt, s.Probes = now, k.probes()
	} else {
		k.askedAt = now
	}
	return s
}

func (r *Route) next(now time.Time) (due time.Time, first *link, probe bool) {
	// The further behind a group is, the fewer targets it takes to keep its steps even.
	var lag time.Duration
	for _, k := range r.links {
		if len(k.targets) > 0 {
			lag = max(lag, now.Sub(k.targets[0].takenAt))
		}
	}
	quick := r.board.spacing(4)
	due = Never
	for _, k := range r.links {
		// Ends are read even with no mark to aim, to prove a tail before retention deletes it.
		pause := max(time.Second, quick)
		switch {
		case k.fault != nil:
			pause = max(auditRetry, quick)
		case k.ledger == nil && (k.aimed == nil || !k.askedAt.After(k.wantedAt)):
			pause = quick
		case k.ledger == nil && len(r.waiters) > 0:
			pause = min(pause, max(2*quick, lag/8))
		case k.ledger != nil && !slices.Equal(k.input, k.aimed):
			pause = min(pause, max(quick, lag/64))
		}
		if when := k.askedAt.Add(pause); when.Before(due) {
			due, first, probe = when, k, false
		}
		if when := k.probeDue(quick); when.Before(due) {
			due, first, probe = when, k, true
		}
	}
	return due, first, probe
}

// Ends takes the high watermarks of all of a topic's partitions, or the error that any of them gave.
func (r *Route) Ends(s Step, ends []int64, err error, now time.Time) {
	defer settle([]*Route{r}, now)
	k := s.link
	if r.board.void(s.askedAt) {
		return
	}
	if k.fault = faultOf(err); k.fault != nil {
		return
	}
	// A broker may be slow to learn of a partition. Only with no topic IDs can a shorter list be the truth.
	if len(ends) < k.topic.partitions && k.topic.id != [16]byte{} {
		return
	}
	for p, end := range k.ends {
		if at(ends, int32(p)) < end {
			r.reset()
			k.forget(now)
			break
		}
	}
	k.ends, k.readAt = ends, s.askedAt
	switch {
	case k.ledger == nil:
		k.aimed = ends
	case s.generation == r.generation && !slices.Equal(s.mark, k.aimed):
		k.aim(s.mark, ends, now)
	}
}

// forget follows a fall of the topic's ends. The offsets above them will be
// given to other records, so a proof or a commit up there no longer counts.
func (k *link) forget(now time.Time) {
	k.tails = nil
	if k.ledger != nil {
		for p := range k.ledger.cells {
			k.ledger.cells[p].auditedAt = time.Time{}
		}
		k.ledger.group.demand(now)
	}
}
