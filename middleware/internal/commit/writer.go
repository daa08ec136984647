package commit

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

const (
	// flushTimeout bounds a wait for a commit, a login aside. An evicted member's
	// commit can never succeed, and it can't rejoin until the wait is over.
	flushTimeout = 5 * time.Second
	// After a commit that got no reply, the group's commits are read back every readBackEvery, for readBackFor.
	readBackEvery = time.Second
	readBackFor   = time.Minute
)

// writer commits one session's marks, with one request in flight at most.
type writer struct {
	client   *kafkaconn.Member
	member   sarama.ConsumerGroupSession
	limit    limit // Of the requests that nobody waits for.
	marks    *marks
	failures *failures

	marked, awaited chan struct{}             // Each holds one signal for run.
	markedInBacklog chan struct{}             // It holds the signal of a mark whose commit may be put off.
	unansweredAt    atomic.Pointer[time.Time] // Of the latest commit that may yet land.
	cancel          context.CancelFunc
	stopped         chan struct{}
}

func startWriter(client *kafkaconn.Member, member sarama.ConsumerGroupSession, perSecond int, failures *failures) *writer {
	ctx, cancel := context.WithCancel(context.Background()) // The last commit comes after the session's context has ended.
	w := &writer{
		client: client, member: member, limit: newLimit(perSecond), marks: newMarks(), failures: failures,
		markedInBacklog: make(chan struct{}, 1),
		marked:          make(chan struct{}, 1), awaited: make(chan struct{}, 1), cancel: cancel, stopped: make(chan struct{}),
	}
	go w.run(ctx)
	return w
}

func (w *writer) stop() {
	w.cancel()
	<-w.stopped
}

func (w *writer) run(ctx context.Context) {
	defer close(w.stopped)
	defer w.client.Disconnect()
	_ = w.client.Connect(ctx) // So that the first ack waits for no login. A failure comes again with that.

	var readBack <-chan time.Time
	var committedAt time.Time
	for {
		if readBack == nil && w.inDoubt() {
			readBack = time.After(readBackEvery)
		}
		select {
		case <-ctx.Done():
			return
		case <-readBack:
			readBack = nil
			w.readBack(ctx)
			continue
		case <-w.markedInBacklog:
			w.spaceOut(ctx, committedAt.Add(backlogSpacing))
		case <-w.marked:
		}

		committedAt = time.Now()
		next, err := w.commit(ctx)
		hurry := w.awaited
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, sarama.ErrFencedInstancedId):
			w.failures.fenced(err)
			return
		case err != nil:
			next, hurry = time.Now().Add(max(w.failures.failed(err), w.limit.every)), nil
			signal(w.marked)
		}
		if pause := time.Until(next); pause > 0 {
			select {
			case <-time.After(pause):
			case <-hurry:
			case <-ctx.Done():
			}
		}
	}
}

// commit sends what is pending, if anything is, and returns when the next request may go.
func (w *writer) commit(ctx context.Context) (next time.Time, _ error) {
	// Connecting comes first, so that the request is as fresh as can be.
	if err := w.client.Connect(ctx); err != nil {
		return next, err
	}
	// This request serves whoever waits, and the marks that were put off.
	received(w.awaited)
	received(w.markedInBacklog)
	commit, sent := w.marks.pending(w.member)
	if len(sent) == 0 {
		return next, nil
	}
	next = w.limit.take(time.Now())
	committed, err := w.client.Commit(ctx, commit)
	if errors.Is(err, kafkaconn.ErrUnanswered) {
		w.doubt()
	}
	w.marks.confirm(sent, committed)
	if err == nil {
		w.failures.succeeded()
	}
	return next, err
}

// doubt notes that an older commit may land after a newer one. No further ack may come to repair that.
func (w *writer) doubt() { w.unansweredAt.Store(new(time.Now())) }

func (w *writer) inDoubt() bool {
	at := w.unansweredAt.Load()
	return at != nil && time.Since(*at) < readBackFor
}

func (w *writer) readBack(ctx context.Context) {
	settled := w.marks.settled()
	if len(settled) == 0 {
		return
	}
	found, err := w.client.Committed(ctx, slices.Collect(maps.Keys(settled))...)
	if err != nil {
		return
	}
	for p, offset := range settled {
		// No late request removes a commit. Deleting the topic does, and then the offset means nothing.
		if found[p].Next != offset && found[p].Next != kafkaconn.NoCommit {
			w.marks.repeat(p)
			signal(w.marked)
		}
	}
}

func (w *writer) claim(p kafkaconn.Partition, claim sarama.ConsumerGroupClaim) {
	w.marks.claim(p, claim)
}

func (w *writer) move(p kafkaconn.Partition, to kafkaconn.Mark, raise bool) {
	if w.marks.move(p, to, raise) > deepBacklog {
		signal(w.markedInBacklog)
	} else {
		signal(w.marked)
	}
}

// release commits a claim's last mark. No request that is made afterwards names the partition.
func (w *writer) release(p kafkaconn.Partition) {
	if w.inDoubt() {
		w.marks.repeat(p)
	}
	_, pending := w.marks.pending(w.member)
	maps.DeleteFunc(pending, func(other kafkaconn.Partition, _ version) bool { return other != p })
	w.await(pending)
	if !w.marks.release(p) {
		w.failures.abandoned(p, w.evicted())
	}
}

// flush waits for all that is marked now to be committed.
func (w *writer) flush() {
	_, pending := w.marks.pending(w.member)
	w.await(pending)
}

func (w *writer) await(wanted versions) {
	if len(wanted) == 0 || w.evicted() != nil {
		return
	}
	signal(w.awaited)
	signal(w.marked)
	timeout := time.After(flushTimeout + w.client.LoginTime())
	for changed := w.marks.awaiting(wanted); changed != nil; changed = w.marks.awaiting(wanted) {
		select {
		case <-changed:
		case <-w.stopped:
			return
		case <-timeout:
			return
		}
	}
}

// evicted returns Kafka's error if sarama ended the session because the group has gone on without this member.
func (w *writer) evicted() error {
	switch cause, _ := errors.AsType[sarama.KError](context.Cause(w.member.Context())); cause {
	case sarama.ErrUnknownMemberId, sarama.ErrIllegalGeneration, sarama.ErrFencedInstancedId:
		return cause
	}
	return nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// received takes a signal, and reports whether there was one.
func received(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
