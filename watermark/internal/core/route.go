package core

import (
	"slices"
	"time"
)

// Stage is a group on a topic.
type Stage struct{ Topic, Group string }

// Route is one dependency: the stages that a message on the held topic waits
// for. With a single stage on that topic it is direct, and its commits are the
// watermark. Otherwise it is a chain; see chain.go.
type Route struct {
	Bell Bell // A chain is also a job.

	board   *Board
	held    *topic
	origin  bool
	stages  []Stage
	ledgers []*ledger // One for each stage.
	waiters map[*Waiter]State

	links      []*link
	watermark  []int64 // Of a chain. Rises only, within a generation.
	generation int
}

// Waiter is a held message. Its bell rings when the state that it was parked in changes.
type Waiter struct {
	Query
	Bell Bell
}

// Route returns the route with these stages, and starts to track it if it is
// new. With origin set, the first stage reads what the held topic is made from.
func (b *Board) Route(held string, origin bool, stages []Stage, now time.Time) *Route {
	for _, r := range b.routes {
		if r.held.name == held && r.origin == origin && slices.Equal(r.stages, stages) {
			return r
		}
	}
	r := &Route{Bell: NewBell(), board: b, held: b.topic(held), origin: origin, stages: stages, waiters: map[*Waiter]State{}}
	r.held.routes = append(r.held.routes, r)
	if origin {
		r.links = append(r.links, &link{topic: r.held})
	}
	for i, s := range stages {
		l := b.ledger(s, now)
		r.ledgers, l.routes = append(r.ledgers, l), append(l.routes, r)
		if !slices.Contains(l.topic.routes, r) {
			l.topic.routes = append(l.topic.routes, r)
		}
		if origin || i > 0 {
			r.links = append(r.links, &link{topic: l.topic, ledger: l})
		}
	}
	b.routes = append(b.routes, r)
	r.advance()
	return r
}

// Groups returns the groups that the route reads, each once.
func (r *Route) Groups() []*Group {
	var groups []*Group
	for _, l := range r.ledgers {
		if !slices.Contains(groups, l.group) {
			groups = append(groups, l.group)
		}
	}
	return groups
}

// IsChain reports whether the route has steps of its own to run.
func (r *Route) IsChain() bool { return len(r.links) > 0 }

// Partitions returns how many partitions the held topic is known to have.
func (r *Route) Partitions() int { return r.held.partitions }

// Replaced returns a channel that closes when the held topic next turns out to be a new one.
func (r *Route) Replaced() <-chan struct{} { return r.held.replaced }

// MissingTopics returns the route's topics that Kafka says don't exist.
func (r *Route) MissingTopics() []string {
	var missing []string
	for _, s := range append([]Stage{{Topic: r.held.name}}, r.stages...) {
		if f := r.board.topics[s.Topic].fault; f != nil && f.State == TopicMissing && !slices.Contains(missing, s.Topic) {
			missing = append(missing, s.Topic)
		}
	}
	return missing
}

// Judge says whether a message may pass, and if not, why not.
func (r *Route) Judge(q Query, now time.Time) Verdict {
	if r.IsChain() {
		return r.judgeChain(q, now)
	}
	return r.ledgers[0].reached(q.Partition, q.needed(), q.NotBefore, q.Since, now)
}

// Watermark returns the first offset of a partition that the route would hold,
// or None if it would hold them all.
func (r *Route) Watermark(p int32, now time.Time) int64 {
	mark, _ := r.ledgers[0].believed(max(int(p), 0))
	if r.IsChain() {
		mark = at(r.watermark, p)
	}
	state := r.Judge(Query{Partition: p, Offset: max(mark-1, None), Since: now}, now).State
	if state != Clear && state != Rewound {
		return None
	}
	return mark
}

// Demand asks for all that a message needs whose NotBefore is now.
func (r *Route) Demand(p int32, now time.Time) {
	for _, l := range r.ledgers {
		l.group.demand(now)
	}
	if r.origin {
		r.links[0].wantedAt = now
		r.Bell.Ring()
	}
	r.board.Survey.expect(r.held, p, now)
	if !r.origin && int(p) < r.held.partitions {
		r.ledgers[0].cells[p].wantedAt = now
	}
}

// Park notes that the route holds w, in the given state.
func (r *Route) Park(w *Waiter, state State, now time.Time) {
	if _, parked := r.waiters[w]; !parked {
		for _, l := range r.ledgers {
			if l.group.waiters++; l.group.pace.prompt.waiting(now) || l.group.waiters == 1 {
				l.group.Bell.Ring()
			}
		}
		r.Bell.Ring()
		r.board.Survey.expect(r.held, w.Partition, now)
	}
	r.waiters[w] = state
}

// Unpark undoes Park, if it was done.
func (r *Route) Unpark(w *Waiter) {
	if _, parked := r.waiters[w]; parked {
		delete(r.waiters, w)
		for _, l := range r.ledgers {
			l.group.waiters--
		}
	}
}

// settle follows every change to the board, for the routes that it touches.
func settle(routes []*Route, now time.Time) {
	for _, r := range routes {
		r.advance()
		for w, state := range r.waiters {
			if r.Judge(w.Query, now).State != state {
				w.Bell.Ring()
			}
		}
	}
}

// at returns offsets[p], or None if there is no such partition.
func at(offsets []int64, p int32) int64 {
	if p < 0 || int(p) >= len(offsets) {
		return None
	}
	return offsets[p]
}
