package promptcommit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/headgatetest"
)

func ExampleWrap() {
	cluster := must(headgatetest.Start()) // An embedded Kafka, in place of yours.
	defer cluster.Close()
	publisher := must(kafka.NewPublisher(kafka.PublisherConfig{Brokers: cluster.Brokers(), Marshaler: kafka.DefaultMarshaler{}}, nil))
	check(publisher.Publish("payments", message.NewMessage("1", []byte("payment 1"))))
	check(publisher.Close())

	settings := kafka.DefaultSaramaSubscriberConfig()
	settings.Consumer.Offsets.Initial = sarama.OffsetOldest
	config := kafka.SubscriberConfig{Brokers: cluster.Brokers(), ConsumerGroup: "graph", OverwriteSaramaConfig: settings}

	config = must(promptcommit.Wrap(config, promptcommit.Config{}, nil))
	subscriber := must(kafka.NewSubscriber(config, nil))

	msg := <-must(subscriber.Subscribe(context.Background(), "payments"))
	fmt.Printf("graph has stored %s\n", msg.Payload)
	msg.Ack() // Its commit starts now.
	check(subscriber.Close())

	// Output:
	// graph has stored payment 1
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
