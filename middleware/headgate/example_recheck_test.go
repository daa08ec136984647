package headgate_test

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
)

// The graph service is down and waived. It comes back after the detector has had the payment.
func ExampleRecheck() {
	cluster := orPanic(headgatetest.Start())
	defer cluster.Close()
	brokers, router := cluster.Brokers(), message.NewDefaultRouter(nil)

	allReplicas := kafka.DefaultSaramaSyncPublisherConfig()
	allReplicas.Producer.RequiredAcks = sarama.WaitForAll
	publisher := orPanic(kafka.NewPublisher(kafka.PublisherConfig{Brokers: brokers, Marshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: allReplicas}, nil))
	defer func() { _ = publisher.Close() }()
	_ = publisher.Publish("payments", message.NewMessage("a", []byte("payment 1")))

	subscriber := orPanic(headgate.NewSubscriber(fromTheOldest(brokers, "detector"), headgate.Config{
		Groups:  []string{"graph"},
		Waived:  []string{"graph"},
		Recheck: &headgate.Recheck{Publisher: publisher, Topic: "payments.recheck"},
	}, nil))
	copies := orPanic(subscriber.Gate().NewSubscriber(fromTheOldest(brokers, "detector-recheck"), nil))

	checked := make(chan struct{})
	detect := func(msg *message.Message) error {
		if original, ok := headgate.RecheckFromCtx(msg.Context()); ok {
			fmt.Printf("detector checks %s again, from offset %d of %s\n", msg.Payload, original.Offset, original.Topic)
		} else {
			fmt.Printf("detector checks %s early\n", msg.Payload)
		}
		checked <- struct{}{}
		return nil
	}
	router.AddConsumerHandler("detect", "payments", subscriber, detect)
	router.AddConsumerHandler("detect again", "payments.recheck", copies, detect)
	go func() { _ = router.Run(context.Background()) }()
	defer func() { _ = router.Close() }()
	<-checked

	graph := orPanic(kafka.NewSubscriber(fromTheOldest(brokers, "graph"), nil))
	defer func() { _ = graph.Close() }()
	payment := <-orPanic(graph.Subscribe(context.Background(), "payments"))
	fmt.Printf("graph has %s\n", payment.Payload)
	payment.Ack()
	<-checked

	// Output:
	// detector checks payment 1 early
	// graph has payment 1
	// detector checks payment 1 again, from offset 0 of payments
}
