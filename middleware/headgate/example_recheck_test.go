package headgate_test

import (
	"context"
	"errors"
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

	publisher := orPanic(kafka.NewPublisher(kafka.PublisherConfig{Brokers: brokers, Marshaler: kafka.DefaultMarshaler{}}, nil))
	defer func() { _ = publisher.Close() }()
	_ = publisher.Publish("payments", message.NewMessage("a", []byte("payment 1")))

	admin := orPanic(sarama.NewClusterAdmin(brokers, nil))
	defer func() { _ = admin.Close() }()
	_ = admin.CreateTopic("payments.recheck", &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}, false)

	subscriberConfig := fromTheOldest(brokers, "detector")
	gate := orPanic(headgate.Attach(&subscriberConfig, headgate.Config{
		Groups:  []string{"graph"},
		Waived:  []string{"graph"},
		Recheck: &headgate.Recheck{Topic: "payments.recheck"},
	}, nil))
	defer func() { _ = gate.Close() }()
	subscriber := orPanic(kafka.NewSubscriber(subscriberConfig, nil))
	router.AddMiddleware(gate.Middleware)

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
	router.AddConsumerHandler("detect again", "payments.recheck", subscriber, detect)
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

// The graph service has committed the payment, but its API is down for two calls.
func ExampleUnavailable() {
	cluster := orPanic(headgatetest.Start())
	defer cluster.Close()
	brokers, router := cluster.Brokers(), message.NewDefaultRouter(nil)
	publisher := orPanic(kafka.NewPublisher(kafka.PublisherConfig{Brokers: brokers, Marshaler: kafka.DefaultMarshaler{}}, nil))
	defer func() { _ = publisher.Close() }()
	_ = publisher.Publish("payments", message.NewMessage("a", []byte("payment 1")))
	graph := orPanic(kafka.NewSubscriber(fromTheOldest(brokers, "graph"), nil))
	defer func() { _ = graph.Close() }()
	(<-orPanic(graph.Subscribe(context.Background(), "payments"))).Ack()
	answers, checked := []error{errors.New("connection refused"), errors.New("503"), nil}, make(chan struct{})
	askGraph := func() (err error) {
		err, answers = answers[0], answers[1:]
		return err
	}

	subscriberConfig := fromTheOldest(brokers, "detector")
	gate := orPanic(headgate.Attach(&subscriberConfig, headgate.Config{Groups: []string{"graph"}}, nil))
	defer func() { _ = gate.Close() }()
	subscriber := orPanic(kafka.NewSubscriber(subscriberConfig, nil))
	router.AddMiddleware(gate.Middleware)
	router.AddConsumerHandler("detect", "payments", subscriber, func(msg *message.Message) error {
		if early, _ := headgate.EarlyFromCtx(msg.Context()); early.Lacks("graph") {
			fmt.Printf("%s is scored without the graph\n", msg.Payload) // Under a waiver.
			return nil
		}
		if err := askGraph(); err != nil {
			err = headgate.Unavailable(msg.Context(), "graph", err)
			fmt.Println(err)
			return err
		}
		fmt.Printf("%s is checked in full\n", msg.Payload)
		close(checked)
		return nil
	})
	go func() { _ = router.Run(context.Background()) }()
	defer func() { _ = router.Close() }()
	<-checked

	// Output:
	// a dependency is unavailable: group "graph": connection refused
	// a dependency is unavailable: group "graph": 503
	// payment 1 is checked in full
}
