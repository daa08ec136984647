// Package manual declares what the manual's code takes for granted: its imports, and the names that it
// uses and doesn't define. compile_test.go checks each block of code as a further file of this package.
package manual

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/headgateprom"
	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

// These are the parts of a service.
var (
	ctx                      context.Context
	err, errMalformed        error
	logger                   watermill.LoggerAdapter
	brokers                  []string
	config, subscriberConfig kafka.SubscriberConfig
	saramaConfig             *sarama.Config
	router                   *message.Router
	publisher, pubSub        message.Publisher
	gated, gatedRetries      message.Subscriber
	retrySubscriber          message.Subscriber
	msg                      *message.Message
	detect                   message.NoPublishHandlerFunc
	mux                      *http.ServeMux
	r                        *http.Request

	poison          message.HandlerMiddleware
	registry        *prometheus.Registry
	processorConfig cqrs.EventProcessorConfig
	handlers        []cqrs.EventHandler

	gate       *headgate.Gate
	subscriber *headgate.Subscriber
	tracker    *watermark.Tracker

	graph interface {
		Links(context.Context, *message.Message) ([]string, error)
	}
	score             func(*message.Message, []string) error
	scoreWithoutGraph func(*message.Message) error
)

// These belong to a projection.
var (
	mu          sync.Mutex
	results     map[string]result
	user, value string
)

type result struct {
	offset int64
	value  string
}

// These belong to consumers that don't use Watermill.
var (
	claim   sarama.ConsumerGroupClaim
	handle  func(*sarama.ConsumerMessage)
	client  *kgo.Client
	process func(*kgo.Record) error
)

// These belong to a service's tests.
var (
	t           *testing.T
	cluster     *headgatetest.Cluster
	runDetector func(*testing.T, []string) (*headgate.Gate, <-chan check)
	runAML      func(*testing.T, []string, *atomic.Bool) (*headgate.Gate, <-chan string)
	runFraud    func(*testing.T, []string, *sarama.Config) (*headgate.Gate, <-chan headgate.Early)
)

type PaymentMade struct{ Amount int }

type check struct {
	Account string
	Amount  int
}
