package core

import "time"

// Group is the job that reads one consumer group's committed offsets.
type Group struct {
	Name string
	Bell Bell
	// Readings and Errors count the readings that were taken, and those that failed in whole or part.
	Readings, Errors uint64

	board       *Board
	ledgers     []*ledger
	pace        pace
	coordinator int32
	fault       *Fault    // Of the latest reading as a whole.
	askedAt     time.Time // When the latest reading was begun, answered or not.
	readAt      time.Time // When the latest one that was answered was begun.
	wantedAt    time.Time // A reading begun after this is needed.
	waiters     int
}

// Offset is one partition's part of an answer.
type Offset struct {
	Offset int64
	Err    error
}

// Reading is a request for a group's offsets, and then its answer.
type Reading struct {
	AskedAt time.Time
	// Offsets has a slot for each partition of each topic, for the reader to fill.
	Offsets     map[string][]Offset
	Coordinator int32
	Err         error
}

// Due returns when to read next.
func (g *Group) Due(time.Time) time.Time {
	for _, l := range g.ledgers {
		if l.readable() {
			return g.pace.next(g.waiters > 0, !g.askedAt.After(g.wantedAt))
		}
	}
	return Never
}

// Begin starts a reading.
func (g *Group) Begin(now time.Time) Reading {
	g.askedAt = now
	g.pace.begun(now)
	r := Reading{AskedAt: now, Offsets: map[string][]Offset{}}
	for _, l := range g.ledgers {
		if l.readable() {
			r.Offsets[l.topic.name] = make([]Offset, len(l.cells))
		}
	}
	return r
}

// Finish takes the answer to a reading, unless a newer one has been answered.
func (g *Group) Finish(r Reading, now time.Time) {
	if r.AskedAt.Before(g.readAt) {
		return
	}
	if g.board.void(r.AskedAt) {
		g.demand(now)
		return
	}
	g.readAt, g.fault, g.coordinator = r.AskedAt, faultOf(r.Err), r.Coordinator
	failed := g.fault != nil
	for _, l := range g.ledgers {
		if offsets := r.Offsets[l.topic.name]; g.fault == nil && len(offsets) > 0 {
			failed = !l.record(offsets, r.AskedAt, now) || failed
		}
	}
	g.pace.finished(now, g.fault != nil)
	g.Readings++
	if failed {
		g.Errors++
	}
	for _, l := range g.ledgers {
		settle(l.routes, now)
	}
}

// demand asks for a reading begun after now.
func (g *Group) demand(now time.Time) {
	g.wantedAt = now
	g.Bell.Ring()
}

func (b *Board) ledger(s Stage, now time.Time) *ledger {
	g := b.groups[s.Group]
	if g == nil {
		g = &Group{Name: s.Group, Bell: NewBell(), board: b, coordinator: -1}
		g.pace = newPace(now, b.maxAge, b.readsPerSecond)
		b.groups[s.Group] = g
	}
	t := b.topic(s.Topic)
	for _, l := range g.ledgers {
		if l.topic == t {
			return l
		}
	}
	l := &ledger{group: g, topic: t}
	l.grow(now)
	g.ledgers, t.ledgers = append(g.ledgers, l), append(t.ledgers, l)
	return l
}
