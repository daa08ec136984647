package kafkaconn_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

func Example() {
	cluster := kfake.MustCluster(kfake.SeedTopics(1, "payments"))
	defer cluster.Close()

	client, err := kafkaconn.New(kafkaconn.Config{Brokers: cluster.ListenAddrs(), Sarama: sarama.NewConfig(), Timeout: time.Minute})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	ctx := context.Background()
	if _, err := client.Metadata(ctx, "payments"); err != nil {
		log.Panic(err)
	}
	commits, _, err := client.Commits(ctx, "graph", kafkaconn.Partitions{"payments": {0}})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("graph has committed:", commits["payments"][0].Offset != kafkaconn.NoCommit)
	// Output: graph has committed: false
}
