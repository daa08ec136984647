package headgate_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// The package's leak check shows that the tracker is closed with the subscriber.
func TestOneCallHoldsAndWaivesWithATrackerOfItsOwn(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 10)
	r.commit(r.graph, 4)
	subscriber, err := headgate.NewSubscriber(r.subscriberConfig(r.detector), headgate.Config{Groups: []string{r.graph}}, nil)
	require.NoError(t, err)
	j, router := &gated.Journal{}, message.NewDefaultRouter(nil)
	router.AddConsumerHandler("detect", r.topic, subscriber, j.Handle)
	stop := rig.Run(t, router)

	r.untilHeld(subscriber.Gate(), j, 0, 4)
	require.NoError(t, subscriber.Gate().Waive(r.graph))
	r.untilHandled(j, 0, rig.Offsets(0, 10))
	stop()
	assert.NoError(t, subscriber.Close(), "a second Close does nothing")
}

func TestOneCallLeavesAGivenTrackerOpen(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 1)
	r.commit(r.graph, 1)
	subscriber, err := headgate.NewSubscriber(r.subscriberConfig(r.detector), headgate.Config{Tracker: r.tracker, Groups: []string{r.graph}}, nil)
	require.NoError(t, err)
	require.NoError(t, subscriber.Close())
	assert.NoError(t, r.tracker.Wait(t.Context(), watermark.Position{Topic: r.topic}, watermark.Dependency{Topic: r.topic, Group: r.graph}))
}

func TestOneCallNamesEachMistake(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 0)
	for want, spoil := range map[string]func(*kafka.SubscriberConfig, *headgate.Config){
		"missing brokers":                func(s *kafka.SubscriberConfig, _ *headgate.Config) { s.Brokers = nil },
		"host:port":                      func(s *kafka.SubscriberConfig, _ *headgate.Config) { s.Brokers = []string{"no port"} },
		"no dependency":                  func(_ *kafka.SubscriberConfig, c *headgate.Config) { c.Groups = nil },
		"in Ungated":                     func(_ *kafka.SubscriberConfig, c *headgate.Config) { c.Ungated = []string{""} },
		"in WaiverTopic":                 func(_ *kafka.SubscriberConfig, c *headgate.Config) { c.WaiverTopic = "a/b" },
		"which the Tracker doesn't read": func(_ *kafka.SubscriberConfig, c *headgate.Config) { c.Tracker, c.WaiverTopic = r.tracker, "waivers" },
		"wait for itself":                func(s *kafka.SubscriberConfig, _ *headgate.Config) { s.ConsumerGroup = r.graph },
	} {
		subscriber, config := r.subscriberConfig(r.detector), headgate.Config{Groups: []string{r.graph}}
		spoil(&subscriber, &config)
		_, err := headgate.NewSubscriber(subscriber, config, nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestNewTakesOnlyItsTrackersWaiverTopic(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 0)
	tracker := orPanic(watermark.NewTracker(watermark.Config{Brokers: r.Brokers(), WaiverTopic: "waivers"}, nil))
	defer func() { assert.NoError(t, tracker.Close()) }()
	config := headgate.Config{Tracker: tracker, Groups: []string{r.graph}, WaiverTopic: "waivers"}
	_, err := headgate.New(config, nil)
	require.NoError(t, err)

	config.WaiverTopic = "others"
	_, err = headgate.New(config, nil)
	assert.ErrorContains(t, err, `WaiverTopic is "others", which the Tracker doesn't read`)
}

// oneCall is a service that is set up for an outage in one call, with one handler for payments and copies.
type oneCall struct {
	*fixture

	gate         *headgate.Gate
	waivers      string
	live, copies *gated.Journal
}

func (r *fixture) startInOneCall() *oneCall {
	s := &oneCall{fixture: r, waivers: r.Topic(r.t, 1), live: &gated.Journal{}, copies: &gated.Journal{}}
	recheck := &headgate.Recheck{Topic: r.Topic(r.t, 1)}
	subscriber, err := headgate.NewSubscriber(r.subscriberConfig(r.detector),
		headgate.Config{Name: "aml", Groups: []string{r.graph}, WaiverTopic: s.waivers, Recheck: recheck}, r.log)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, subscriber.Close()) })
	router := message.NewDefaultRouter(nil)
	router.AddConsumerHandler("detect", r.topic, subscriber, s.live.Handle)
	router.AddConsumerHandler("detect again", recheck.Topic, subscriber, s.copies.Handle)
	rig.Run(r.t, router)
	s.gate = subscriber.Gate()
	return s
}

func TestOneCallPreparesForAnOutage(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 5)
	r.commit(r.graph, 2)
	s := r.startInOneCall()
	r.untilHeld(s.gate, s.live, 0, 2)
	orPanic(watermark.WaiveFleet(t.Context(), watermark.Config{Brokers: r.Brokers(), WaiverTopic: s.waivers},
		watermark.Waiver{Gate: "aml", Group: r.graph, Author: "test", Reason: "down", Until: time.Now().Add(time.Hour)}))
	r.untilHandled(s.live, 0, rig.Offsets(0, 5))
	assert.Empty(t, s.copies.Offsets(0))
	r.commit(r.graph, 5)
	r.untilHandled(s.copies, 0, rig.Offsets(0, 3))
}

// newLargeFixture has a gzip record of 1.5 MB, and a small one behind it.
func newLargeFixture(t *testing.T) *fixture {
	r := newFixture(t, 0)
	producer := r.NewClient(t, kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.ProducerBatchMaxBytes(2<<20))
	require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: r.topic, Value: bytes.Repeat([]byte("payment 9 "), 150_000)}).FirstErr())
	r.Produce(t, r.topic, 0, 1)
	return r
}

func TestOneCallCopiesARecordThatFitsOnlyWhenCompressed(t *testing.T) {
	t.Parallel()
	r := newLargeFixture(t)
	s := r.startInOneCall()
	require.NoError(t, s.gate.Waive(r.graph))
	r.untilHandled(s.live, 0, rig.Offsets(0, 2))
	r.commit(r.graph, 2)
	r.untilHandled(s.copies, 0, rig.Offsets(0, 2))
}
