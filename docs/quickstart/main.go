// Command quickstart runs a slow service and a quick one that waits for it.
package main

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
	router := message.NewDefaultRouter(logger)

	// The dependency. Wrap is optional: it shortens the wait.
	prompt := must(promptcommit.Wrap(config(brokers, "graph"), promptcommit.Config{}, logger))
	graph := must(kafka.NewSubscriber(prompt, logger))
	router.AddConsumerHandler("graph", "payments", graph, func(msg *message.Message) error {
		time.Sleep(time.Second)
		fmt.Printf("graph has stored %s\n", msg.Payload)
		return nil
	})

	// The gated service. With kafka.NewSubscriber it would come first.
	gated := must(headgate.NewSubscriber(config(brokers, "detector"), headgate.Config{Groups: []string{"graph"}}, logger))
	router.AddConsumerHandler("detector", "payments", gated, func(msg *message.Message) error {
		fmt.Printf("detector checks %s\n", msg.Payload)
		stop()
		return nil
	})

	check(router.Run(ctx))
	check(gated.Close())
	check(graph.Close())
}

func config(brokers []string, group string) kafka.SubscriberConfig {
	saramaConfig := kafka.DefaultSaramaSubscriberConfig()
	saramaConfig.Consumer.Offsets.Initial = sarama.OffsetOldest
	return kafka.SubscriberConfig{
		Brokers: brokers, ConsumerGroup: group, Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: saramaConfig,
	}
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
