// Command quickstart runs a slow service and a quick one that waits for it.
package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/headgatetest"
)

func main() {
	cluster := must(headgatetest.Start()) // An embedded Kafka, in place of yours.
	defer cluster.Close()
	brokers, logger := cluster.Brokers(), watermill.NopLogger{} // A real logger tells of long holds.

	publisher := must(kafka.NewPublisher(kafka.PublisherConfig{Brokers: brokers, Marshaler: kafka.DefaultMarshaler{}}, logger))
	check(publisher.Publish("payments", message.NewMessage(watermill.NewUUID(), []byte("payment 1"))))
	check(publisher.Close())

	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	// The dependency. Wrap is optional: it shortens the wait.
	prompt := must(promptcommit.Wrap(config(brokers, "graph"), promptcommit.Config{}, logger))
	graph := message.NewDefaultRouter(logger)
	graph.AddConsumerHandler("graph", "payments", must(kafka.NewSubscriber(prompt, logger)), func(msg *message.Message) error {
		time.Sleep(time.Second)
		fmt.Printf("graph has stored %s\n", msg.Payload)
		return nil
	})
	var running sync.WaitGroup
	running.Go(func() { check(graph.Run(ctx)) })

	// The gated service. With no gate it would come first.
	router := message.NewDefaultRouter(logger)
	subscriberConfig := config(brokers, "detector")
	gate := must(headgate.Attach(&subscriberConfig, headgate.Config{Groups: []string{"graph"}}, logger))
	subscriber := must(kafka.NewSubscriber(subscriberConfig, logger))
	router.AddMiddleware(gate.Middleware)

	router.AddConsumerHandler("detector", "payments", subscriber, func(msg *message.Message) error {
		fmt.Printf("detector checks %s\n", msg.Payload)
		stop()
		return nil
	})
	check(router.Run(ctx))
	check(gate.Close())
	running.Wait()
}

func config(brokers []string, group string) kafka.SubscriberConfig {
	saramaConfig := kafka.DefaultSaramaSubscriberConfig()
	saramaConfig.Consumer.Offsets.Initial = sarama.OffsetOldest // The payment is there already.
	return kafka.SubscriberConfig{Brokers: brokers, ConsumerGroup: group, OverwriteSaramaConfig: saramaConfig}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
