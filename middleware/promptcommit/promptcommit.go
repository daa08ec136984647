// Package promptcommit is for a Watermill service that gates depend on. Call [Wrap] on its subscriber's config:
//
//	config, err := promptcommit.Wrap(config, promptcommit.Config{}, logger)
//	subscriber, err := kafka.NewSubscriber(config, logger)
//
// The service then commits within milliseconds of each ack, in the background, where by default
// it commits once a second. Each commit also says where the group began to read, so that
// a gate can mark the messages that it never saw.
//
// With no gate it is useful too: a crash repeats little work, and a restart skips no record.
package promptcommit

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"github.com/headgate/headgate/middleware/internal/commit"
	"github.com/headgate/headgate/middleware/internal/hook"
	"github.com/headgate/headgate/middleware/internal/start"
	"github.com/headgate/headgate/watermark/textlog"
)

// Config configures [Wrap].
type Config struct {
	// MaxCommitsPerSecond caps the commit requests of each subscription. One request
	// covers all of its partitions. The default is 200.
	//
	// Azure Event Hubs allows 4 commits a second for each partition, and throttles more: set 4 there.
	MaxCommitsPerSecond int
}

func (c *Config) setDefaults() {
	c.MaxCommitsPerSecond = cmp.Or(c.MaxCommitsPerSecond, 200)
}

// Validate reports the first mistake in the config. Zero values stand for their defaults.
func (c Config) Validate() error {
	if c.MaxCommitsPerSecond < 0 {
		return fmt.Errorf("MaxCommitsPerSecond is negative (%d): leave it zero for the default", c.MaxCommitsPerSecond)
	}
	return nil
}

// Wrap returns a copy of a subscriber's config with prompt commits, for
// kafka.NewSubscriber or a gate's subscriber. The logger may be nil.
//
// An ack starts a commit at once, unless one is in flight or the limit is reached.
// Acks that come meanwhile go into the next. No handler waits for a commit, and an
// idle subscriber sends none. A rebalance or a close commits what was acked first.
// In a deep backlog, commits go every 100 ms.
//
// A new group commits its starting offset before its first message. A partition that was
// added later, or whose commit retention has passed, is read from its oldest record.
//
// Set Brokers, ConsumerGroup and Tracer first: the copy is for those, and its own Tracer does
// the work. headgate.Attach may come before or after. Wrapping again only changes the limit.
func Wrap(subscriber kafka.SubscriberConfig, config Config, logger watermill.LoggerAdapter) (kafka.SubscriberConfig, error) {
	if err := config.Validate(); err != nil {
		return kafka.SubscriberConfig{}, fmt.Errorf("invalid prompt commit config: %w", err)
	}
	if subscriber.ConsumerGroup == "" {
		return kafka.SubscriberConfig{}, errors.New("no consumer group to commit for: set ConsumerGroup before promptcommit.Wrap")
	}
	if len(subscriber.Brokers) == 0 {
		return kafka.SubscriberConfig{}, errors.New("no brokers to commit to: set Brokers before promptcommit.Wrap")
	}
	config.setDefaults()
	logger = textlog.Wrap(logger)

	settings := hook.OwnSaramaConfig(subscriber)
	// With AutoCommit off, Watermill would wait for a commit after each ack. With it on, sarama has nothing to commit.
	settings.Consumer.Offsets.AutoCommit.Enable = true
	// With this off, a commit that is out of range would stop the group before its start could be mended.
	settings.Consumer.Group.ResetInvalidOffsets = true
	subscriber.OverwriteSaramaConfig = settings

	starts := start.Config{Subscriber: subscriber, Logger: logger}
	commits := commit.Config{Subscriber: subscriber, MaxPerSecond: config.MaxCommitsPerSecond, Logger: logger}
	subscriber.Tracer = hook.Around(subscriber, func(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
		return commit.Handler(start.Handler(h, starts), commits)
	})
	return subscriber, nil
}
