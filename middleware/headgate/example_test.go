package headgate_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

// The detector is quicker than the graph service, and still comes second.
func ExampleGate_NewSubscriber() {
	brokers, router, stop := slowGraphService()
	defer stop()

	tracker := orPanic(watermark.NewTracker(watermark.Config{Brokers: brokers}, nil))
	defer func() { _ = tracker.Close() }()
	gate := orPanic(headgate.New(headgate.Config{Tracker: tracker, Groups: []string{"graph"}}, nil))

	subscriber := orPanic(gate.NewSubscriber(fromTheOldest(brokers, "detector"), nil))
	runDetector(router, subscriber)

	// Output:
	// graph has payment 1
	// detector checks payment 1
}

// The middleware goes on the detector's handler alone, since the graph service is on the same router.
func ExampleAttach() {
	brokers, router, stop := slowGraphService()
	defer stop()

	subscriberConfig := fromTheOldest(brokers, "detector")
	gate := orPanic(headgate.Attach(&subscriberConfig, headgate.Config{Groups: []string{"graph"}}, nil))
	defer func() { _ = gate.Close() }()

	subscriber := orPanic(kafka.NewSubscriber(subscriberConfig, nil))
	runDetector(router, subscriber, gate.Middleware)

	// Output:
	// graph has payment 1
	// detector checks payment 1
}

func fromTheOldest(brokers []string, group string) kafka.SubscriberConfig {
	saramaConfig := kafka.DefaultSaramaSubscriberConfig()
	saramaConfig.Consumer.Offsets.Initial = sarama.OffsetOldest
	return kafka.SubscriberConfig{
		Brokers:               brokers,
		ConsumerGroup:         group,
		Unmarshaler:           kafka.DefaultMarshaler{},
		OverwriteSaramaConfig: saramaConfig,
	}
}

// slowGraphService starts a cluster with one payment, and returns a router whose group "graph" is slow to handle it.
func slowGraphService() (brokers []string, router *message.Router, stop func()) {
	cluster := orPanic(headgatetest.Start())
	brokers = cluster.Brokers()
	publisher := orPanic(kafka.NewPublisher(kafka.PublisherConfig{Brokers: brokers, Marshaler: kafka.DefaultMarshaler{}}, nil))
	defer func() { _ = publisher.Close() }()
	if err := publisher.Publish("payments", message.NewMessage(watermill.NewUUID(), []byte("payment 1"))); err != nil {
		log.Panic(err)
	}

	router = orPanic(message.NewRouter(message.RouterConfig{}, nil))
	subscriber := orPanic(kafka.NewSubscriber(fromTheOldest(brokers, "graph"), nil))
	router.AddConsumerHandler("graph", "payments", subscriber, func(msg *message.Message) error {
		time.Sleep(300 * time.Millisecond)
		fmt.Printf("graph has %s\n", msg.Payload)
		return nil
	})
	return brokers, router, cluster.Close
}

// runDetector runs the router until the detector has had a payment.
func runDetector(router *message.Router, subscriber message.Subscriber, middleware ...message.HandlerMiddleware) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	router.AddConsumerHandler("detector", "payments", subscriber, func(msg *message.Message) error {
		fmt.Printf("detector checks %s\n", msg.Payload)
		cancel()
		return nil
	}).AddMiddleware(middleware...)
	if err := router.Run(ctx); err != nil {
		log.Panic(err)
	}
}

func orPanic[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
