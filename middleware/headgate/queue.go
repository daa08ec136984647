package headgate

import (
	"context"

	"github.com/IBM/sarama"
)

const (
	// queueBytes is shared equally by a subscription's partitions. One that has
	// used its share is paused, though the fetch under way still arrives.
	queueBytes = 32 << 20
	// messageBytes is roughly what sarama keeps for a message, besides its content.
	messageBytes = 300
)

// queue always takes what a claim offers. Left full, a claim makes sarama stall
// the other partitions, and hides a cooperative revoke, which shows only as its
// channel closing.
type queue struct {
	sess  sarama.ConsumerGroupSession
	claim sarama.ConsumerGroupClaim
	out   chan *sarama.ConsumerMessage
	first chan int64 // Gets the first message's offset, and closes when fill returns.

	messages []*sarama.ConsumerMessage
	bytes    int
}

func newQueue(sess sarama.ConsumerGroupSession, c sarama.ConsumerGroupClaim) *queue {
	return &queue{sess: sess, claim: c, out: make(chan *sarama.ConsumerMessage, 256), first: make(chan int64, 1)}
}

// pausable is what sarama's claims have from the partition consumer inside them.
type pausable interface {
	Pause()
	Resume()
}

// fill returns when the partition is no longer ours.
func (q *queue) fill(owned context.Context) {
	defer close(q.first)
	fetcher, canPause := q.claim.(pausable)
	for started := false; ; {
		in, out := q.claim.Messages(), q.out
		var head *sarama.ConsumerMessage
		var headSize int // Taken now, since a tracer may change a message once it has it.
		if len(q.messages) > 0 {
			head, headSize = q.messages[0], size(q.messages[0])
		} else {
			out = nil
		}
		switch full := q.bytes > queueBytes/max(len(q.sess.Claims()[q.claim.Topic()]), 1); {
		case full && canPause:
			fetcher.Pause()
		case full:
			in = nil
		case canPause:
			fetcher.Resume()
		}

		select {
		case msg, open := <-in:
			if !open {
				return
			}
			if !started {
				started = true
				q.first <- msg.Offset
			}
			q.messages, q.bytes = append(q.messages, msg), q.bytes+size(msg)
		case out <- head:
			q.messages[0] = nil
			q.messages, q.bytes = q.messages[1:], q.bytes-headSize
		case <-owned.Done():
			return
		}
	}
}

func size(msg *sarama.ConsumerMessage) int {
	n := messageBytes + len(msg.Key) + len(msg.Value)
	for _, h := range msg.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}
