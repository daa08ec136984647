package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark"
)

func TestADependencyThatDiesBehindABacklogDeadLettersNothing(t *testing.T) {
	t.Parallel()
	const backlog, answersBeforeDeath, detectorCount = 60, 10, 2
	r := newSystem(t)
	for _, p := range newStream(1, backlog).payments {
		require.NoError(t, publish(r.publisher, r.payments, p.From, p))
	}
	require.NoError(t, r.publisher.Publish(r.payments, message.NewMessage("malformed", []byte("{"))))
	for p, end := range r.ends(t, r.payments) {
		r.kafka.Commit(t, r.aggregates, r.payments, p, end)
		r.kafka.Commit(t, r.extractor, r.payments, p, end)
	}

	var calls, failed atomic.Int64
	var back atomic.Bool
	answer := newGraph(false).api()
	graphAPI := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if calls.Add(1) > answersBeforeDeath && !back.Load() {
			failed.Add(1)
			panic(http.ErrAbortHandler) // Hangs up with no answer.
		}
		answer.ServeHTTP(w, request)
	}))
	defer graphAPI.Close()
	aggregatesAPI := httptest.NewServer(newAggregates().api())
	defer aggregatesAPI.Close()
	d := detectors{api[relations]{graphAPI.Client(), graphAPI.URL}, api[activity]{aggregatesAPI.Client(), aggregatesAPI.URL}, r.names}
	aml, fraud := newScorecard("aml", true), newScorecard("fraud", true)
	began := time.Now()
	stop := background(t, func(ctx context.Context) error {
		return r.gates.run(ctx, r.cluster, r.publisher, aml.watch(d.aml), fraud.watch(d.fraud))
	})
	defer stop()

	// Each detector has one payment out on each partition. By now some have been tried several times.
	const inFlight = detectorCount * partitions
	require.Eventually(t, func() bool { return failed.Load() > inFlight*5 }, patience, 10*time.Millisecond)
	assert.Contains(t, fmt.Sprint(r.gates.aml.Status().Partitions), watermark.StateUnavailable)
	require.Zero(t, r.count(t, r.deadLetters), "dead letters while the API is down")
	assert.LessOrEqual(t, failed.Load(), inFlight*int64(2+time.Since(began)/(200*time.Millisecond)), "calls with no pause")

	back.Store(true)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Equal(c, backlog, aml.score(nil).checked)
		assert.Equal(c, backlog, fraud.score(nil).checked)
		assert.EqualValues(c, detectorCount, r.count(t, r.deadLetters), "the malformed message, once from each detector")
	}, patience, 100*time.Millisecond)
}
