package neighbors_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func (s *service) attach(config *kafka.SubscriberConfig, rules headgate.Config) *instance {
	s.t.Helper()
	log := rig.NewLog(s.t)
	gate, err := headgate.Attach(config, rules, log)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, gate.Close()) })
	return &instance{gate: gate, log: log}
}

func (s *service) route(config kafka.SubscriberConfig, through ...message.HandlerMiddleware) {
	router := message.NewDefaultRouter(nil)
	router.AddMiddleware(through...)
	router.AddConsumerHandler("detect", s.topic, rig.PlainSubscriber(s.t, config), s.handle)
	rig.Run(s.t, router)
}

func TestAttachChangesNothingThatTheConfigPointsTo(t *testing.T) {
	t.Parallel()
	s := newService(t, 1)
	config := rig.SubscriberConfig(s.Brokers(), s.detector)
	shared := config.OverwriteSaramaConfig
	shared.Consumer.Group.ResetInvalidOffsets = false
	s.attach(&config, headgate.Config{Groups: []string{s.graph}})

	assert.False(t, shared.Consumer.Group.ResetInvalidOffsets)
	assert.False(t, shared.Net.Proxy.Enable)
	assert.NotSame(t, shared, config.OverwriteSaramaConfig)
}

func TestEachFormTakesAConfigOfBrokersAlone(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		s := newService(t, 1)
		s.produce(1)
		s.graphCommits(1)
		s.Commit(t, s.detector, s.topic, 0, 0)
		s.start(setup{form: form, config: func(c *kafka.SubscriberConfig) {
			*c = kafka.SubscriberConfig{Brokers: c.Brokers, ConsumerGroup: c.ConsumerGroup}
		}})
		s.handlesAll(0)
	})
}

func TestAttachRefusesAnotherClusterAndLeavesTheConfig(t *testing.T) {
	t.Parallel()
	east, west := rig.NewFaulty(t, kfake.ClusterID("east")), rig.NewFaulty(t, kfake.ClusterID("west"))
	config := rig.SubscriberConfig(west.Brokers(), "detector")
	tracker := rig.Tracker(t, watermark.Config{Brokers: east.Brokers()}, nil)
	_, err := headgate.Attach(&config, headgate.Config{Tracker: tracker, Groups: []string{"graph"}}, nil)
	assert.ErrorContains(t, err, `"east"`)
	assert.ErrorContains(t, err, `"west"`)
	assert.Nil(t, config.Tracer)
}

func TestSeveralGatesAndPromptCommitsShareAConfig(t *testing.T) {
	for _, order := range []string{"wrap first", "wrap between", "wrap last", "no group"} {
		rig.Case(t, order, func(t *testing.T) {
			s := newService(t, 1)
			aggregates := s.Group(t, "aggregates")
			s.produce(10)
			s.graphCommits(4)
			s.Commit(t, aggregates, s.topic, 0, 7)
			config := rig.SubscriberConfig(s.Brokers(), s.detector)
			if order == "no group" {
				config.ConsumerGroup = ""
			}
			wrapIf := func(now string) {
				if order == now {
					var err error
					config, err = promptcommit.Wrap(config, promptcommit.Config{}, nil)
					require.NoError(t, err)
				}
			}
			wrapIf("wrap first")
			first := s.attach(&config, headgate.Config{Groups: []string{s.graph}})
			wrapIf("wrap between")
			second := s.attach(&config, headgate.Config{Groups: []string{aggregates}})
			require.NoError(t, first.gate.Attach(&config), "a second time")
			wrapIf("wrap last")
			s.route(config, first.gate.Middleware, second.gate.Middleware, first.gate.Middleware)

			rig.Until(t, "the first holds", func() bool { return first.held() == 1 && s.unhandled(0) == 6 })
			s.graphCommits(10)
			rig.Until(t, "the second holds", func() bool { return second.held() == 1 && s.unhandled(0) == 3 })

			s.apiDown.Store(true)
			s.Commit(t, aggregates, s.topic, 0, 10)
			rig.Until(t, "the gate that has the graph is told", func() bool { return first.shows(watermark.StateUnavailable) })
			s.apiDown.Store(false)
			rig.Until(t, "all are handled", func() bool { return s.unhandled(0) == 0 })
			deliveries, early := s.counts()
			assert.Equal(t, 10, deliveries)
			assert.Zero(t, early)
		})
	}
}

func TestTheTimestampThatLeadsToTheGateReadsAsBefore(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		s := newService(t, 1)
		written := time.UnixMilli(time.Now().UnixMilli())
		s.Write(t, &kgo.Record{Topic: s.topic, Timestamp: written})
		s.end = 1
		s.graphCommits(1)
		s.work = func(ctx context.Context) error {
			timestamp, _ := kafka.MessageTimestampFromCtx(ctx)
			assert.True(t, written.Equal(timestamp))
			assert.Equal(t, fmt.Sprint(written, written.Location()), fmt.Sprint(timestamp, timestamp.Location()))
			return nil
		}
		s.start(setup{})
		s.handlesAll(0)
	})
}

func TestAServiceMayWaitForItsOwnGroupOnAnotherTopic(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		s := newService(t, 1)
		origin := s.Topic(t, 1)
		s.Produce(t, origin, 0, 1)
		s.produce(1)
		s.graphAt.Store(1)
		config := rig.SubscriberConfig(s.Brokers(), s.detector)
		own := watermark.Dependency{Topic: s.topic, Origin: origin, Group: s.detector}
		in := s.attach(&config, headgate.Config{Dependencies: []watermark.Dependency{own}, Ungated: []string{origin}})

		var done atomic.Bool
		subscriber := rig.PlainSubscriber(t, config)
		router := rig.Router(rig.AsMiddleware, in.gate)
		router.AddConsumerHandler("detect", s.topic, subscriber, s.handle)
		router.AddConsumerHandler("enrich", origin, subscriber, func(*message.Message) error {
			if !done.Load() {
				return assert.AnError
			}
			return nil
		})
		rig.Run(t, router)
		s.AwaitMembers(t, s.detector, 2)
		time.Sleep(2 * time.Second)
		require.Equal(t, 1, s.unhandled(0))
		done.Store(true)
		s.handlesAll(0)

		back := watermark.Dependency{Topic: origin, Origin: s.topic, Group: s.detector}
		_, err := headgate.Attach(&config, headgate.Config{Dependencies: []watermark.Dependency{own, back}}, nil)
		assert.ErrorContains(t, err, "would wait for itself")
	})
}

func TestTheHintForAGroupThatNeverCommittedNamesDependenciesAndUngated(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		s := newService(t, 1)
		s.produce(1)
		line := s.start(setup{form: form}).log.Await(watermill.ErrorLogLevel, "A dependency has never committed")
		assert.ErrorContains(t, line.Err, "Dependencies")
		assert.ErrorContains(t, line.Err, "Ungated")
	})
}
