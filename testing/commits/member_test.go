package commits_test

import (
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
)

// journal lists offsets by partition.
type journal struct {
	mu      sync.Mutex
	offsets map[int32][]int64
}

func newJournal() *journal { return &journal{offsets: map[int32][]int64{}} }

func (j *journal) add(partition int32, offset int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.offsets[partition] = append(j.offsets[partition], offset)
}

func (j *journal) of(partition int32) []int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.offsets[partition])
}

// join starts a member, under the gate unless that is nil. It notes each message in the rig's journal, and acks it.
func (r *rig) join(gate *headgate.Gate, config kafka.SubscriberConfig) (stop func()) {
	r.t.Helper()
	subscriber := r.subscriber(gate, config)
	done := r.consume(subscriber, topic)
	return func() {
		assert.NoError(r.t, subscriber.Close())
		<-done
	}
}

func (r *rig) subscriber(gate *headgate.Gate, config kafka.SubscriberConfig) (subscriber message.Subscriber) {
	r.t.Helper()
	var err error
	if gate != nil {
		subscriber, err = gate.NewSubscriber(config, r.log)
	} else {
		subscriber, err = kafka.NewSubscriber(config, nil)
	}
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, subscriber.Close()) })
	return subscriber
}

func (r *rig) consume(subscriber message.Subscriber, topic string) (done <-chan struct{}) {
	r.t.Helper()
	messages, err := subscriber.Subscribe(r.t.Context(), topic)
	require.NoError(r.t, err)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for msg := range messages {
			partition, _ := kafka.MessagePartitionFromCtx(msg.Context())
			offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context())
			r.journal.add(partition, offset)
			msg.Ack()
		}
	}()
	return ended
}

// untilHandled waits for each partition to have had these offsets, once each and in order.
func (r *rig) untilHandled(first, end int64) {
	r.t.Helper()
	for p := range r.partitions {
		r.until("the last message is handled", func() bool { return slices.Contains(r.journal.of(p), end-1) })
		require.Equal(r.t, offsetRange(first, end), r.journal.of(p), "partition %d", p)
	}
}

// heldAt counts the partitions that the gate holds at an offset.
func heldAt(gate *headgate.Gate, offset int64) (n int32) {
	for _, p := range gate.Status().Partitions {
		if len(p.Held) > 0 && p.Held[0].Offset == offset {
			n++
		}
	}
	return n
}

func offsetRange(first, end int64) (offsets []int64) {
	for offset := first; offset < end; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}
