// Package queue stands between one of sarama's claims and Watermill, and always takes what the claim offers.
//
// A claim that is left full makes sarama stall the other partitions. It also hides a cooperative
// revoke, which shows only as the claim's channel closing. Of ours the package imports only hook.
package queue

import (
	"context"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/middleware/internal/hook"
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

// Queue has the messages of one claim that Watermill has yet to take. It pauses the fetching while it is full.
type Queue struct {
	sess  sarama.ConsumerGroupSession
	claim sarama.ConsumerGroupClaim
	// received is called for each message on the way in.
	received func(*sarama.ConsumerMessage)
	// out is what Watermill reads, and low gets a signal when that is nearly empty.
	out chan *sarama.ConsumerMessage
	low chan struct{}

	// messages has those that are not in out yet, and bytes is their size.
	messages []*sarama.ConsumerMessage
	bytes    int
}

// New returns an empty queue, which takes nothing before [Queue.Fill]. It calls received for each message on the way in.
func New(sess sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim, received func(*sarama.ConsumerMessage)) *Queue {
	return &Queue{
		sess:     sess,
		claim:    claim,
		received: received,
		out:      make(chan *sarama.ConsumerMessage, 256),
		low:      make(chan struct{}, 1),
	}
}

// Messages returns the channel for Watermill to read.
func (q *Queue) Messages() <-chan *sarama.ConsumerMessage { return q.out }

// Close closes that channel. It is called after Fill has returned.
func (q *Queue) Close() { close(q.out) }

// Marked is called after each message that Watermill has finished with.
func (q *Queue) Marked() {
	if len(q.out) <= refillAt {
		select {
		case q.low <- struct{}{}:
		default:
		}
	}
}

// Fill takes messages from the claim, until the partition is no longer ours.
// In its select, a nil channel turns a case off.
func (q *Queue) Fill(owned context.Context) {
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
func (q *Queue) input() <-chan *sarama.ConsumerMessage {
	partitions := max(len(q.sess.Claims()[q.claim.Topic()]), 1)
	full := q.bytes > queueBytes/partitions
	fetcher, canPause := q.claim.(hook.Pausable)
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
func (q *Queue) topUp() (filled bool) {
	for len(q.messages) > 0 && len(q.out) < cap(q.out) {
		headSize := size(q.messages[0])
		q.out <- q.messages[0]
		q.pop(headSize)
		filled = len(q.messages) > 0
	}
	return filled
}

func (q *Queue) push(msg *sarama.ConsumerMessage) {
	q.received(msg)
	q.messages = append(q.messages, msg)
	q.bytes += size(msg)
}

func (q *Queue) pop(headSize int) {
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
