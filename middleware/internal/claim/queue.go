package claim

import (
	"context"
	"time"

	"github.com/IBM/sarama"
)

const (
	// queueBytes is shared equally by a subscription's partitions. One that has
	// used its share is paused, though the fetch under way still arrives.
	queueBytes = 32 << 20
	// messageBytes is roughly what sarama keeps for a message, besides its content.
	messageBytes = 300
	// Waiting on out would wake the queue for every message. So once it has been filled, it is left
	// alone until a mark finds it down to refillAt. As a tracer may drop messages, refillAfter is the limit.
	refillAt    = 32
	refillAfter = 50 * time.Millisecond
)

// queue always takes what a claim offers. Left full, a claim makes sarama stall
// the other partitions, and hides a cooperative revoke, which shows only as its
// channel closing.
type queue struct {
	sess  sarama.ConsumerGroupSession
	claim sarama.ConsumerGroupClaim
	// out is what Watermill reads, and low gets a signal when that is nearly empty.
	out chan *sarama.ConsumerMessage
	low chan struct{}
	tag tag // Each message gets it on the way in.

	// messages has those that are not in out yet, and bytes is their size.
	messages []*sarama.ConsumerMessage
	bytes    int
}

func newQueue(sess sarama.ConsumerGroupSession, c sarama.ConsumerGroupClaim, with tag) *queue {
	return &queue{
		sess:  sess,
		claim: c,
		out:   make(chan *sarama.ConsumerMessage, 256),
		low:   make(chan struct{}, 1),
		tag:   with,
	}
}

// marked is called after each message that Watermill has finished with.
func (q *queue) marked() {
	if len(q.out) <= refillAt {
		select {
		case q.low <- struct{}{}:
		default:
		}
	}
}

// pausable is what sarama's claims have from the partition consumer inside them.
type pausable interface {
	Pause()
	Resume()
}

// fill moves messages from the claim to out, until the partition is no longer ours.
// In its select, a nil channel turns a case off.
func (q *queue) fill(owned context.Context) {
	var refill <-chan time.Time // It is set while out is left alone.
	for {
		if q.topUp() && refill == nil {
			refill = time.After(refillAfter)
		}
		var out chan<- *sarama.ConsumerMessage
		var low <-chan struct{}
		var head *sarama.ConsumerMessage
		var headSize int // It is taken now, since a tracer may change a message once it has it.
		if refill != nil {
			low = q.low
		} else if len(q.messages) > 0 {
			out = q.out
			head = q.messages[0]
			headSize = size(head)
		}
		in := q.input()

		select {
		case msg, open := <-in:
			if !open {
				return
			}
			q.push(msg)
			for range len(in) { // These need no select, which costs more than the rest.
				q.push(<-in)
			}
		case out <- head:
			q.pop(headSize)
			refill = time.After(refillAfter)
		case <-refill:
			refill = nil
		case <-low:
			refill = nil
		case <-owned.Done():
			return
		}
	}
}

// input returns the channel to take messages from, and pauses the fetching while the queue is full.
// If the claim can't be paused, it returns nil then.
func (q *queue) input() <-chan *sarama.ConsumerMessage {
	partitions := max(len(q.sess.Claims()[q.claim.Topic()]), 1)
	full := q.bytes > queueBytes/partitions
	fetcher, canPause := q.claim.(pausable)
	switch {
	case full && canPause:
		fetcher.Pause()
	case full:
		return nil
	case canPause:
		fetcher.Resume()
	}
	return q.claim.Messages()
}

// topUp moves what fits into out, and reports whether that filled it.
func (q *queue) topUp() (filled bool) {
	for len(q.messages) > 0 && len(q.out) < cap(q.out) {
		headSize := size(q.messages[0])
		q.out <- q.messages[0]
		q.pop(headSize)
		filled = len(q.messages) > 0
	}
	return filled
}

func (q *queue) push(msg *sarama.ConsumerMessage) {
	q.tag.putOn(msg)
	q.messages = append(q.messages, msg)
	q.bytes += size(msg)
}

func (q *queue) pop(headSize int) {
	q.messages[0] = nil
	q.messages = q.messages[1:]
	q.bytes -= headSize
}

func size(msg *sarama.ConsumerMessage) int {
	n := messageBytes + len(msg.Key) + len(msg.Value)
	for _, h := range msg.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}
