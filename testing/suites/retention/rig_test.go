// Package retention_test checks what an operator is told of the time that held messages
// have left. The tests bring their own brokers, whatever HEADGATE_TEST_BROKERS says.
package retention_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/headgateprom"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

const (
	// severalReports is long enough for a line that is repeated in error to show.
	severalReports = 2 * time.Second

	warning = "Retention may delete held messages"
	unknown = "The time that held messages have left is unknown"
)

func TestMain(m *testing.M) { rig.Main(m, 16) }

// service reads payments behind graph, which has committed offset 0, on a cluster with ACLs.
type service struct {
	t       *testing.T
	cluster *rig.Secured
	log     *rig.Log
	gate    *headgate.Gate
	journal gated.Journal
}

// newService gives payments two partitions and the settings. The tracker has Describe and the further rights.
func newService(t *testing.T, settings map[string]string, rights ...kadm.ACLOperation) *service {
	r := &service{t: t, log: rig.NewLog(t), cluster: rig.NewSecured(t)}
	r.cluster.CreateTopic(t, "payments", 2, settings)
	r.cluster.Grant(t, rig.Right(append(rights, kadm.OpDescribe)...).Topics("payments").Groups("graph"))
	r.cluster.CommitEach(t, "graph", "payments", 0, 0)
	return r
}

func (r *service) produce(partition int32, age time.Duration) {
	r.cluster.Write(r.t, &kgo.Record{Topic: "payments", Partition: partition, Key: []byte(watermill.NewUUID()), Timestamp: time.Now().Add(-age)})
}

func (r *service) commit(partition int32, offset int64) {
	r.cluster.Commit(r.t, "graph", "payments", partition, offset)
}

func (r *service) serve(f rig.Form) {
	tracker := rig.Tracker(r.t, r.cluster.TrackerConfig(), r.log)
	var err error
	r.gate, err = headgate.New(headgate.Config{Tracker: tracker, Name: "aml", Groups: []string{"graph"}}, r.log)
	require.NoError(r.t, err)

	config := rig.SubscriberConfig(r.cluster.Brokers(), "aml")
	r.cluster.Login(config.OverwriteSaramaConfig, rig.OperatorUser).ClientID = "aml" // Not the tracker's, whose requests are counted.
	gated.Start(r.t, gated.Config{Form: f, Gate: r.gate, Subscriber: config, Topic: "payments", Journal: &r.journal})
}

// retention returns a partition's, or nil.
func (r *service) retention(partition int) *watermark.Retention {
	if partitions := r.gate.Status().Partitions; partition < len(partitions) {
		return partitions[partition].Retention
	}
	return nil
}

func (r *service) awaitRetention(partition int) (retention *watermark.Retention) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { retention = r.retention(partition); return retention != nil }, rig.Patience, rig.Tick)
	return retention
}

func (r *service) awaitHandled(n int64) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return r.journal.Count() == n }, rig.Patience, rig.Tick)
}

// loggedOnce waits for a line, and then for long enough to see a repeat.
func (r *service) loggedOnce(level watermill.LogLevel, text string) watermill.CapturedMessage {
	r.t.Helper()
	r.log.Await(level, text)
	time.Sleep(severalReports)
	require.Len(r.t, r.log.Lines(level, text), 1)
	return r.log.Lines(level, text)[0]
}

// asked counts the tracker's requests of one kind.
func (r *service) asked(key kmsg.Key) (n int) {
	for _, call := range r.cluster.Faulty.Calls(rig.TrackerID) {
		if call.Request.Key() == key.Int16() {
			n++
		}
	}
	return n
}

func (r *service) page() string { return r.get(headgate.StatusHandler(r.gate), "text/html") }

func (r *service) metrics() string {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(headgateprom.NewCollector(r.gate))
	return r.get(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "text/plain")
}

func (r *service) get(handler http.Handler, accept string) string {
	request, response := httptest.NewRequestWithContext(r.t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
	request.Header.Set("Accept", accept)
	handler.ServeHTTP(response, request)
	require.Equal(r.t, http.StatusOK, response.Code, response.Body.String())
	return response.Body.String()
}
