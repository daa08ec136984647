// Package hook puts code around a Watermill subscriber's consumer group handler.
// The way in is the subscriber's tracer, which the user may have set too. It imports nothing of ours.
package hook

import (
	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
)

// Wrapper returns a handler that calls the one given. Watermill calls it once for
// each subscription, and again whenever that reconnects.
type Wrapper func(sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler

// Pausable is what sarama's claims have from the partition consumer inside them. A user's tracer may hide it.
type Pausable interface {
	Pause()
	Resume()
}

// Around returns the config's tracer, with wrap outside all that it does to a handler.
func Around(config kafka.SubscriberConfig, wrap Wrapper) kafka.SaramaTracer {
	return tracer{SaramaTracer: tracerOf(config), wrap: wrap}
}

// WithDefaults returns the config with the Unmarshaler and the sarama settings that Watermill would use.
func WithDefaults(config kafka.SubscriberConfig) kafka.SubscriberConfig {
	config.OverwriteSaramaConfig = OwnSaramaConfig(config)
	if config.Unmarshaler == nil {
		config.Unmarshaler = kafka.DefaultMarshaler{}
	}
	return config
}

// OwnSaramaConfig returns a copy of the settings that the subscriber would use.
// It shares what they point to.
func OwnSaramaConfig(config kafka.SubscriberConfig) *sarama.Config {
	if config.OverwriteSaramaConfig == nil {
		return kafka.DefaultSaramaSubscriberConfig()
	}
	return new(*config.OverwriteSaramaConfig)
}

type tracer struct {
	kafka.SaramaTracer

	wrap Wrapper
}

func (t tracer) WrapConsumerGroupHandler(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
	return t.wrap(t.SaramaTracer.WrapConsumerGroupHandler(drainingHandler{h}))
}

func tracerOf(config kafka.SubscriberConfig) kafka.SaramaTracer {
	switch {
	case config.Tracer != nil:
		return config.Tracer
	case config.OTELEnabled: //nolint:staticcheck // Deprecated, but Watermill still honours it.
		return kafka.NewOTELSaramaTracer()
	}
	return noTracer{}
}

type noTracer struct{}

func (noTracer) WrapConsumer(c sarama.Consumer) sarama.Consumer { return c }
func (noTracer) WrapPartitionConsumer(c sarama.PartitionConsumer) sarama.PartitionConsumer {
	return c
}
func (noTracer) WrapConsumerGroupHandler(h sarama.ConsumerGroupHandler) sarama.ConsumerGroupHandler {
	return h
}
func (noTracer) WrapSyncProducer(_ *sarama.Config, p sarama.SyncProducer) sarama.SyncProducer {
	return p
}

// drainingHandler takes what Watermill leaves in a claim, or a tracer that
// forwards messages, as otelsarama does, would leak a goroutine at each rebalance.
type drainingHandler struct{ sarama.ConsumerGroupHandler }

func (h drainingHandler) ConsumeClaim(sess sarama.ConsumerGroupSession, c sarama.ConsumerGroupClaim) error {
	defer func() {
		go func(left <-chan *sarama.ConsumerMessage) {
			for range left {
			}
		}(c.Messages())
	}()
	return h.ConsumerGroupHandler.ConsumeClaim(sess, c)
}
