package faults_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// setup says how a service differs from the usual one.
type setup struct {
	group    string             // Its own. The default is a new one.
	tracker  *watermark.Tracker // The default is a new one, on Watermill's default config.
	then     []watermark.Stage  // What follows the dependency.
	consumer func(*kafka.SubscriberConfig)
	// handle runs in the handler, after the check that the message isn't early.
	handle func(ctx context.Context, partition int32, offset int64) error
}

// service is a router with one gated handler. It is started once, and never again.
type service struct {
	setup
	*gated.Journal

	form rig.Form
	gate *headgate.Gate
	log  *rig.Log
}

// serve starts a service that depends on the pipeline's dependency.
func (p *pipeline) serve(f rig.Form, with setup) *service {
	t := p.t
	s := &service{setup: with, form: f, log: rig.NewLog(t), Journal: &gated.Journal{}}
	if s.group == "" {
		s.group = p.kafka.Group(t, string(f))
	}
	if s.tracker == nil {
		s.tracker = rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers()})
	}
	var err error
	s.gate, err = headgate.New(headgate.Config{
		Tracker: s.tracker, Dependencies: []watermark.Dependency{{Topic: p.topic, Group: p.dependency, Then: s.then}},
	}, s.log)
	require.NoError(t, err)

	config := kafka.SubscriberConfig{
		Brokers: p.kafka.Brokers(), ConsumerGroup: s.group, Unmarshaler: kafka.DefaultMarshaler{},
		OverwriteSaramaConfig: kafka.DefaultSaramaSubscriberConfig(),
	}
	config.OverwriteSaramaConfig.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Interval = 200 * time.Millisecond
	config.OverwriteSaramaConfig.Consumer.Retry.Backoff = 200 * time.Millisecond
	config.OverwriteSaramaConfig.Metadata.AllowAutoTopicCreation = false
	if s.consumer != nil {
		s.consumer(&config)
	}

	running := gated.Start(t, gated.Config{
		Form: f, Gate: s.gate, Subscriber: config, Topic: p.topic, Journal: s.Journal, Logger: s.log,
		Handler: func(msg *message.Message) error { return s.receive(msg.Context(), p) },
	})
	t.Cleanup(func() {
		assert.False(t, running.Router.IsClosed(), "the router stopped by itself")
		if t.Failed() {
			s.explain(t)
		}
	})
	p.services = append(p.services, s)
	return s
}

func (s *service) receive(ctx context.Context, p *pipeline) error {
	partition, _ := kafka.MessagePartitionFromCtx(ctx)
	offset, _ := kafka.MessagePartitionOffsetFromCtx(ctx)
	if done := p.done[partition].Load(); offset >= done {
		p.t.Errorf("early: the %s released partition %d offset %d, and the dependency is at %d", s.form, partition, offset, done)
	}
	if s.handle == nil {
		return nil
	}
	return s.handle(ctx, partition, offset)
}

// handledAt returns when a message was first handled, or zero.
func (s *service) handledAt(partition int32, offset int64) time.Time {
	return s.Handled(partition)[offset]
}

// unhandled returns the offsets below end that the handler has not had.
func (s *service) unhandled(partition int32, end int64) []int64 {
	handled := s.Handled(partition)
	return slices.DeleteFunc(rig.Offsets(0, end), func(offset int64) bool { return !handled[offset].IsZero() })
}

// handledBelow asserts that the handler has had every offset below end.
// It names only the first that is missing, since a wait asks again and again.
func (s *service) handledBelow(t assert.TestingT, partition int32, end int64) {
	if missing := s.unhandled(partition, end); len(missing) > 0 {
		t.Errorf("%d messages are lost or stuck, from offset %d", len(missing), missing[0])
	}
}

// status returns the gate's status of a partition, which is empty if it knows of none.
func (s *service) status(partition int32) watermark.PartitionStatus {
	all := s.gate.Status().Partitions
	if i := slices.IndexFunc(all, func(p watermark.PartitionStatus) bool { return p.Partition == partition }); i >= 0 {
		return all[i]
	}
	return watermark.PartitionStatus{Dependencies: make([]watermark.Standing, 1)}
}

func (s *service) standing(partition int32) watermark.Standing {
	return s.status(partition).Dependencies[0]
}

// failedReadings counts the tracker's failed readings of the dependency.
func (s *service) failedReadings() uint64 { return s.gate.Status().Groups[0].Errors }

func (s *service) explain(t *testing.T) {
	for _, p := range s.gate.Status().Partitions {
		t.Logf("%s: holds %v; %s", s.form, p.Held, p.Dependencies[0])
	}
}
