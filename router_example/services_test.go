package main

import (
	"context"
	"encoding/json"
	"fmt"
	"go/parser"
	"go/token"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// deployment is the services' topics, each with one partition, and no service running.
type deployment struct {
	config

	t     *testing.T
	kafka *rig.Kafka
}

func newDeployment(t *testing.T) deployment {
	t.Helper()
	k := rig.New(t)
	publisher, err := kafka.NewPublisher(kafka.PublisherConfig{Brokers: k.Brokers(), Marshaler: kafka.DefaultMarshaler{}}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, publisher.Close()) })
	return deployment{t: t, kafka: k, config: config{
		Brokers:  k.Brokers(),
		Payments: k.Topic(t, 1), Edges: k.Topic(t, 1), DeadLetters: k.Topic(t, 1),
		Extractor: k.Group(t, "extractor"), Graph: k.Group(t, "graph"), Aggregates: k.Group(t, "aggregates"),
		Publisher: publisher, Client: http.DefaultClient, Logger: watermill.NopLogger{},
	}}
}

func (d deployment) pay(id int) {
	d.t.Helper()
	payload, err := json.Marshal(payment{ID: id, From: "ann", To: "bob", Amount: 5})
	require.NoError(d.t, err)
	d.kafka.Message(d.t, d.Payments, 0, payload)
}

func (d deployment) deadLetters(t require.TestingT) int64 {
	subscriber, err := kafka.NewSubscriber(d.subscriber(""), nil)
	require.NoError(t, err)
	ends, err := subscriber.PartitionOffset(d.DeadLetters)
	require.NoError(t, err)
	return ends[0]
}

// serve returns the URL of an API that lasts until the test ends.
func (d deployment) serve(api http.HandlerFunc) string {
	server := httptest.NewServer(api)
	d.t.Cleanup(server.Close)
	return server.URL
}

// run runs a service until the test ends.
func (d deployment) run(service func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(d.t, service(d.t.Context())) })
	d.t.Cleanup(running.Wait)
}

func (d deployment) runGated(gate headgate.Config, handler message.NoPublishHandlerFunc) *headgate.Gate {
	d.t.Helper()
	service, err := newGatedService(d.config, d.kafka.Group(d.t, gate.Name), gate, handler)
	require.NoError(d.t, err)
	d.t.Cleanup(func() { assert.NoError(d.t, service.Close()) })
	d.run(service.Run)
	return service.Gate()
}

func TestADependencyThatDiesBehindABacklogDeadLettersNothing(t *testing.T) {
	t.Parallel()
	const backlog, answersBeforeDeath, detectors = 60, 10, 2
	d := newDeployment(t)
	for id := range backlog {
		d.pay(id)
	}
	d.kafka.Message(t, d.Payments, 0, []byte("{"))
	d.kafka.Commit(t, d.Aggregates, d.Payments, 0, backlog+1)
	d.kafka.Commit(t, d.Extractor, d.Payments, 0, backlog+1)

	var calls, failed, checked atomic.Int64
	var back atomic.Bool
	graphAPI := endpoint(newGraph().relationsOf)
	d.AggregatesURL = d.serve(endpoint(newAggregates().activityOf))
	d.GraphURL = d.serve(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) > answersBeforeDeath && !back.Load() {
			failed.Add(1)
			panic(http.ErrAbortHandler) // This hangs up with no answer.
		}
		graphAPI(w, r)
	})
	detect := detector{config: d.config, report: func(*message.Message, finding) { checked.Add(1) }}
	began := time.Now()
	aml := d.runGated(amlGate(d.config), decoding(detect.aml))
	d.runGated(fraudGate(d.config), decoding(detect.fraud))

	// Each detector has one payment out. By now they have been tried several times.
	rig.Eventually(t, func(c *assert.CollectT) {
		assert.Greater(c, failed.Load(), int64(detectors*5))
		assert.Contains(c, fmt.Sprint(aml.Status().Partitions), watermark.StateUnavailable)
	})
	require.Zero(t, d.deadLetters(t), "dead letters while the API is down")
	assert.LessOrEqual(t, failed.Load(), detectors*int64(2+time.Since(began)/(200*time.Millisecond)), "calls with no pause")

	back.Store(true)
	rig.Eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, detectors*backlog, checked.Load()) })
	// Each count opens a client, so it is taken rarely.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.EqualValues(c, detectors, d.deadLetters(c), "the malformed message, once from each detector")
	}, patience, 250*time.Millisecond)
}

func TestADependencyCommitsWithoutItsTimer(t *testing.T) {
	t.Parallel()
	d := newDeployment(t)
	subscriber := d.subscriber(d.Aggregates)
	subscriber.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Interval = time.Hour
	d.run(func(ctx context.Context) error {
		return runDependency(ctx, subscriber, d.Payments, decoding(newAggregates().handle), d.Logger)
	})
	d.pay(0)

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	tracker := rig.WatchedTracker(t, watermark.Config{Brokers: d.Brokers})
	assert.NoError(t, tracker.CatchUp(ctx, watermark.Dependency{Topic: d.Payments, Group: d.Aggregates}))
}

func TestTheGraphFindsRingsAndCountsEachPayerOnce(t *testing.T) {
	t.Parallel()
	g := newGraph()
	for id, step := range []struct {
		from, to string
		want     relations
	}{
		{"ann", "bob", relations{Included: true}},
		{"bob", "ann", relations{Included: true, ComesBack: true}},
		{"cy", "ann", relations{Included: true, OtherPayers: 1}},
		{"cy", "ann", relations{Included: true, OtherPayers: 1}},
	} {
		p := payment{ID: id, From: step.from, To: step.to}
		assert.False(t, g.relationsOf(p).Included)
		require.NoError(t, g.handle(nil, edge{Payment: id, From: p.From, To: p.To}))
		assert.Equal(t, step.want, g.relationsOf(p), id)
	}
}

func TestTheFilesToCopyNeedNothingOfTheHarness(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	require.Contains(t, files, "gates.go")
	for _, name := range files {
		if name == "main.go" || strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		require.NoError(t, err)
		for _, imported := range file.Imports {
			assert.NotRegexp(t, `/internal/|/headgate/testing/`, imported.Path.Value, name)
		}
	}
}
