package watermark_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

func ExampleTracker_Wait() {
	cluster, err := headgatetest.Start()
	check(err)
	defer cluster.Close()
	twoPaymentsAndOneCommit(cluster.Brokers())

	tracker, err := watermark.NewTracker(watermark.Config{Brokers: cluster.Brokers()}, nil)
	check(err)
	defer func() { check(tracker.Close()) }()
	graph := watermark.Dependency{Topic: "payments", Group: "graph"}

	err = tracker.Wait(context.Background(), watermark.Position{Topic: "payments", Offset: 0}, graph)
	fmt.Println("offset 0 held:", errors.Is(err, watermark.ErrHeld))

	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	err = tracker.Wait(ctx, watermark.Position{Topic: "payments", Offset: 1}, graph)
	fmt.Println("offset 1 held:", errors.Is(err, watermark.ErrHeld))

	// Output:
	// offset 0 held: false
	// offset 1 held: true
}

// twoPaymentsAndOneCommit leaves group "graph" having handled the first of two payments.
func twoPaymentsAndOneCommit(brokers []string) {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	client, err := sarama.NewClient(brokers, config)
	check(err)
	producer, err := sarama.NewSyncProducerFromClient(client)
	check(err)
	check(producer.SendMessages([]*sarama.ProducerMessage{{Topic: "payments"}, {Topic: "payments"}}))

	admin, err := sarama.NewClusterAdminFromClient(client)
	check(err)
	_, err = admin.AlterConsumerGroupOffsets("graph", map[string]map[int32]sarama.OffsetAndMetadata{"payments": {0: {Offset: 1}}}, nil)
	check(errors.Join(err, producer.Close(), admin.Close()))
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
