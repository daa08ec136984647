package watermark_test

import (
	"context"
	"fmt"
	"time"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

// A watch and a cursor make a gate for any Kafka client. Here "graph" has handled
// the first of two payments and is waived, so the second goes early, with a mark.
func ExampleWatch() {
	cluster, err := headgatetest.Start()
	check(err)
	defer cluster.Close()
	twoPaymentsAndOneCommit(cluster.Brokers())

	tracker, err := watermark.NewTracker(watermark.Config{Brokers: cluster.Brokers()}, nil)
	check(err)
	defer func() { check(tracker.Close()) }()
	watch, err := tracker.NewWatch(watermark.WatchConfig{Name: "aml", Groups: []string{"graph"}}, nil)
	check(err)
	cursor, err := watch.NewCursorFor(watermark.Waiter{ConsumerGroup: "detector"}, "payments", 0)
	check(err)
	defer cursor.Close()

	receive := func(offset int64) {
		delivery, passed := cursor.ArriveAt(offset, time.Time{})
		if !passed {
			early, err := delivery.Wait(context.Background(), time.Time{})
			check(err)
			if early != nil {
				fmt.Printf("offset %d goes early: %s\n", offset, early.Reason)
				return
			}
		}
		fmt.Printf("offset %d goes\n", offset)
	}

	receive(0)
	check(watch.Waive("graph"))
	receive(1)

	// Output:
	// offset 0 goes
	// offset 1 goes early: waived
}
