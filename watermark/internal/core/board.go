// Package core decides what may pass and when to read next. It has no I/O, no
// goroutine and no clock: the tracker tells it the time and Kafka's answers,
// under one lock.
//
// Each kind of request is a job with the same three parts. Due says when the
// job should run, Begin says what to ask, and a third method takes the answer.
// A job's Bell rings when it may have become due sooner.
package core

import (
	"errors"
	"fmt"
	"time"
)

// Never is the due time of a job that has nothing to do.
var Never = time.Unix(1<<40, 0)

// Bell wakes one sleeper. Rings that nobody has heard yet count as one.
type Bell chan struct{}

// NewBell returns a silent bell.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Board holds all that one tracker knows.
type Board struct {
	maxAge         time.Duration
	readsPerSecond int

	topics map[string]*topic
	groups map[string]*Group
	routes []*Route

	Survey Survey
	Audit  Audit

	// voidAt is when a broker last left or a topic was last replaced. Answers
	// to what was asked until then are dropped.
	voidAt time.Time
	closed bool
}

// NewBoard returns a board that believes a reading for maxAge, and reads a
// group at most readsPerSecond times a second.
func NewBoard(maxAge time.Duration, readsPerSecond int) *Board {
	b := &Board{
		maxAge:         maxAge,
		readsPerSecond: readsPerSecond,
		topics:         map[string]*topic{},
		groups:         map[string]*Group{},
	}
	b.Survey = Survey{board: b, Bell: NewBell()}
	b.Audit = Audit{board: b, Bell: NewBell(), due: Never}
	return b
}

// Close makes every later verdict Closed.
func (b *Board) Close(now time.Time) {
	b.closed = true
	settle(b.routes, now)
}

// BrokerGone voids what came from a broker which the others no longer list. If
// it was cut off from the controller, it has been answering with old offsets,
// though not before one of them last listed it.
func (b *Board) BrokerGone(broker int32, listedAt, now time.Time) {
	b.voidAt = now
	for _, g := range b.groups {
		if g.coordinator == broker {
			g.fault = &Fault{Unreachable, fmt.Errorf("coordinator %d has left the cluster", broker)}
			g.demand(now)
		}
		for _, l := range g.ledgers {
			for p := range l.cells {
				if c := &l.cells[p]; c.beyondEnd && c.auditor == broker {
					c.beyondEnd, c.auditedAt = false, time.Time{}
				}
			}
		}
	}
	for _, r := range b.routes {
		r.retract(listedAt.Add(-b.maxAge)) // That broker may have been slow to hear.
	}
	settle(b.routes, now)
}

// void reports whether the answer to what was asked at the given time must be dropped.
func (b *Board) void(askedAt time.Time) bool { return !askedAt.After(b.voidAt) }

// spacing is the time that n readings take at the highest rate allowed.
func (b *Board) spacing(n int) time.Duration {
	return time.Duration(n) * time.Second / time.Duration(b.readsPerSecond)
}

// Fault is an error that knows which state it leads to.
type Fault struct {
	State State
	Err   error
}

func (f *Fault) Error() string { return f.Err.Error() }
func (f *Fault) Unwrap() error { return f.Err }

func faultOf(err error) *Fault {
	if err == nil {
		return nil
	}
	if f, ok := errors.AsType[*Fault](err); ok {
		return &Fault{f.State, err}
	}
	return &Fault{Unreachable, err}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
