package start

import (
	"context"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/middleware/internal/hook"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// takeAfter is how long a start may leave a claim's messages in sarama's channel.
// Most starts are over by then, and their claims are handed over as they came.
const takeAfter = time.Second

// waitingClaim is a claim that has not been handed over yet.
type waitingClaim struct {
	claim     sarama.ConsumerGroupClaim
	session   context.Context
	partition kafkaconn.Partition
	// newest is the partition's end as the claim began. A quick fetch may have raised it already.
	newest int64
	taken  []*sarama.ConsumerMessage
}

func newWaitingClaim(session context.Context, claim sarama.ConsumerGroupClaim) *waitingClaim {
	return &waitingClaim{
		claim:     claim,
		session:   session,
		partition: kafkaconn.Partition{Topic: claim.Topic(), Index: claim.Partition()},
		newest:    claim.HighWaterMarkOffset(),
	}
}

func (w *waitingClaim) initialOffset() int64 { return w.claim.InitialOffset() }

// whileOwned runs work with a context that ends when the partition is no longer ours, and
// reports whether it succeeded before that.
//
// A cooperative revoke shows only as the claim's channel closing, behind what is in it. So
// if work takes long, the messages are taken out, and the fetching is paused to bound them.
func (w *waitingClaim) whileOwned(work func(owned context.Context) bool) bool {
	owned, revoke := context.WithCancel(w.session)
	defer revoke()
	done := make(chan bool, 1)
	go func() { done <- work(owned) }()

	select {
	case succeeded := <-done:
		return succeeded
	case <-time.After(takeAfter):
	}
	fetcher, canPause := w.claim.(hook.Pausable)
	if !canPause {
		return <-done
	}
	fetcher.Pause()
	defer fetcher.Resume()
	for {
		select {
		case succeeded := <-done:
			return succeeded
		case msg, open := <-w.claim.Messages():
			if !open {
				revoke()
				<-done
				return false
			}
			w.taken = append(w.taken, msg)
		}
	}
}

// firstOffset waits for the claim's first message. It fails if the claim ends before one arrives.
func (w *waitingClaim) firstOffset() (offset int64, arrived bool) {
	if len(w.taken) == 0 {
		msg, open := <-w.claim.Messages()
		if !open {
			return 0, false
		}
		w.taken = append(w.taken, msg)
	}
	return w.taken[0].Offset, true
}

// handOver returns a claim with all the messages, taken or not. The caller calls stop when it has done with that.
func (w *waitingClaim) handOver() (_ sarama.ConsumerGroupClaim, stop func()) {
	if len(w.taken) == 0 {
		return w.claim, func() {}
	}
	messages := make(chan *sarama.ConsumerMessage, cap(w.claim.Messages()))
	stopped := make(chan struct{})
	go w.forward(messages, stopped)

	stop = func() { close(stopped) }
	forwarded := forwardedClaim{w.claim, messages}
	if fetcher, canPause := w.claim.(hook.Pausable); canPause {
		return pausableClaim{forwarded, fetcher}, stop
	}
	return forwarded, stop
}

// forward sends the messages that were taken, and then the rest of the claim's.
func (w *waitingClaim) forward(out chan<- *sarama.ConsumerMessage, stopped <-chan struct{}) {
	defer close(out)
	send := func(msg *sarama.ConsumerMessage) bool {
		select {
		case out <- msg:
			return true
		case <-stopped:
			return false
		}
	}
	for _, msg := range w.taken {
		if !send(msg) {
			return
		}
	}
	w.taken = nil
	for msg := range w.claim.Messages() {
		if !send(msg) {
			return
		}
	}
}

type forwardedClaim struct {
	sarama.ConsumerGroupClaim

	messages <-chan *sarama.ConsumerMessage
}

func (c forwardedClaim) Messages() <-chan *sarama.ConsumerMessage { return c.messages }

type pausableClaim struct {
	forwardedClaim
	hook.Pausable
}
