package headgate_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// recheckFixture is a fixture with a recheck topic of one partition.
type recheckFixture struct {
	*fixture

	copies    string // The topic.
	rechecker string // The group that reads it.
	marshaler kafka.MarshalerUnmarshaler
	producer  *producerTap
}

func newRecheckFixture(t *testing.T, records ...int) *recheckFixture {
	return newFixture(t, records...).withRecheck(kafka.DefaultMarshaler{})
}

// withRecheck gives the fixture a new tracker, through whose dialer a gate's producer connects.
func (r *fixture) withRecheck(marshaler kafka.MarshalerUnmarshaler) *recheckFixture {
	tap := &producerTap{}
	require.NoError(r.t, r.tracker.Close())
	r.tracker = rig.Tracker(r.t, watermark.Config{Brokers: r.Brokers(), OverwriteSaramaConfig: tap.config()}, r.log)
	return &recheckFixture{fixture: r, copies: r.Topic(r.t, 1), rechecker: r.Group(r.t, "rechecker"), marshaler: marshaler, producer: tap}
}

// producerTap is a dialer that sees each Produce request, so that a test can make it fail or hang.
type producerTap struct {
	hook     atomic.Pointer[func() error]
	answered func() // If set, it is called when Kafka's answer to one arrives.
	calls    atomic.Int64
}

func (p *producerTap) before(hook func() error) { p.hook.Store(&hook) }
func (p *producerTap) mend()                    { p.hook.Store(nil) }

func (p *producerTap) config() *sarama.Config {
	config := sarama.NewConfig()
	config.Net.Proxy.Enable = true
	config.Net.Proxy.Dialer = p
	return config
}

func (p *producerTap) Dial(network, addr string) (net.Conn, error) {
	conn, err := faulty.Dialer{}.Dial(network, addr)
	if err != nil {
		return nil, err
	}
	return &tappedConn{Conn: conn, tap: p}, nil
}

type tappedConn struct {
	net.Conn

	tap       *producerTap
	producing atomic.Bool
}

// Write is given one whole request: its size, and then its API key.
func (c *tappedConn) Write(request []byte) (int, error) {
	if kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.Produce {
		c.tap.calls.Add(1)
		if hook := c.tap.hook.Load(); hook != nil {
			if err := (*hook)(); err != nil {
				return 0, err
			}
		}
		c.producing.Store(true)
	}
	return c.Conn.Write(request)
}

func (c *tappedConn) Read(answer []byte) (int, error) {
	n, err := c.Conn.Read(answer)
	if err == nil && c.producing.Swap(false) && c.tap.answered != nil {
		c.tap.answered()
	}
	return n, err
}

// hang stops every Produce until the test calls the result. If it never does, they fail when it ends.
func (r *recheckFixture) hang() (resume func()) {
	resumed := make(chan struct{})
	r.producer.before(func() error {
		select {
		case <-resumed:
		case <-r.t.Context().Done():
		}
		return r.t.Context().Err()
	})
	return func() { close(resumed) }
}

func (r *recheckFixture) gate(config headgate.Config) *headgate.Gate {
	config.Recheck = &headgate.Recheck{Topic: r.copies}
	gate := r.fixture.gate(config)
	r.t.Cleanup(func() { assert.NoError(r.t, gate.Close()) })
	return gate
}

// startLive starts the service on the live topic, with the fixture's marshaler.
func (r *recheckFixture) startLive(form rig.Form, gate *headgate.Gate, handler message.NoPublishHandlerFunc) *gatedService {
	config := r.subscriberConfig(r.detector)
	config.Unmarshaler = r.marshaler
	return r.start(gatedService{form: form, gate: gate, config: config, handler: handler})
}

func (r *recheckFixture) waivedGate() *headgate.Gate {
	return r.gate(headgate.Config{Waived: []string{r.graph}})
}

func (r *recheckFixture) at(partition int32, offset int64) watermark.Position {
	return watermark.Position{Topic: r.topic, Partition: partition, Offset: offset}
}

// copyMetadata is what version 1 of a copy adds to a message.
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

// writeCopies writes copies of version 1, as the last release did: through the marshaler.
func (r *recheckFixture) writeCopies(originals ...watermark.Position) {
	for _, at := range originals {
		r.writeMarshaled(r.copies, messageWith("copy", copyMetadata(at)))
	}
}

func (r *recheckFixture) writeMarshaled(topic string, msg *message.Message) {
	marshaled := orPanic(r.marshaler.Marshal(topic, msg))
	record := &kgo.Record{Topic: topic, Value: orPanic(marshaled.Value.Encode())}
	for _, header := range marshaled.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(header.Key), Value: header.Value})
	}
	r.write(record)
}

// readCopies returns the first records of the recheck topic, as another client finds them.
func (r *recheckFixture) readCopies(n int) (records []*kgo.Record) {
	client := r.NewClient(r.t, kgo.ConsumeTopics(r.copies), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
	ctx, cancel := context.WithTimeout(r.t.Context(), rig.Patience)
	defer cancel()
	for len(records) < n {
		fetches := client.PollFetches(ctx)
		require.NoError(r.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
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
	router.AddConsumerHandler("recheck", r.copies, rig.Subscriber(r.t, form, gate, config, nil), func(msg *message.Message) error {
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

// holds waits until the gate has read the commits and a dependency holds a copy, after handling those given.
func (c *rechecker) holds(original watermark.Position, after ...watermark.Position) (blocker watermark.Standing) {
	c.fixture.t.Helper()
	rig.Until(c.fixture.t, fmt.Sprintf("the copy of %v is held", original), func() bool {
		require.LessOrEqual(c.fixture.t, len(c.handled()), len(after), "a copy went early: %v", c.handled())
		for _, p := range c.gate.Status().Recheck.Partitions {
			for _, blocker = range p.Dependencies {
				if blocker.Holding && blocker.Stage.Group != c.fixture.detector && original == (watermark.Position{Topic: p.Topic, Partition: p.Partition, Offset: blocker.Held.Offset}) &&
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
