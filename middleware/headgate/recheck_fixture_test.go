package headgate_test

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// recheckFixture is a fixture with a recheck topic of one partition, and a publisher for it.
type recheckFixture struct {
	*fixture

	copies    string // The topic.
	rechecker string // The group that reads it.
	marshaler kafka.MarshalerUnmarshaler
	publisher *hookedPublisher
}

func newRecheckFixture(t *testing.T, records ...int) *recheckFixture {
	return newFixture(t, records...).withRecheck(kafka.DefaultMarshaler{})
}

func (r *fixture) withRecheck(marshaler kafka.MarshalerUnmarshaler) *recheckFixture {
	return &recheckFixture{r, r.Topic(r.t, 1), r.Group(r.t, "rechecker"), marshaler, &hookedPublisher{Publisher: r.newPublisher(marshaler)}}
}

func (r *fixture) newPublisher(marshaler kafka.Marshaler) message.Publisher {
	config := kafka.DefaultSaramaSyncPublisherConfig()
	config.Producer.RequiredAcks = sarama.WaitForAll
	publisher, err := kafka.NewPublisher(kafka.PublisherConfig{Brokers: r.Brokers(), Marshaler: marshaler, OverwriteSaramaConfig: config}, nil)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, publisher.Close()) })
	return publisher
}

// hookedPublisher is a Kafka publisher that a test can make fail or hang.
type hookedPublisher struct {
	message.Publisher

	hook  atomic.Pointer[func() error]
	calls atomic.Int64
}

func (p *hookedPublisher) before(hook func() error) { p.hook.Store(&hook) }
func (p *hookedPublisher) mend()                    { p.hook.Store(nil) }

func (p *hookedPublisher) Publish(topic string, msgs ...*message.Message) error {
	p.calls.Add(1)
	if hook := p.hook.Load(); hook != nil {
		if err := (*hook)(); err != nil {
			return err
		}
	}
	return p.Publisher.Publish(topic, msgs...)
}

// hang stops every Publish until the test calls the result. If it never does, they fail when it ends.
func (r *recheckFixture) hang() (resume func()) {
	resumed := make(chan struct{})
	r.publisher.before(func() error {
		select {
		case <-resumed:
		case <-r.t.Context().Done():
		}
		return r.t.Context().Err()
	})
	return func() { close(resumed) }
}

func (r *recheckFixture) gate(config headgate.Config) *headgate.Gate {
	config.Recheck = &headgate.Recheck{Publisher: r.publisher, Topic: r.copies}
	return r.fixture.gate(config)
}

func (r *recheckFixture) waivedGate() *headgate.Gate {
	return r.gate(headgate.Config{Waived: []string{r.graph}})
}

func (r *recheckFixture) at(partition int32, offset int64) watermark.Position {
	return watermark.Position{Topic: r.topic, Partition: partition, Offset: offset}
}

// copyMetadata is what a gate adds to the copy of a message.
func copyMetadata(at watermark.Position) message.Metadata {
	return message.Metadata{
		"headgate_recheck_version": "1", "headgate_recheck_topic": at.Topic,
		"headgate_recheck_partition": fmt.Sprint(at.Partition), "headgate_recheck_offset": fmt.Sprint(at.Offset),
	}
}

func messageWith(uuid string, metadata ...message.Metadata) *message.Message {
	msg := message.NewMessage(uuid, []byte("payment"))
	for _, m := range metadata {
		maps.Copy(msg.Metadata, m)
	}
	return msg
}

// writeCopies stands in for the gates of other instances.
func (r *recheckFixture) writeCopies(originals ...watermark.Position) {
	for _, at := range originals {
		require.NoError(r.t, r.publisher.Publisher.Publish(r.copies, messageWith("copy", copyMetadata(at))))
	}
}

// published counts the records on the recheck topic.
func (r *recheckFixture) published() int64 { return r.End(r.t, r.copies, 0) }

// rechecker is a router with one handler on the recheck topic.
type rechecker struct {
	fixture *recheckFixture
	gate    *headgate.Gate
	stop    func()

	mu        sync.Mutex
	originals []watermark.Position
	messages  []*message.Message
}

// recheck starts one, in a group that Watermill would start at the newest offset.
func (r *recheckFixture) recheck(form rig.Form, gate *headgate.Gate, group string, handler ...message.NoPublishHandlerFunc) *rechecker {
	c := &rechecker{fixture: r, gate: gate}
	config := r.subscriberConfig(group)
	config.Unmarshaler, config.OverwriteSaramaConfig.Consumer.Offsets.Initial = r.marshaler, sarama.OffsetNewest
	router := rig.Router(form, gate)
	router.AddConsumerHandler("recheck", r.copies, rig.Subscriber(r.t, rig.AsSubscriber, gate, config, nil), func(msg *message.Message) error {
		original, isCopy := headgate.RecheckFromCtx(msg.Context())
		assert.True(r.t, isCopy, "a copy is not marked")
		_, early := headgate.EarlyFromCtx(msg.Context())
		assert.False(r.t, early, "a copy went early")
		c.mu.Lock()
		c.originals, c.messages = append(c.originals, original), append(c.messages, msg)
		c.mu.Unlock()
		if len(handler) > 0 {
			return handler[0](msg)
		}
		return nil
	})
	c.stop = rig.Run(r.t, router)
	return c
}

func (c *rechecker) handled() []watermark.Position {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.originals)
}

// has waits until the handler has had these copies, and fails if it has had others.
func (c *rechecker) has(originals ...watermark.Position) {
	c.fixture.t.Helper()
	rig.Until(c.fixture.t, fmt.Sprintf("%d copies are handled", len(originals)), func() bool { return len(c.handled()) >= len(originals) })
	require.Equal(c.fixture.t, originals, c.handled())
}

// holds waits until the gate has read the commits and holds a copy, after handling those given.
func (c *rechecker) holds(original watermark.Position, after ...watermark.Position) (blocker watermark.Standing) {
	c.fixture.t.Helper()
	rig.Until(c.fixture.t, fmt.Sprintf("the copy of %v is held", original), func() bool {
		require.LessOrEqual(c.fixture.t, len(c.handled()), len(after), "a copy went early: %v", c.handled())
		for _, p := range c.gate.Status().Recheck.Partitions {
			for _, blocker = range p.Dependencies {
				if blocker.Holding && original == (watermark.Position{Topic: p.Topic, Partition: p.Partition, Offset: blocker.Held.Offset}) &&
					blocker.State != watermark.StateAwaitingReading && blocker.State != watermark.StateUnreachable {
					return true
				}
			}
		}
		return false
	})
	c.has(after...)
	return blocker
}

// untilNoMembers waits until anyone may commit for a group.
func (r *fixture) untilNoMembers(group string) {
	admin := r.Admin
	rig.Until(r.t, "the group has no members", func() bool {
		groups, err := admin.DescribeGroups(r.t.Context(), group)
		return err == nil && groups[group].State == "Empty"
	})
}

// untilOwnHolds waits for the gate to hold so many partitions in a state.
func (r *fixture) untilOwnHolds(gate *headgate.Gate, state watermark.State, n int) (holds []watermark.OwnHold) {
	r.t.Helper()
	rig.Until(r.t, fmt.Sprintf("%d partitions are held as %s", n, state), func() bool {
		holds = slices.DeleteFunc(gate.Status().OwnHolds, func(h watermark.OwnHold) bool { return h.State != state })
		return len(holds) == n
	})
	return holds
}
