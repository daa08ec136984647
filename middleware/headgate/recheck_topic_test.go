package headgate_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// refusesCopies checks that the log and the page name the recheck topic's problem before
// any outage, and that it then holds a waived message. It returns the service, still running.
func (r *recheckFixture) refusesCopies(form rig.Form, problem string) *gatedService {
	t := r.t
	r.commit(r.graph, 0)
	gate := r.gate(headgate.Config{})
	line := r.log.Await(watermill.ErrorLogLevel, "The recheck topic can take no copy")
	assert.Equal(t, r.copies, line.Fields["recheck_topic"])
	assert.ErrorContains(t, line.Err, problem)
	assert.Regexp(t, r.copies+" can take no copy.*"+problem, page(gate))

	s := r.start(gatedService{form: form, gate: gate})
	require.NoError(t, gate.Waive(r.graph))
	assert.Contains(t, r.untilOwnHolds(gate, watermark.StateAwaitingCopy, 1)[0].Detail, problem)
	time.Sleep(10 * time.Second)
	assert.Contains(t, r.untilOwnHolds(gate, watermark.StateAwaitingCopy, 1)[0].Detail, problem)
	assert.Empty(t, s.Offsets(0))
	assert.Len(t, r.log.Lines(watermill.ErrorLogLevel, line.Msg), 1)
	return s
}

func TestAMissingRecheckTopicIsNamedFromTheStartAndNotCreated(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 1)
		r.copies += "-misspelt"
		s := r.refusesCopies(form, "does not exist")
		c := r.recheck(form, s.gate, r.rechecker)
		time.Sleep(5 * time.Second)
		require.False(t, orPanic(r.Admin.ListTopics(t.Context())).Has(r.copies), "the topic was created")

		r.NamedTopic(t, r.copies, 1)
		s.finishes(1)
		assert.Empty(t, s.gate.Status().RecheckTopic.Problem)
		r.commit(r.graph, 1)
		c.has(r.at(0, 0))
	})
}

func TestACompactedRecheckTopicIsRefused(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 1)
		r.copies += "-compacted"
		r.CreateTopic(t, r.copies, 1, map[string]string{"cleanup.policy": "compact"})
		r.AwaitEnd(t, r.copies, 0, 0) // Apache Kafka acknowledges a new topic before it lists it.
		s := r.refusesCopies(form, "it is compacted")
		assert.Zero(t, r.published())

		orPanic(r.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("delete")}}, r.copies))
		s.finishes(1)
	})
}

func TestAMissingRightOnTheRecheckTopicIsNamedFromTheStart(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		cluster := rig.NewSecured(t)
		copies := cluster.Topic(t, 1)
		cluster.Grant(t, rig.Right(kadm.OpRead).Topics(copies))
		gate := orPanic(headgate.New(headgate.Config{
			Tracker: rig.Tracker(t, cluster.TrackerConfig(), nil), Groups: []string{"graph"}, Recheck: &headgate.Recheck{Topic: copies},
		}, nil))
		rig.Until(t, "the problem is found", func() bool { return gate.Status().RecheckTopic.Problem != "" })
		assert.Contains(t, gate.Status().RecheckTopic.Problem, "needs Write")

		// It has no DescribeConfigs either, which is no reason to refuse.
		cluster.Grant(t, rig.Right(kadm.OpWrite).Topics(copies))
		rig.Until(t, "the problem is gone", func() bool { return gate.Status().RecheckTopic.Problem == "" })
	})
}

func TestCopiesThatNothingReadsAreNoticed(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 50)
		gate := r.waivedGate()
		time.Sleep(30 * time.Second)
		assert.Zero(t, gate.Status().RecheckTopic.Unread, "there is no copy yet")

		r.start(gatedService{form: form, gate: gate}).finishes(50)
		r.commit(r.graph, 50)
		require.NoError(t, gate.Enforce(r.graph))
		restarted := r.gate(headgate.Config{})
		time.Sleep(11 * time.Second)
		for _, g := range []*headgate.Gate{gate, restarted} {
			assert.EqualValues(t, 50, g.Status().RecheckTopic.Unread)
			assert.Contains(t, page(g), "nothing reads "+r.copies)
			assert.NotContains(t, page(g), "All is well")
		}
		assert.Len(t, r.log.Lines(watermill.ErrorLogLevel, "Nothing reads the copies"), 2, "once for each gate")

		// One gate reads them, and the other learns of that from Kafka.
		r.recheck(form, gate, r.rechecker, func(*message.Message) error { return nil })
		r.AwaitCommit(t, r.rechecker, r.copies, 0, 50)
		assert.Zero(t, gate.Status().RecheckTopic.Unread)
		time.Sleep(66 * time.Second)
		assert.Zero(t, restarted.Status().RecheckTopic.Unread)
	})
}
