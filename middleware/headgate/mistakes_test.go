package headgate_test

import (
	"net"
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

func assertCauseAndCure(t *testing.T, err error, cause, cure string) {
	t.Helper()
	assert.ErrorContains(t, err, cause)
	assert.ErrorContains(t, err, cure)
}

// reportErrors is a middleware that passes on each error from inside it.
func reportErrors(errs chan<- error) message.HandlerMiddleware {
	return func(h message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			produced, err := h(msg)
			if err != nil {
				select {
				case errs <- err:
				case <-msg.Context().Done():
				}
			}
			return produced, err
		}
	}
}

func TestNewRefusesMistakes(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 0)
	graph := []string{"graph"}
	on := func(topic, group string, then ...watermark.Stage) []watermark.Dependency {
		return []watermark.Dependency{{Topic: topic, Group: group, Then: then}}
	}
	for name, c := range map[string]struct {
		config      headgate.Config
		cause, cure string
	}{
		"no dependency":          {headgate.Config{}, "no dependency", "set Groups or Dependencies"},
		"only Ungated":           {headgate.Config{Ungated: []string{"audit"}}, "no dependency", "set Groups or Dependencies"},
		"both kinds":             {headgate.Config{Groups: graph, Dependencies: on("payments", "graph")}, "both Groups and Dependencies", "keep"},
		"empty group":            {headgate.Config{Groups: []string{"graph", ""}}, "group is empty", "give its name"},
		"padded group":           {headgate.Config{Groups: []string{"graph", " aggregates"}}, `" aggregates" has space`, "trim"},
		"group with a newline":   {headgate.Config{Groups: []string{"graph\n"}}, `"graph\n"`, "trim"},
		"dependency, no topic":   {headgate.Config{Dependencies: on("", "graph")}, "topic is empty", "give its name"},
		"dependency, no group":   {headgate.Config{Dependencies: on("payments", "")}, "group is empty", "give its name"},
		"dependency, pad topic":  {headgate.Config{Dependencies: on("payments ", "graph")}, `"payments " has space`, "trim"},
		"dependency, pad group":  {headgate.Config{Dependencies: on("payments", "graph ")}, `"graph " has space`, "trim"},
		"empty stage":            {headgate.Config{Dependencies: on("payments", "graph", watermark.Stage{Topic: "edges"})}, "group is empty", "give its name"},
		"empty Ungated":          {headgate.Config{Groups: graph, Ungated: []string{""}}, "Ungated is empty", "exact name"},
		"padded Ungated":         {headgate.Config{Groups: graph, Ungated: []string{"audit "}}, `"audit " in Ungated`, "exact name"},
		"named and Ungated":      {headgate.Config{Dependencies: on("payments", "graph"), Ungated: []string{"payments"}}, `"payments" is in both`, "remove it from one"},
		"padded Name":            {headgate.Config{Groups: graph, Name: " aml"}, `" aml" has space`, "trim"},
		"unknown group waived":   {headgate.Config{Groups: graph, Waived: []string{"grpah"}}, `"grpah" is not a dependency`, `choose from ["graph"]`},
		"negative stale release": {headgate.Config{Groups: graph, ReleaseStaleAfter: -time.Second}, "ReleaseStaleAfter is negative", "leave it zero"},
	} {
		t.Run(name, func(t *testing.T) {
			c.config.Tracker = r.tracker
			gate, err := headgate.New(c.config, nil)
			assert.Nil(t, gate)
			assertCauseAndCure(t, err, c.cause, c.cure)
		})
	}

	_, err := headgate.New(headgate.Config{Groups: graph}, nil)
	assertCauseAndCure(t, err, "no tracker", "watermark.NewTracker")
	require.NoError(t, r.tracker.Close())
	_, err = headgate.New(headgate.Config{Tracker: r.tracker, Groups: graph}, nil)
	assert.ErrorIs(t, err, watermark.ErrClosed)
}

func TestAGroupThatWouldWaitForItselfIsRefused(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 0)
	for name, config := range map[string]headgate.Config{
		"in Groups":       {Groups: []string{r.graph, r.detector}},
		"in Dependencies": {Dependencies: []watermark.Dependency{{Topic: r.topic, Group: r.detector}}},
		"as a stage":      {Dependencies: []watermark.Dependency{{Topic: r.topic, Group: r.graph, Then: []watermark.Stage{{Topic: r.topic, Group: r.detector}}}}},
		"though waived":   {Groups: []string{r.detector}, Waived: []string{r.detector}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := r.gate(config).NewSubscriber(r.subscriberConfig(r.detector), nil)
			assertCauseAndCure(t, err, `"`+r.detector+`" would wait for itself`, "remove it from the gate's dependencies")
			assert.EqualError(t, r.gate(config).Attach(new(r.subscriberConfig(r.detector))), err.Error())
		})
	}
}

func TestSubscriberRefusesWhatWatermillsDoes(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 0)
	gate := r.gate(headgate.Config{Ungated: []string{"audit"}})
	_, err := gate.NewSubscriber(kafka.SubscriberConfig{Unmarshaler: kafka.DefaultMarshaler{}}, nil)
	assert.ErrorContains(t, err, "missing brokers")
	assert.ErrorContains(t, gate.Attach(&kafka.SubscriberConfig{}), "missing brokers")
	assert.ErrorContains(t, gate.Attach(nil), "is nil")

	subscriber := rig.Subscriber(t, rig.AsSubscriber, gate, r.subscriberConfig(r.detector), nil)
	require.NoError(t, subscriber.Close())
	for _, topic := range []string{r.topic, "audit"} {
		_, err = subscriber.Subscribe(t.Context(), topic)
		assert.ErrorContains(t, err, "subscriber closed")
	}
}

func TestSubscribeRefusesAnUncoveredTopic(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 1)
	gate := r.gate(headgate.Config{Dependencies: []watermark.Dependency{{Topic: r.topic + "-misspelled", Group: r.graph}}, Ungated: []string{"audit"}})

	_, err := rig.Subscriber(t, rig.AsSubscriber, gate, r.subscriberConfig(r.detector), nil).Subscribe(t.Context(), r.topic)
	assertCauseAndCure(t, err, `no dependency names topic "`+r.topic+`"`, "Ungated")
	line := r.log.Await(watermill.ErrorLogLevel, "A dependency's topic does not exist")
	assertCauseAndCure(t, line.Err, r.topic+"-misspelled", "correct the name")
}

func TestMiddlewareRefusesAnImpossiblePosition(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 1)
	r.commit(r.graph, 1)
	for cause, position := range map[string]watermark.Position{
		"offset -1":      {Topic: r.topic, Offset: -1},
		"partition -1":   {Topic: r.topic, Partition: -1},
		"topic is empty": {},
	} {
		gate := r.gate(headgate.Config{Position: func(*message.Message) (watermark.Position, bool) { return position, true }})
		err := passThrough(t.Context(), t, gate)
		assert.ErrorIs(t, err, watermark.ErrHeld)
		assert.ErrorContains(t, err, cause)
	}
}

func TestUnreachableBrokersAreRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	// The port stays ours, and hangs up on every caller.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { assert.NoError(t, listener.Close()) }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	brokers := []string{listener.Addr().String()}

	_, err = watermark.NewTracker(watermark.Config{Brokers: brokers}, nil)
	assertCauseAndCure(t, err, "cannot reach Kafka at "+brokers[0], "check Brokers")

	r := newFixture(t, 0)
	config := r.subscriberConfig(r.detector)
	config.Brokers = brokers
	_, err = rig.Subscriber(t, rig.AsSubscriber, r.gate(headgate.Config{}), config, nil).Subscribe(t.Context(), r.topic)
	assert.ErrorContains(t, err, "run out of available brokers")
}
