package members

import (
	"slices"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
)

// Join starts a member, under the gate unless that is nil. It notes each message in the journal, and acks it.
func (r *Cluster) Join(gate *headgate.Gate, config kafka.SubscriberConfig) (stop func()) {
	r.T.Helper()
	subscriber := r.Subscriber(gate, config)
	done := r.Consume(subscriber, Topic)
	return func() {
		assert.NoError(r.T, subscriber.Close())
		<-done
	}
}

func (r *Cluster) Subscriber(gate *headgate.Gate, config kafka.SubscriberConfig) message.Subscriber {
	r.T.Helper()
	if gate == nil {
		return rig.PlainSubscriber(r.T, config)
	}
	return rig.Subscriber(r.T, rig.AsSubscriber, gate, config, r.Log)
}

func (r *Cluster) Consume(subscriber message.Subscriber, topic string) (done <-chan struct{}) {
	r.T.Helper()
	messages, err := subscriber.Subscribe(r.T.Context(), topic)
	require.NoError(r.T, err)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for msg := range messages {
			_ = r.Journal.Handle(msg) // It never fails.
			msg.Ack()
		}
	}()
	return ended
}

// AwaitHandled waits for each partition to have had these offsets, once each and in order.
func (r *Cluster) AwaitHandled(first, end int64) {
	r.T.Helper()
	for p := range r.Partitions {
		rig.Until(r.T, "the last message is handled", func() bool { return slices.Contains(r.Journal.Offsets(p), end-1) })
		require.Equal(r.T, rig.Offsets(first, end), r.Journal.Offsets(p), "partition %d", p)
	}
}

// HeldAt counts the partitions that the gate holds at an offset.
func HeldAt(gate *headgate.Gate, offset int64) (n int32) {
	for _, p := range gate.Status().Partitions {
		if len(p.Held) > 0 && p.Held[0].Offset == offset {
			n++
		}
	}
	return n
}
