package headgate

import (
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"github.com/headgate/headgate/middleware/internal/claim"
	"github.com/headgate/headgate/middleware/internal/hook"
	"github.com/headgate/headgate/watermark"
)

// Attach returns a gate for the subscriber that will be made from this config. Give the config to
// kafka.NewSubscriber afterwards, and [Gate.Middleware] to the router. The logger may be nil.
//
// It is [New] and [Gate.Attach] in one call. If the config has no Tracker, it makes one from the
// subscriber's brokers and sarama settings, and so fails if no broker answers. [Gate.Close] closes that.
func Attach(subscriber *kafka.SubscriberConfig, config Config, logger watermill.LoggerAdapter) (*Gate, error) {
	if subscriber == nil {
		return nil, errNoSubscriberConfig
	}
	gate, err := newFor(*subscriber, config, logger)
	if err != nil {
		return nil, err
	}
	if err := gate.Attach(subscriber); err != nil {
		return nil, errors.Join(err, gate.Close())
	}
	return gate, nil
}

var errNoSubscriberConfig = errors.New("the subscriber's config is nil: pass the address of a kafka.SubscriberConfig")

// Attach prepares a subscriber's config for [Gate.Middleware]. With that, the group commits the offset that it
// starts from, a held message is given up at a rebalance, and no other middleware can commit one that is held.
//
// Call it once the config is complete, since it is for these Brokers and this ConsumerGroup. It replaces the
// Tracer, the Unmarshaler and the sarama settings with its own, which use those that were there. It changes
// nothing that the struct points to. promptcommit.Wrap and other gates may come before it or after.
//
// It fails if the group would wait for itself, or if the brokers are of another cluster than the tracker's.
func (g *Gate) Attach(subscriber *kafka.SubscriberConfig) error {
	if subscriber == nil {
		return errNoSubscriberConfig
	}
	if err := g.rules.refuseOwnGroup(subscriber.ConsumerGroup); err != nil {
		return err
	}
	attached := *subscriber
	attachment, err := claim.Attach(&attached, g.claimConfig(g.logger))
	if err != nil {
		return fmt.Errorf("invalid subscriber config: %w", err)
	}
	if err := attachment.CheckCluster(context.Background()); err != nil {
		return err
	}
	if g.copies != nil {
		createNoTopics(attached) // The config may serve the recheck topic, and sarama has one setting for all.
	}
	*subscriber = attached
	return nil
}

// createNoTopics keeps an attached subscriber from creating a misspelt recheck topic, with the
// broker's defaults, which would hide the mistake. Such a subscriber's sarama config is its own.
func createNoTopics(attached kafka.SubscriberConfig) {
	attached.OverwriteSaramaConfig.Metadata.AllowAutoTopicCreation = false
}

// claimConfig returns what one attachment needs of the gate.
func (g *Gate) claimConfig(logger watermill.LoggerAdapter) claim.Config {
	config := claim.Config{
		ClusterID: g.tracker.ClusterID(),
		Table:     &g.partitions,
		OwnHolds:  &g.ownHolds,
		Losses:    &g.losses,
		Logger:    logger,
		Ungated:   g.rules.Ungated,
		Topics:    coveredTopics{g},
		Judges:    g.judges(),
	}
	if g.copies != nil {
		config.RecheckTopic = g.copiesTopic
		config.Unmarshal = g.copies.Unmarshal
	}
	return config
}

// coveredTopics has the gate's watch cover each topic that is read. The recheck
// topic needs none, since a copy's cursor covers its original's topic.
type coveredTopics struct{ gate *Gate }

func (c coveredTopics) Cover(topic string) error {
	if c.gate.hasCopies(topic) {
		c.gate.copies.BeginReading()
		return nil
	}
	return c.gate.watch.Cover(topic)
}

func (c coveredTopics) Uncover(topic string) {
	if c.gate.hasCopies(topic) {
		c.gate.copies.EndReading()
		return
	}
	c.gate.watch.Uncover(topic)
}

// newFor returns a gate for a subscriber, and makes its tracker if the config has none.
func newFor(subscriber kafka.SubscriberConfig, config Config, logger watermill.LoggerAdapter) (*Gate, error) {
	// Mistakes are reported before Kafka is asked anything.
	subscriber = hook.WithDefaults(subscriber)
	if err := subscriber.Validate(); err != nil {
		return nil, fmt.Errorf("invalid subscriber config: %w", err)
	}
	if err := config.validateRules(); err != nil {
		return nil, fmt.Errorf("invalid gate config: %w", err)
	}

	if config.Tracker != nil {
		return newGate(config, subscriber.Brokers, subscriber.OverwriteSaramaConfig, logger)
	}
	tracker, err := watermark.NewTracker(watermark.Config{
		Brokers:               subscriber.Brokers,
		OverwriteSaramaConfig: subscriber.OverwriteSaramaConfig,
		WaiverTopic:           config.WaiverTopic,
	}, logger)
	if err != nil {
		return nil, err
	}
	config.Tracker = tracker
	gate, err := newGate(config, subscriber.Brokers, subscriber.OverwriteSaramaConfig, logger)
	if err != nil {
		return nil, errors.Join(err, tracker.Close())
	}
	gate.ownsTracker = true
	return gate, nil
}
