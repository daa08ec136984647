package headgate

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"github.com/headgate/headgate/middleware/internal/recheck"
	"github.com/headgate/headgate/watermark"
)

// NewSubscriber takes the place of kafka.NewSubscriber, with a gate of its own.
// It is [New] and [Gate.NewSubscriber] in one call. The logger may be nil.
//
// If the config has no Tracker, it makes one from the subscriber's brokers and
// sarama settings, and so fails if no broker answers. Likewise it makes the Publisher
// of a [Recheck], with the subscriber's Unmarshaler as its marshaler. Close closes what it made.
func NewSubscriber(subscriber kafka.SubscriberConfig, config Config, logger watermill.LoggerAdapter) (_ *Subscriber, err error) {
	// Mistakes are reported before Kafka is asked anything.
	if err := subscriber.Validate(); err != nil {
		return nil, fmt.Errorf("invalid subscriber config: %w", err)
	}
	if err := config.validateRules(); err != nil {
		return nil, fmt.Errorf("invalid gate config: %w", err)
	}
	needsPublisher := config.Recheck != nil && config.Recheck.Publisher == nil
	marshaler, marshals := subscriber.Unmarshaler.(kafka.Marshaler)
	if needsPublisher && !marshals {
		return nil, fmt.Errorf("invalid gate config: in Recheck: no publisher, and the subscriber's Unmarshaler, a %T, "+
			"is no Marshaler to make one with: set Publisher to one that uses acks=all", subscriber.Unmarshaler)
	}

	var made []io.Closer
	// A router closes its subscriber once for each handler, all at the same time.
	closeMade := sync.OnceValue(func() (err error) {
		for _, c := range slices.Backward(made) {
			err = errors.Join(err, c.Close())
		}
		return err
	})
	defer func() {
		if err != nil {
			_ = closeMade()
		}
	}()
	if config.Tracker == nil {
		config.Tracker, err = watermark.NewTracker(watermark.Config{
			Brokers: subscriber.Brokers, OverwriteSaramaConfig: subscriber.OverwriteSaramaConfig, WaiverTopic: config.WaiverTopic,
		}, logger)
		if err != nil {
			return nil, err
		}
		made = append(made, config.Tracker)
	}
	if needsPublisher {
		publisher, err := recheck.NewPublisher(subscriber, marshaler, config.Tracker.ClusterID(), logger)
		if err != nil {
			return nil, fmt.Errorf("cannot make the publisher of copies: %w", err)
		}
		config.Recheck, made = &Recheck{Publisher: publisher, Topic: config.Recheck.Topic}, append(made, publisher)
	}
	gate, err := New(config, logger)
	if err != nil {
		return nil, err
	}
	made = append(made, gate)
	s, err := gate.NewSubscriber(subscriber, logger)
	if err != nil {
		return nil, err
	}
	s.closeMade = closeMade
	return s, nil
}
