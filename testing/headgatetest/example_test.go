package headgatetest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

// A program with no testing.TB can start the embedded cluster too. Nothing has committed on it, so everything is held.
func ExampleStart() {
	cluster, err := headgatetest.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	tracker, err := watermark.NewTracker(watermark.Config{Brokers: cluster.Brokers()}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = tracker.Close() }()

	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	err = tracker.Wait(ctx, watermark.Position{Topic: "payments"}, watermark.Dependency{Topic: "payments", Group: "graph"})
	fmt.Println("held:", errors.Is(err, watermark.ErrHeld))
	// Output: held: true
}

// A handler's unit test needs no broker to see what it does with a message that went early.
func ExampleEarlyContext() {
	ctx := headgatetest.EarlyContext(context.Background(), watermark.EarlyWaived, "graph")

	early, _ := headgate.EarlyFromCtx(ctx)
	fmt.Println("lacks graph:", early.Lacks("graph"))
	fmt.Println("lacks aggregates:", early.Lacks("aggregates"))
	// Output:
	// lacks graph: true
	// lacks aggregates: false
}
