// Package waivers_test runs fleets of trackers on a waiver topic. It brings its own brokers, whatever
// HEADGATE_TEST_BROKERS says. The ACLs are tested on Apache Kafka, in watermark/cmd/headgate.
package waivers_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

const (
	topic, gate, clientID = "waivers", "aml", "sarama-headgate"

	logWaived     = "Dependency waived for the fleet: it holds nothing, and messages may go early"
	logEnded      = "The fleet's waiver is no longer in force"
	logUnreadable = "No waiver of the fleet is in force"
	logReadable   = "The waiver topic is readable again"
	logVoided     = "Every earlier waiver of the fleet has ended"
)

func TestMain(m *testing.M) { rig.Main(m, 16) }

// fleet is a cluster with an empty waiver topic, and a topic of payments on which the groups graph and rules are behind.
type fleet struct {
	*rig.Kafka

	t      *testing.T
	config watermark.Config
}

func newFleet(t *testing.T) *fleet {
	k := rig.NewFaulty(t)
	k.NamedTopic(t, topic, 1)
	k.Produce(t, k.NamedTopic(t, "payments", 1), 0, 3)
	k.Commit(t, "graph", "payments", 0, 0)
	k.Commit(t, "rules", "payments", 0, 0)
	return &fleet{Kafka: k, t: t, config: watermark.Config{Brokers: k.Brokers(), WaiverTopic: topic, OverwriteSaramaConfig: rig.Sarama(sarama.NewConfig())}}
}

// newClient writes to the waiver topic.
func (f *fleet) newClient(options ...kgo.Opt) *kgo.Client {
	return f.NewClient(f.t, append(options, kgo.DefaultProduceTopic(topic))...)
}

func waiverOf(group string, length time.Duration) watermark.Waiver {
	return watermark.Waiver{Gate: gate, Group: group, Author: "ana", Reason: "INC-204", Until: time.Now().Add(length)}
}

func (f *fleet) write(w watermark.Waiver) watermark.Waiver {
	f.t.Helper()
	written, err := watermark.WaiveFleet(f.t.Context(), f.config, w)
	require.NoError(f.t, err)
	return written
}

func (f *fleet) waive(group string) watermark.Waiver { return f.write(waiverOf(group, time.Hour)) }

func (f *fleet) enforce(group string) {
	f.t.Helper()
	require.NoError(f.t, watermark.EnforceFleet(f.t.Context(), f.config, gate, group, "ben", ""))
}

// byHand returns a waiver as another program would write it.
func byHand(group string, until time.Time) *kgo.Record {
	return kgo.StringRecord(fmt.Sprintf(`{"version":1,"action":"waive","gate":%q,"group":%q,"until":%q,"author":"ana","reason":"by hand"}`,
		gate, group, until.Format(time.RFC3339)))
}

func (f *fleet) produce(records ...*kgo.Record) {
	f.t.Helper()
	require.NoError(f.t, f.newClient().ProduceSync(f.t.Context(), records...).FirstErr())
}

// onFetch edits each answer that a tracker gets from the waiver topic, until the returned function is called.
func (f *fleet) onFetch(edit func(from int64, answer *kmsg.FetchResponseTopicPartition)) (remove func()) {
	return faulty.OnReply(f.Faulty, func(call faulty.Call, reply *kmsg.FetchResponse) error {
		if asked := call.Request.(*kmsg.FetchRequest); call.ClientID == clientID && asked.Topics[0].Topic == topic && len(reply.Topics) > 0 {
			edit(asked.Topics[0].Partitions[0].FetchOffset, &reply.Topics[0].Partitions[0])
		}
		return nil
	})
}

// sent returns the requests of one kind that came from trackers and from the functions for waivers.
func sent[R kmsg.Request](f *fleet) (requests []R) {
	for _, call := range f.Faulty.Calls(clientID) {
		if r, ok := call.Request.(R); ok {
			requests = append(requests, r)
		}
	}
	return requests
}

// instance is a process with one gate.
type instance struct {
	*watermark.Watch

	t      *testing.T
	log    *rig.Log
	cursor *watermark.Cursor
}

func (f *fleet) start() *instance {
	return f.startWith(watermark.WatchConfig{Name: gate, Groups: []string{"graph"}})
}

func (f *fleet) startWith(config watermark.WatchConfig) *instance {
	f.t.Helper()
	i := &instance{t: f.t, log: rig.NewLog(f.t)}
	var err error
	i.Watch, err = rig.Tracker(f.t, f.config, i.log).NewWatch(config, i.log)
	require.NoError(f.t, err)
	i.cursor, err = i.NewCursorFor(watermark.Waiter{}, "payments", 0)
	require.NoError(f.t, err)
	return i
}

// deliver offers a payment that no group has passed, and returns nil if it is still held after that long.
func (i *instance) deliver(limit time.Duration) *watermark.Early {
	ctx, cancel := context.WithTimeout(i.t.Context(), limit)
	defer cancel()
	delivery, passed := i.cursor.ArriveAt(0, time.Time{})
	assert.False(i.t, passed, "it passed with no mark")
	early, err := delivery.Wait(ctx, time.Time{})
	if early == nil {
		assert.ErrorIs(i.t, err, watermark.ErrHeld)
	}
	return early
}

// hold offers a payment in the background, and gives the time at which it went early.
func (i *instance) hold() <-chan time.Time {
	released, ended := make(chan time.Time, 1), make(chan struct{})
	i.t.Cleanup(func() { <-ended })
	go func() {
		defer close(ended)
		if i.deliver(rig.Patience) != nil {
			released <- time.Now()
		}
		close(released)
	}()
	return released
}

func (i *instance) releases() {
	i.t.Helper()
	early := i.deliver(rig.Patience)
	require.NotNil(i.t, early, "it is held, with %+v", i.Status().WaiverTopic)
	require.Equal(i.t, watermark.EarlyWaived, early.Reason)
}

func (i *instance) holds() {
	i.t.Helper()
	require.Nil(i.t, i.deliver(100*time.Millisecond), "it went early")
	require.Empty(i.t, i.Status().Waivers)
}

func (i *instance) shows(check func(*assert.CollectT, watermark.Status)) {
	i.t.Helper()
	rig.Eventually(i.t, func(c *assert.CollectT) { check(c, i.Status()) })
}

// follows waits until the topic has been read, and exactly these waivers are in force.
func (i *instance) follows(waivers ...watermark.Waiver) {
	i.t.Helper()
	i.shows(func(c *assert.CollectT, s watermark.Status) {
		assert.Empty(c, s.WaiverTopic.Problem)
		assert.ElementsMatch(c, waivers, s.Waivers)
	})
}

// hasProblem waits for a cause in the status and the log, under which nothing may go early.
func (i *instance) hasProblem(cause string) {
	i.t.Helper()
	i.shows(func(c *assert.CollectT, s watermark.Status) { assert.Contains(c, s.WaiverTopic.Problem, cause) })
	i.holds()
	i.logs(logUnreadable, cause)
}

// isVoided is as hasProblem, for what ends the waivers before it.
func (i *instance) isVoided(cause string) {
	i.t.Helper()
	i.shows(func(c *assert.CollectT, s watermark.Status) {
		assert.Contains(c, s.WaiverTopic.Voided, cause)
		assert.WithinDuration(c, time.Now(), s.WaiverTopic.VoidedAt, time.Minute)
		assert.Empty(c, s.WaiverTopic.Problem)
	})
	i.holds()
	i.logs(logVoided, cause)
}

// lines returns the log's lines with that text, and the cause in their error.
func (i *instance) lines(text, cause string) (lines []watermill.CapturedMessage) {
	for _, level := range i.log.Captured() {
		for _, line := range level {
			if line.Msg == text && strings.Contains(fmt.Sprint(line.Err), cause) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

func (i *instance) logs(text, cause string) watermill.CapturedMessage {
	i.t.Helper()
	rig.Eventually(i.t, func(c *assert.CollectT) {
		assert.NotEmpty(c, i.lines(text, cause), "no %q with %q in %+v", text, cause, i.log.Captured())
	})
	return i.lines(text, cause)[0]
}
