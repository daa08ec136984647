// Package retention_test checks what an operator is told of the time that held messages
// have left. The tests bring their own brokers, whatever HEADGATE_TEST_BROKERS says.
package retention_test

import (
	"context"
	"flag"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"go.uber.org/goleak"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/headgateprom"
	"github.com/headgate/headgate/testing/testdata/faulty"
	"github.com/headgate/headgate/watermark"
)

const (
	patience, tick = 40 * time.Second, 20 * time.Millisecond
	// severalReports is long enough for a line that is repeated in error to show.
	severalReports = 2 * time.Second

	operator, trackerUser, password = "operator", "tracker", "for-tests-only"

	warning = "Retention may delete held messages"
	unknown = "The time that held messages have left is unknown"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // Nearly all of a test's time goes in waiting.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

type form string

const asMiddleware, asSubscriber form = "middleware", "subscriber"

// rig is a cluster with ACLs, and a service that reads payments behind graph, which has committed offset 0.
type rig struct {
	t       *testing.T
	cluster *faulty.Cluster
	client  *kgo.Client
	log     *watermill.CaptureLoggerAdapter
	gate    *headgate.Gate
	handled atomic.Int64
}

// newRig gives payments two partitions and the settings. The tracker has Describe and the further rights.
func newRig(t *testing.T, settings map[string]string, rights ...kadm.ACLOperation) *rig {
	r := &rig{t: t, log: watermill.NewCaptureLogger(), cluster: faulty.Start(t, nil,
		kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", operator, password), kfake.User("PLAIN", trackerUser, password))}
	var err error
	r.client, err = kgo.NewClient(kgo.SeedBrokers(r.cluster.ListenAddrs()...), kgo.SASL(plain.Auth{User: operator, Pass: password}.AsMechanism()),
		kgo.MaxVersions(kversion.V3_9_0()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	t.Cleanup(r.client.Close)

	configs := map[string]*string{}
	for name, value := range settings {
		configs[name] = &value
	}
	admin := kadm.NewClient(r.client)
	_, err = admin.CreateTopic(t.Context(), 2, -1, configs, "payments")
	require.NoError(t, err)
	_, err = admin.CreateACLs(t.Context(), kadm.NewACLs().Allow("User:"+trackerUser).AllowHosts("*").Topics("payments").Groups("graph").
		Operations(append(rights, kadm.OpDescribe)...).ResourcePatternType(kadm.ACLPatternLiteral))
	require.NoError(t, err)
	r.commit(0, 0)
	r.commit(1, 0)
	return r
}

func (r *rig) produce(partition int32, age time.Duration) {
	record := &kgo.Record{Topic: "payments", Partition: partition, Key: []byte(watermill.NewUUID()), Timestamp: time.Now().Add(-age)}
	require.NoError(r.t, r.client.ProduceSync(r.t.Context(), record).FirstErr())
}

func (r *rig) commit(partition int32, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset("payments", partition, offset, -1)
	require.NoError(r.t, kadm.NewClient(r.client).CommitAllOffsets(r.t.Context(), "graph", offsets))
}

func login(user string) *sarama.Config {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.ClientID, config.Consumer.Offsets.Initial = user, sarama.OffsetOldest
	config.Net.SASL.Enable, config.Net.SASL.User, config.Net.SASL.Password = true, user, password
	return config
}

func (r *rig) serve(f form) {
	t, brokers := r.t, r.cluster.ListenAddrs()
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: brokers, OverwriteSaramaConfig: login(trackerUser)}, r.log)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, tracker.Close()) })
	r.gate, err = headgate.New(headgate.Config{Tracker: tracker, Name: "aml", Groups: []string{"graph"}}, r.log)
	require.NoError(t, err)

	router := message.NewDefaultRouter(nil)
	config := kafka.SubscriberConfig{Brokers: brokers, ConsumerGroup: "aml", Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: login(operator)}
	var subscriber message.Subscriber
	if f == asSubscriber {
		subscriber, err = r.gate.NewSubscriber(config, nil)
	} else {
		router.AddMiddleware(r.gate.Middleware)
		subscriber, err = kafka.NewSubscriber(config, nil)
	}
	require.NoError(t, err)
	router.AddConsumerHandler("detect", "payments", subscriber, func(*message.Message) error {
		r.handled.Add(1)
		return nil
	})
	ended := make(chan error, 1)
	go func() { ended <- router.Run(context.Background()) }()
	t.Cleanup(func() {
		assert.NoError(t, router.Close())
		assert.NoError(t, <-ended)
		assert.NoError(t, subscriber.Close())
	})
}

// retention returns a partition's, or nil.
func (r *rig) retention(partition int) *watermark.Retention {
	if partitions := r.gate.Status().Partitions; partition < len(partitions) {
		return partitions[partition].Retention
	}
	return nil
}

func (r *rig) awaitRetention(partition int) (retention *watermark.Retention) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { retention = r.retention(partition); return retention != nil }, patience, tick)
	return retention
}

func (r *rig) awaitHandled(n int64) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return r.handled.Load() == n }, patience, tick)
}

func (r *rig) logged(level watermill.LogLevel, text string) []watermill.CapturedMessage {
	return slices.DeleteFunc(slices.Clone(r.log.Captured()[level]), func(line watermill.CapturedMessage) bool { return line.Msg != text })
}

// loggedOnce waits for a line, and then for long enough to see a repeat.
func (r *rig) loggedOnce(level watermill.LogLevel, text string) watermill.CapturedMessage {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return len(r.logged(level, text)) > 0 }, patience, tick)
	time.Sleep(severalReports)
	require.Len(r.t, r.logged(level, text), 1)
	return r.logged(level, text)[0]
}

// asked counts the tracker's requests of one kind.
func (r *rig) asked(key kmsg.Key) (n int) {
	for _, call := range r.cluster.Calls(trackerUser + "-headgate") {
		if call.Request.Key() == key.Int16() {
			n++
		}
	}
	return n
}

func (r *rig) page() string { return r.get(headgate.StatusHandler(r.gate), "text/html") }

func (r *rig) metrics() string {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(headgateprom.NewCollector(r.gate))
	return r.get(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "text/plain")
}

func (r *rig) get(handler http.Handler, accept string) string {
	request, response := httptest.NewRequestWithContext(r.t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
	request.Header.Set("Accept", accept)
	handler.ServeHTTP(response, request)
	require.Equal(r.t, http.StatusOK, response.Code, response.Body.String())
	return response.Body.String()
}
