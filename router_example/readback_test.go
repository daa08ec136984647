package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (r system) paymentsAPI(t *testing.T, g *graph, timeout time.Duration) http.Handler {
	server := httptest.NewServer(g.api())
	t.Cleanup(server.Close)
	return &paymentsAPI{
		names: r.names, publisher: r.publisher, tracker: r.gates.tracker,
		graphAPI: api[relations]{server.Client(), server.URL}, timeout: timeout,
	}
}

func post(handler http.Handler, body string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/payments", strings.NewReader(body)))
	return response
}

// The graph is slow, so without CatchUp each answer would come before the edge.
func TestAPostedPaymentIsReadBackFromTheGraph(t *testing.T) {
	t.Parallel()
	r, g := newSystem(t), newGraph(false)
	g.cost.Store(int64(300 * time.Millisecond))
	x := &extractor{publisher: r.publisher, edges: r.edges}
	background(t, func(ctx context.Context) error {
		return r.runDependency(ctx, r.subscriberConfig(r.extractor), r.payments, decoding(x.handle))
	})
	background(t, func(ctx context.Context) error {
		return r.runDependency(ctx, r.subscriberConfig(r.graph), r.edges, decoding(g.handle))
	})
	payments := r.paymentsAPI(t, g, patience)

	for _, step := range []struct{ payment, answer string }{
		{`{"from": "ann", "to": "bob", "amount": 5}`, `{"included": true, "comes_back": false, "other_payers": 0}`},
		{`{"from": "bob", "to": "ann", "amount": 5}`, `{"included": true, "comes_back": true, "other_payers": 0}`},
		{`{"from": "cy", "to": "ann", "amount": 5}`, `{"included": true, "comes_back": false, "other_payers": 1}`},
	} {
		response := post(payments, step.payment)
		require.Equal(t, http.StatusOK, response.Code, response.Body)
		assert.JSONEq(t, step.answer, response.Body.String())
	}
}

func TestAPaymentThatCannotBeReadBackIsAcceptedAndNamesTheBlocker(t *testing.T) {
	t.Parallel()
	r := newSystem(t)
	response := post(r.paymentsAPI(t, newGraph(false), 2*time.Second), `{"from": "ann", "to": "bob", "amount": 5}`)
	assert.Equal(t, http.StatusAccepted, response.Code)
	assert.Regexp(t, "^the payment is written, .*"+r.extractor, response.Body.String())
	assert.EqualValues(t, 1, r.count(t, r.payments))
}

func TestABadPaymentIsRefusedAndNotWritten(t *testing.T) {
	t.Parallel()
	r := newSystem(t)
	payments := r.paymentsAPI(t, newGraph(false), time.Second)
	for body, says := range map[string]string{
		`{`:                            "not a payment in JSON",
		`{"from": "ann", "amount": 5}`: `needs "from", "to"`,
		`{"from": "ann", "to": "bob"}`: `a positive "amount"`,
		`{"from": "` + strings.Repeat("a", maxPaymentBytes): "too large",
	} {
		response := post(payments, body)
		assert.Equal(t, http.StatusBadRequest, response.Code, says)
		assert.Contains(t, response.Body.String(), says)
	}
	assert.Zero(t, r.count(t, r.payments))
}
