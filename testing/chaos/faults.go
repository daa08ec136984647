package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/headgate/headgate/testing/support/apache"
)

type fault uint8

const (
	kill    fault = iota // SIGKILL, and a restart.
	stop                 // SIGTERM, and a restart.
	freeze               // SIGSTOP, and SIGCONT. A long one leaves a member or leader that doesn't know it was replaced.
	isolate              // A broker is cut off from the controller, and goes on answering clients.
	crash                // A gated process kills itself around the copy of an early message, and is restarted.
	faultCount
)

func (f fault) String() string { return [...]string{"kill", "stop", "freeze", "isolate", "crash"}[f] }

// brokerTimeout is how long the controller takes to fence a broker.
const brokerTimeout = 4 * time.Second

// saboteur injects one fault after another, in an order and at intervals that its seed decides.
type saboteur struct {
	random  *rand.Rand
	journal *journal
	apis    apis
	// traffic ends with the last payment. The fault under way is then undone, and is the last.
	traffic context.Context
	*progress
	rate int
	deck []int
}

// draw returns each number below n once before it repeats any.
func (s *saboteur) draw(n int) int {
	if len(s.deck) == 0 {
		s.deck = s.random.Perm(n)
	}
	next := s.deck[0]
	s.deck = s.deck[1:]
	return next
}

func (s *saboteur) wait(least, most time.Duration) {
	sleep(s.traffic, between(s.random.Int64N, least, most))
}

// rest waits for a time, and until that time's worth of traffic has gone through.
// So faults don't pile up on a slow machine, and a group that is stuck is left
// alone: no restart hides that. It reports false when the traffic has ended.
func (s *saboteur) rest(least, most time.Duration) bool {
	pause := between(s.random.Int64N, least, most)
	enough := s.through.Load() + int64(pause.Seconds()*float64(s.rate))
	return sleep(s.traffic, pause) && reach(s.traffic, &s.through, enough)
}

func (s *saboteur) note(f fault, g group, name string) {
	log.Printf("%s %s", f, name)
	s.journal.record(entry{event: faulted, group: g, detail: uint8(f)})
}

func (s *saboteur) harassMembers(ctx context.Context, members []*member) error {
	order := []fault{kill, kill, freeze, kill, stop}
	for i := 0; s.rest(500*time.Millisecond, 3*time.Second); i++ {
		if err := s.harass(ctx, members[s.draw(len(members))], order[i%len(order)]); err != nil {
			return err
		}
	}
	return nil
}

func (s *saboteur) harass(ctx context.Context, m *member, f fault) (err error) {
	m.faulted.Lock()
	defer m.faulted.Unlock()
	s.note(f, m.spec.Group, m.name)
	longest, undo := 2*time.Second, m.start
	switch f {
	case freeze:
		err = m.process.Signal(syscall.SIGSTOP)
		longest, undo = 2*sessionTimeout, func() error { return m.process.Signal(syscall.SIGCONT) }
	case stop:
		err = m.stop(ctx)
	default:
		m.kill()
	}
	s.wait(0, longest)
	return errors.Join(err, undo())
}

// crashAtACopy has a gated process kill itself among its next copies, and restarts it.
// One that has made too few when ctx ends is killed then, and one that has another fault is spared.
func (s *saboteur) crashAtACopy(ctx context.Context, m *member) error {
	if !m.faulted.TryLock() {
		return nil
	}
	defer m.faulted.Unlock()
	f := kill
	if m.crash(ctx) {
		f = crash
	}
	s.note(f, m.spec.Group, m.name)
	m.kill()
	return m.start()
}

// harassBrokers keeps two of the three in sync at all times, so Kafka itself loses nothing.
// In every third fault the controller is killed too, while the broker is away.
func (s *saboteur) harassBrokers(ctx context.Context, cluster *apache.Cluster) error {
	order := []fault{kill, isolate, kill, freeze}
	for i := 0; s.rest(2*time.Second, 6*time.Second); i++ {
		// A fault here can stop the traffic for a whole incident, so the gated groups first get to go early in one.
		reachWithin(s.traffic, 2*longestOutage, &s.wentEarly, everyGroup)
		f, b := order[i%len(order)], cluster.Brokers[s.draw(len(cluster.Brokers))]
		name := fmt.Sprintf("broker %d", b.ID)
		s.note(f, brokers, name)
		s.brokerAway.Store(true)
		var err error
		undo := func() error { return b.Start(ctx) }
		switch f {
		case freeze:
			err, undo = b.Freeze(), b.Thaw
		case isolate:
			err, undo = b.Isolate(), b.Heal
		default:
			b.Kill()
		}
		if f == kill {
			s.wait(0, brokerTimeout) // Starting takes some seconds more.
		} else {
			s.wait(brokerTimeout+time.Second, 2*brokerTimeout)
		}
		if i%3 == 0 {
			err = errors.Join(err, s.killController(cluster))
		}
		err = errors.Join(err, undo())
		if err == nil {
			err = awaitReady(ctx, cluster)
		}
		if err != nil {
			return fmt.Errorf("%s after a %s: %w", name, f, err)
		}
		s.brokerAway.Store(false)
		log.Printf("%s is back", name)
	}
	return nil
}

func awaitReady(ctx context.Context, cluster *apache.Cluster) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	return cluster.Ready(ctx)
}

// killController leaves the cluster with nobody to fence a broker or elect a
// leader: for a pause, and for the seconds that the controller takes to start.
func (s *saboteur) killController(cluster *apache.Cluster) error {
	s.note(kill, controller, "the controller")
	if err := cluster.KillController(); err != nil {
		return err
	}
	s.wait(0, time.Second)
	return cluster.StartController()
}
