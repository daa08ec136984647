package headgate_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAMessageStaysHeldUntilItsCopyIsPublished(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 1)
		r.commit(r.graph, 0)
		r.producer.before(func() error { return errors.New("no route") })
		gate := r.gate(headgate.Config{Name: "aml", ReleaseStaleAfter: time.Millisecond})
		s := r.start(gatedService{form: form, gate: gate})

		first := r.untilOwnHolds(gate, watermark.StateAwaitingCopy, 1)[0]
		assert.Equal(t, r.at(0, 0), watermark.Position{Topic: first.Topic, Partition: first.Partition, Offset: first.Held.Offset})
		assert.Equal(t, map[rig.Form]string{rig.AsMiddleware: "detect" + r.detector, rig.AsSubscriber: r.detector}[form], first.Held.Handler+first.Held.ConsumerGroup)
		causes := func() []watermill.CapturedMessage { // A slow attempt is first logged as unanswered.
			return slices.DeleteFunc(r.log.Lines(watermill.ErrorLogLevel, "Holding a message until its copy is published"),
				func(line watermill.CapturedMessage) bool {
					return strings.Contains(line.Err.Error(), "has not answered")
				})
		}
		rig.Until(t, "the cause is logged", func() bool { return len(causes()) > 0 })
		line := causes()[0]
		assert.ErrorContains(t, line.Err, "no route")
		assert.ErrorContains(t, line.Err, r.copies)
		assert.Equal(t, "aml", line.Fields["gate"])

		r.producer.before(func() error { return errors.New("the cable is cut") })
		rig.Until(t, "the status has the new cause", func() bool {
			hold := r.untilOwnHolds(gate, watermark.StateAwaitingCopy, 1)[0]
			require.Equal(t, first.Held.Since, hold.Held.Since)
			return hold.Detail == `cannot publish a copy to topic "`+r.copies+`": the cable is cut`
		})
		assert.Empty(t, s.Offsets(0))
		assert.Zero(t, gate.Status().Totals[0].EarlyStale)
		assert.Len(t, causes(), 1)

		r.producer.mend()
		s.finishes(1)
		assert.EqualValues(t, 1, r.published())
		assert.EqualValues(t, 1, gate.Status().Totals[0].EarlyStale)
		assert.Empty(t, gate.Status().OwnHolds)
	})
}

func TestAMessageNeedsNoCopyOnceItsDependencyHasPassed(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 3)
		r.commit(r.graph, 0)
		resume := r.hang()
		gate := r.waivedGate()
		s := r.start(gatedService{form: form, gate: gate})
		assert.Contains(t, r.untilOwnHolds(gate, watermark.StateAwaitingCopy, 1)[0].Detail, "the broker has not answered")
		r.commit(r.graph, 2)
		s.finishes(2)
		_, early := s.WentEarly(0)
		assert.False(t, early)

		// The first message's copy, which is still under way, doesn't do for the third.
		assert.EqualValues(t, 2, r.untilOwnHolds(gate, watermark.StateAwaitingCopy, 1)[0].Held.Offset)
		assert.EqualValues(t, 1, r.producer.calls.Load())
		resume()
		s.finishes(3)
		r.commit(r.graph, 3)
		r.recheck(form, gate, r.rechecker).has(r.at(0, 0), r.at(0, 2))
	})
}

func TestAWaiverThatEndsWhileTheCopyIsPublishedReleasesNothing(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 1)
		r.commit(r.graph, 0)
		gate := r.waivedGate()
		r.producer.before(func() error { return gate.Enforce(r.graph) })
		s := r.start(gatedService{form: form, gate: gate})
		s.holds(0)
		rig.Until(t, "the copy is published", func() bool { return r.published() == 1 })

		require.NoError(t, gate.Waive(r.graph))
		s.finishes(1)
		assert.EqualValues(t, 1, r.producer.calls.Load())
	})
}

func TestOnceAWaiverEndsTheDependencyIsBlamedAndNotTheCopy(t *testing.T) {
	t.Parallel()
	r := newRecheckFixture(t, 1)
	r.commit(r.graph, 0)
	r.producer.before(func() error { return errors.New("no") })
	gate := r.waivedGate()
	s := r.start(gatedService{form: rig.AsSubscriber, gate: gate})
	r.untilOwnHolds(gate, watermark.StateAwaitingCopy, 1)
	require.NoError(t, gate.Enforce(r.graph))
	s.holds(0)
	assert.Empty(t, gate.Status().OwnHolds)
}

func TestTheBacklogBehindAnUnpublishedCopyIsHeld(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 10)
		r.commit(r.graph, 3)
		gate := r.gate(headgate.Config{})
		r.start(gatedService{form: form, gate: gate}).holds(3)
		r.hang()
		require.NoError(t, gate.Waive(r.graph))
		r.untilOwnHolds(gate, watermark.StateAwaitingCopy, 1)
		rig.Until(t, "nothing is releasable", func() bool {
			status := gate.Status()
			return len(status.OwnHolds) == 1 && status.Backlogs[0].Releasable == 0 && status.Backlogs[0].Held == 7
		})
	})
}

func TestAPublishThatHangsDoesNotHoldUpAClose(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 1)
		r.hang()
		gate := r.waivedGate()
		s := r.start(gatedService{form: form, gate: gate})
		r.untilOwnHolds(gate, watermark.StateAwaitingCopy, 1)
		s.stop()
		r.untilOwnHolds(gate, watermark.StateAwaitingCopy, 0)
		require.NoError(t, gate.Close())
		assert.Empty(t, s.Offsets(0))
		assert.LessOrEqual(t, r.Committed(t, r.detector, r.topic, 0), int64(0))
	})
}

func TestAPublishThatHangsDoesNotHoldUpARebalance(t *testing.T) {
	inEitherProtocol(t, rig.AsSubscriber, func(t *testing.T, m *team) {
		r := m.withRecheck(kafka.DefaultMarshaler{})
		m.produce(1)
		resume := r.hang()
		first, second := r.waivedGate(), r.waivedGate()
		r.start(gatedService{form: rig.AsSubscriber, gate: first, Journal: m.Journal, config: m.config()})
		r.untilOwnHolds(first, watermark.StateAwaitingCopy, teamPartitions)
		r.start(gatedService{form: rig.AsSubscriber, gate: second, Journal: m.Journal, config: m.config()})
		r.untilOwnHolds(second, watermark.StateAwaitingCopy, teamPartitions/2)
		r.untilOwnHolds(first, watermark.StateAwaitingCopy, teamPartitions/2)

		resume()
		for p := range int32(teamPartitions) {
			r.untilHandled(m.Journal, p, []int64{0})
		}
		r.AwaitEnd(t, r.copies, 0, teamPartitions+teamPartitions/2)
		assert.EqualValues(t, teamPartitions+teamPartitions/2, r.published(), "only a partition that moved is copied again")
	})
}

func TestAnotherMessageAtTheSamePositionGetsItsOwnCopy(t *testing.T) {
	t.Parallel()
	r := newRecheckFixture(t, 0)
	gate := r.gate(headgate.Config{Waived: []string{r.graph}, Position: func(*message.Message) (watermark.Position, bool) { return r.at(0, 0), true }})
	handle := gate.Middleware(func(*message.Message) ([]*message.Message, error) { return nil, nil })
	for _, uuid := range []string{"old topic", "old topic", "new topic"} {
		orPanic(handle(messageWith(uuid)))
	}
	assert.EqualValues(t, 2, r.published())
}

// It isn't parallel, since allocations are counted for the whole process.
func TestAMessageThatMayPassCostsOnlyItsHandlersContext(t *testing.T) {
	const records = 5000
	r := newRecheckFixture(t, records)
	r.commit(r.graph, records)
	next := r.at(0, -1)
	gate := r.gate(headgate.Config{Position: func(*message.Message) (watermark.Position, bool) {
		next.Offset++
		return next, true
	}})
	handle, msg := gate.Middleware(func(*message.Message) ([]*message.Message, error) { return nil, nil }), messageWith("")
	assert.EqualValues(t, 1, testing.AllocsPerRun(records-1, func() {
		msg.SetContext(context.Background())
		orPanic(handle(msg))
	}))
	assert.Zero(t, r.producer.calls.Load())
}

const crashVariable = "HEADGATE_TEST_CRASH"

// crash tells a child process what to run.
type crash struct {
	Brokers                        []string
	Topic, Copies, Graph, Detector string
	Form                           rig.Form
}

// staticMember lets a process take a dead one's place with no wait for its session to end.
func (r *fixture) staticMember() kafka.SubscriberConfig {
	config := r.subscriberConfig(r.detector)
	config.OverwriteSaramaConfig.Version, config.OverwriteSaramaConfig.Consumer.Group.InstanceId = sarama.V2_8_0_0, "only"
	return config
}

// run kills the process once Kafka has its second copy.
func (c crash) run(t *testing.T) {
	r := &fixture{Kafka: rig.Connect(t, c.Brokers...), t: t, log: rig.NewLog(t), topic: c.Topic, graph: c.Graph, detector: c.Detector}
	tap := &producerTap{}
	tap.answered = func() {
		if tap.calls.Load() == 2 {
			os.Exit(9)
		}
	}
	r.tracker = rig.Tracker(t, watermark.Config{Brokers: c.Brokers, OverwriteSaramaConfig: tap.config()}, nil)
	recheck := &headgate.Recheck{Topic: c.Copies}
	r.start(gatedService{
		form: c.Form, config: r.staticMember(),
		gate: r.gate(headgate.Config{Waived: []string{r.graph}, Recheck: recheck}),
	})
	time.Sleep(rig.Patience)
}

func TestACrashBetweenTheCopyAndTheHandlerLosesNeither(t *testing.T) {
	var child crash
	if json.Unmarshal([]byte(os.Getenv(crashVariable)), &child) == nil {
		child.run(t)
		return
	}
	test := t.Name()
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 3)
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		process := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+test+"$")
		process.Env = append(os.Environ(), crashVariable+"="+string(orPanic(json.Marshal(crash{r.Brokers(), r.topic, r.copies, r.graph, r.detector, form}))))
		out, _ := process.CombinedOutput()
		require.Equal(t, 9, process.ProcessState.ExitCode(), "%s", out)
		require.EqualValues(t, 2, r.published())
		resumeAt := max(r.Committed(t, r.detector, r.topic, 0), 0)
		require.LessOrEqual(t, resumeAt, int64(1))

		gate := r.waivedGate()
		r.untilHandled(r.start(gatedService{form: form, gate: gate, config: r.staticMember()}).Journal, 0, rig.Offsets(resumeAt, 3))
		c := r.recheck(form, gate, r.rechecker)
		c.holds(r.at(0, 0))
		r.commit(r.graph, 3)
		want := []watermark.Position{r.at(0, 0), r.at(0, 1)}
		for _, offset := range rig.Offsets(resumeAt, 3) {
			want = append(want, r.at(0, offset))
		}
		c.has(want...)
	})
}
