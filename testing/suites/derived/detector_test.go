package derived_test

import (
	"fmt"
	"testing"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// broker is a cluster on which a test runs services.
type broker struct {
	*rig.Kafka

	t *testing.T
}

func newBroker(t *testing.T) broker { return broker{rig.New(t), t} }

func (b broker) tracker() *watermark.Tracker {
	return rig.Tracker(b.t, watermark.Config{Brokers: b.Brokers()}, nil)
}

func (b broker) subscriber(group string) message.Subscriber {
	b.t.Helper()
	s, err := kafka.NewSubscriber(rig.SubscriberConfig(b.Brokers(), group), nil)
	require.NoError(b.t, err)
	return s
}

func (b broker) gatedSubscriber(f rig.Form, gate *headgate.Gate) message.Subscriber {
	return rig.Subscriber(b.t, f, gate, rig.SubscriberConfig(b.Brokers(), b.Group(b.t, "aml")), nil)
}

// serve runs a router until the test ends.
func (b broker) serve(add func(*message.Router)) {
	b.t.Helper()
	router := message.NewDefaultRouter(nil)
	add(router)
	rig.Run(b.t, router)
}

// detector is a gated service.
type detector struct {
	gated.Journal

	t    *testing.T
	gate *headgate.Gate
	log  *rig.Log
}

func newDetector(t *testing.T, config headgate.Config) *detector {
	t.Helper()
	d := &detector{t: t, log: rig.NewLog(t)}
	var err error
	d.gate, err = headgate.New(config, d.log)
	require.NoError(t, err)
	return d
}

// detect starts a detector on the dependencies' topic. It gives each message to check, if that is set.
func (b broker) detect(f rig.Form, tracker *watermark.Tracker, check func(*message.Message), dependencies ...watermark.Dependency) *detector {
	b.t.Helper()
	d := newDetector(b.t, headgate.Config{Tracker: tracker, Dependencies: dependencies})
	gated.Start(b.t, gated.Config{
		Form: f, Gate: d.gate, Topic: dependencies[0].Topic, Journal: &d.Journal,
		Subscriber: rig.SubscriberConfig(b.Brokers(), b.Group(b.t, "aml")),
		Handler: func(msg *message.Message) error {
			if check != nil {
				check(msg)
			}
			return nil
		},
	})
	return d
}

// released waits until exactly n messages have been handled.
func (d *detector) released(n int64) {
	d.t.Helper()
	rig.Eventually(d.t, func(c *assert.CollectT) {
		assert.GreaterOrEqual(c, d.Count(), n, "held by %v", d.blockers())
	})
	require.Equal(d.t, n, d.Count())
}

func (d *detector) blockers() (blockers []watermark.Standing) {
	for _, p := range d.gate.Status().Partitions {
		for _, s := range p.Dependencies {
			if s.Holding {
				blockers = append(blockers, s)
			}
		}
	}
	return blockers
}

// hold is why a message is held, after so many were handled.
type hold struct {
	after     int64
	state     watermark.State
	stage     watermark.Stage
	partition int32
}

// holds waits for the status to show the hold.
func (d *detector) holds(want hold) (blocker watermark.Standing) {
	d.t.Helper()
	rig.Eventually(d.t, func(c *assert.CollectT) {
		var holds []hold
		for _, s := range d.blockers() {
			holds = append(holds, hold{d.Count(), s.State, s.Stage, s.Partition})
			if holds[len(holds)-1] == want {
				blocker = s
			}
		}
		if d.Count() <= want.after {
			assert.Contains(c, holds, want)
		}
	})
	require.Equal(d.t, want.after, d.Count(), "a message was released early")
	return blocker
}

// explains waits for both the status and the log to show the hold.
func (d *detector) explains(want hold) watermark.Standing {
	d.t.Helper()
	d.holds(want)
	wanted := fmt.Sprintln(want.state, want.stage.Group, want.stage.Topic, want.partition)
	rig.Eventually(d.t, func(c *assert.CollectT) {
		var logged []string
		for _, lines := range d.log.Captured() {
			for _, line := range lines {
				f := line.Fields
				logged = append(logged, fmt.Sprintln(f["state"], f["group"], f["stage_topic"], f["stage_partition"]))
			}
		}
		if d.Count() <= want.after {
			assert.Contains(c, logged, wanted)
		}
	})
	return d.holds(want)
}

// chain is payments → extractor → edges → graph, where the test plays both stages.
type chain struct {
	broker

	payments, edges  string
	extractor, graph string
	sent             int64
}

func newChain(t *testing.T, edgePartitions int) *chain {
	b := newBroker(t)
	return &chain{
		broker: b, payments: b.Topic(t, 1), edges: b.Topic(t, edgePartitions),
		extractor: b.Group(t, "extractor"), graph: b.Group(t, "graph"),
	}
}

func (c *chain) first() watermark.Stage {
	return watermark.Stage{Topic: c.payments, Group: c.extractor}
}
func (c *chain) last() watermark.Stage { return watermark.Stage{Topic: c.edges, Group: c.graph} }

func (c *chain) dependency() watermark.Dependency {
	return watermark.Dependency{Topic: c.payments, Group: c.extractor, Then: []watermark.Stage{c.last()}}
}

func (c *chain) start(f rig.Form) *detector { return c.detect(f, c.tracker(), nil, c.dependency()) }

// extracted sends a payment, and commits past it for the extractor. What came of it must be written first.
func (c *chain) extracted() {
	c.t.Helper()
	c.Produce(c.t, c.payments, 0, 1)
	c.sent++
	c.Commit(c.t, c.extractor, c.payments, 0, c.sent)
}

func (c *chain) graphed(partition int32, offset int64) {
	c.t.Helper()
	c.Commit(c.t, c.graph, c.edges, partition, offset)
}
