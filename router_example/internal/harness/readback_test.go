package harness

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

const annPaysBob = `{"from": "ann", "to": "bob", "amount": 5}`

// readBack is the route on the example's topics, with no consumer running.
type readBack struct {
	*cluster

	kafka *rig.Kafka
	route *paymentsAPI
	asked atomic.Bool // The graph's API has been called.
}

func newReadBack(t *testing.T, timeout time.Duration) *readBack {
	t.Helper()
	k := rig.New(t)
	c, err := openCluster(k.Brokers(), newNames(uniqueSuffix()), watermill.NopLogger{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.close()) })
	publisher, err := c.newPublisher()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, publisher.Close()) })

	r := &readBack{cluster: c, kafka: k}
	graph := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		r.asked.Store(true)
		_, _ = io.WriteString(w, `{"included": true}`)
	}))
	t.Cleanup(graph.Close)
	r.route = &paymentsAPI{
		config:  Config{Payments: c.payments, GraphURL: graph.URL, Publisher: publisher, Client: graph.Client()},
		graph:   c.graphDependency(),
		tracker: rig.WatchedTracker(t, watermark.Config{Brokers: k.Brokers()}),
		timeout: timeout,
	}
	return r
}

func (r *readBack) post(body string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	r.route.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/payments", strings.NewReader(body)))
	return response
}

func (r *readBack) written(t require.TestingT) int64 {
	records, err := r.count(r.payments)
	require.NoError(t, err)
	return records
}

func TestAPostedPaymentIsReadBackOnceTheGraphHasIt(t *testing.T) {
	t.Parallel()
	r := newReadBack(t, patience)
	answered := make(chan *httptest.ResponseRecorder, 1)
	go func() { answered <- r.post(annPaysBob) }()
	rig.Eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 1, r.written(c)) })

	r.kafka.Produce(t, r.edges, 0, 1)
	ends, err := r.ends(r.payments)
	require.NoError(t, err)
	for partition, end := range ends {
		r.kafka.Commit(t, r.extractor, r.payments, partition, end)
	}
	assert.Never(t, r.asked.Load, time.Second, 10*time.Millisecond, "the graph has yet to commit the edge")

	r.kafka.Commit(t, r.graph, r.edges, 0, 1)
	response := <-answered
	require.Equal(t, http.StatusOK, response.Code, response.Body)
	assert.JSONEq(t, `{"included": true}`, response.Body.String())
}

func TestAPaymentThatCannotBeReadBackIsAcceptedAndNamesTheBlocker(t *testing.T) {
	t.Parallel()
	r := newReadBack(t, 2*time.Second)
	response := r.post(annPaysBob)
	assert.Equal(t, http.StatusAccepted, response.Code)
	assert.Regexp(t, "^the payment is written, .*"+r.extractor, response.Body.String())
	assert.EqualValues(t, 1, r.written(t))
}

func TestABadPaymentIsRefusedAndNotWritten(t *testing.T) {
	t.Parallel()
	r := newReadBack(t, time.Second)
	for body, says := range map[string]string{
		`{`:                            "not a payment in JSON",
		`{"from": "ann", "amount": 5}`: `needs "from", "to"`,
		`{"from": "ann", "to": "bob"}`: `a positive "amount"`,
		`{"from": "` + strings.Repeat("a", maxPaymentBytes): "too large",
	} {
		response := r.post(body)
		assert.Equal(t, http.StatusBadRequest, response.Code, says)
		assert.Contains(t, response.Body.String(), says)
	}
	assert.Zero(t, r.written(t))
}
