package commit

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// flushTimeout bounds a wait for a commit, a login aside. An evicted member's
// commit can never succeed, and it can't rejoin until the wait is over.
const flushTimeout = 5 * time.Second

// writer commits one session's marks, with one request in flight at most.
type writer struct {
	client   *kafkaconn.Member
	member   sarama.ConsumerGroupSession
	limit    limit // It paces the requests that nobody waits for.
	marks    *marks
	failures *failures

	marked          signal // A mark needs a prompt commit.
	markedInBacklog signal // A mark needs a commit that may be put off.
	awaited         signal // Somebody waits for a commit, which therefore doesn't wait for the limit.

	unansweredAt atomic.Pointer[time.Time] // It is the time of the latest commit that may yet land.
	cancel       context.CancelFunc
	stopped      chan struct{}
}

func startWriter(client *kafkaconn.Member, member sarama.ConsumerGroupSession, perSecond int, failures *failures) *writer {
	ctx, cancel := context.WithCancel(context.Background()) // The last commit comes after the session's context has ended.
	w := &writer{
		client:          client,
		member:          member,
		limit:           newLimit(perSecond),
		marks:           newMarks(),
		failures:        failures,
		marked:          newSignal(),
		markedInBacklog: newSignal(),
		awaited:         newSignal(),
		cancel:          cancel,
		stopped:         make(chan struct{}),
	}
	go w.run(ctx)
	return w
}

// stop returns once the writer has closed its connection. It commits nothing more.
func (w *writer) stop() {
	w.cancel()
	<-w.stopped
}

// run waits for a mark, commits, and waits for its next turn, until the writer is stopped or fenced.
func (w *writer) run(ctx context.Context) {
	defer close(w.stopped)
	defer w.client.Disconnect()
	// Connecting now spares the first ack a login. If it fails, the first commit tries again.
	_ = w.client.Connect(ctx)

	var readBack <-chan time.Time
	var committedAt time.Time
	for {
		if readBack == nil && w.expectsLateCommit() {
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
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, sarama.ErrFencedInstancedId):
			w.failures.fenced(err)
			return
		case err != nil:
			w.marked.send()
			pause(ctx, max(w.failures.failed(err), w.limit.every), nil)
		default:
			pause(ctx, time.Until(next), w.awaited)
		}
	}
}

// pause returns after the duration, or sooner at a signal, which may be nil.
func pause(ctx context.Context, duration time.Duration, sooner signal) {
	if duration <= 0 {
		return
	}
	select {
	case <-time.After(duration):
	case <-sooner:
	case <-ctx.Done():
	}
}

// commit sends what is pending, if anything is, and returns when the next request may go.
func (w *writer) commit(ctx context.Context) (next time.Time, _ error) {
	// Connecting comes first, so that the request is as fresh as can be.
	if err := w.client.Connect(ctx); err != nil {
		return next, err
	}
	// This request serves whoever waits, and the marks that were put off.
	w.awaited.take()
	w.markedInBacklog.take()
	commit, sent := w.marks.pending(w.member)
	if len(sent) == 0 {
		return next, nil
	}
	next = w.limit.take(time.Now())
	committed, err := w.client.Commit(ctx, commit)
	if errors.Is(err, kafkaconn.ErrUnanswered) {
		w.expectLateCommit()
	}
	w.marks.confirm(sent, committed)
	if err == nil {
		w.failures.succeeded()
	}
	return next, err
}

func (w *writer) claim(p kafkaconn.Partition, claim sarama.ConsumerGroupClaim) {
	w.marks.claim(p, claim)
}

// move changes a mark, and wakes the writer for it.
func (w *writer) move(p kafkaconn.Partition, to kafkaconn.OffsetAndMetadata, allowed direction) {
	if w.marks.move(p, to, allowed) > deepBacklog {
		w.markedInBacklog.send()
	} else {
		w.marked.send()
	}
}

// release commits a claim's last mark. No request that is made afterwards names the partition.
func (w *writer) release(p kafkaconn.Partition) {
	if w.expectsLateCommit() {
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

// await returns once these versions are committed, or when waiting longer would be of no use.
func (w *writer) await(wanted versions) {
	if len(wanted) == 0 || w.evicted() != nil {
		return
	}
	w.awaited.send()
	w.marked.send()
	timeout := time.After(flushTimeout + w.client.LoginTime())
	for {
		changed := w.marks.awaiting(wanted)
		if changed == nil {
			return
		}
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
	cause, _ := errors.AsType[sarama.KError](context.Cause(w.member.Context()))
	switch cause {
	case sarama.ErrUnknownMemberId, sarama.ErrIllegalGeneration, sarama.ErrFencedInstancedId:
		return cause
	}
	return nil
}
