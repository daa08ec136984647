package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/core"
)

// commit sets the first group's commit on partition 0, and has the board read it.
func (m *model) commit(offset int64) {
	g := m.groups[0]
	g.commits[0] = offset
	m.finish(g, g.reading(m.tick()))
}

func (m *model) state(offset int64, since time.Time) core.State {
	return m.groups[0].route.Judge(core.Query{Offset: offset, Since: since}, m.now).State
}

func TestAHoldGoesThroughItsStates(t *testing.T) {
	m := newModel(t, 0)
	since := m.now
	require.Equal(t, core.Unread, m.state(20, since))

	m.commit(core.None)
	require.Equal(t, core.NeverCommitted, m.state(20, since))

	m.commit(10)
	m.audit(modelEnd)
	require.Equal(t, core.Behind, m.state(20, since))

	m.now = m.now.Add(15 * time.Second)
	require.Equal(t, core.Unreachable, m.state(0, since), "the reading is too old")
	m.commit(10)
	require.Equal(t, core.Behind, m.state(20, since), "an idle Flink job commits 10 s late")

	m.now = m.now.Add(core.StallAfter)
	m.commit(10)
	require.Equal(t, core.Stalled, m.state(20, since))
	require.Equal(t, core.Behind, m.state(20, m.now), "a group on a quiet topic had nothing to commit")

	m.commit(3)
	require.Equal(t, core.Rewound, m.state(5, since))
	require.Equal(t, core.Clear, m.state(2, since))
	require.EqualValues(t, 3, m.groups[0].route.Watermark(0, m.now))

	m.commit(10)
	require.Equal(t, core.Behind, m.state(20, since))

	m.board.Close(m.now)
	require.Equal(t, core.Closed, m.state(0, since))
}

func TestACommitBeyondTheEndIsNotBelieved(t *testing.T) {
	t.Run("the first commit is audited first", func(t *testing.T) {
		m := newModel(t, 0)
		m.commit(50)
		require.Equal(t, core.Unread, m.state(0, m.now))
		m.audit(1)
		require.Equal(t, core.BeyondEnd, m.state(0, m.now))

		m.commit(50)
		m.audit(100)
		require.Equal(t, core.BeyondEnd, m.state(0, m.now), "the partition grew, but the group read none of it")

		m.commit(1)
		m.audit(100)
		require.Equal(t, core.Clear, m.state(0, m.now))
		require.Equal(t, core.Behind, m.state(1, m.now), "leaving a false commit is no rewind")
	})
	t.Run("an ordinary one afterwards, and an absurd one first", func(t *testing.T) {
		m := newModel(t, 0)
		m.commit(5)
		m.audit(10)
		m.commit(20)
		require.Equal(t, core.Clear, m.state(19, m.now))
		m.audit(20)

		m.commit(1 << 40)
		require.Equal(t, core.Unread, m.state(20, m.now))
		m.audit(30)
		require.Equal(t, core.BeyondEnd, m.state(20, m.now))
		require.Equal(t, core.None, m.groups[0].route.Watermark(0, m.now))
	})
	t.Run("a fenced leader's word is taken back", func(t *testing.T) {
		m := newModel(t, 0)
		m.commit(20)
		m.audit(10)
		m.board.BrokerGone(0, m.now, m.tick())
		m.commit(20)
		m.audit(20)
		require.Equal(t, core.Clear, m.state(19, m.now))
	})
}

func TestWhatAnOldBrokerOrTopicSaidIsVoid(t *testing.T) {
	for name, change := range map[string]func(*model){
		"the coordinator is fenced": func(m *model) { m.board.BrokerGone(0, m.now, m.tick()) },
		"the topic is replaced": func(m *model) {
			m.board.Described(modelTopic, core.TopicInfo{ID: [16]byte{1}, Partitions: 1}, m.tick(), m.tick())
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t, 0)
			m.commit(10)
			m.audit(modelEnd)
			require.Equal(t, core.Clear, m.state(0, m.now))

			inFlight := m.groups[0].reading(m.tick())
			change(m)
			m.groups[0].job.Finish(inFlight, m.tick())
			m.audit(modelEnd)
			require.NotEqual(t, core.Clear, m.state(0, m.now))
			require.Less(t, m.groups[0].job.Due(m.now).Sub(m.now), 50*time.Millisecond)
		})
	}
}

func TestAStoppedGroupsPartitionsAreAuditedTogether(t *testing.T) {
	m := newModel(t, 0)
	g := m.groups[0]
	audits := 0
	for second := range 63 {
		m.now = m.now.Add(time.Second)
		if second < modelPartitions {
			g.route.Demand(int32(second), m.now) // Each is first audited at a time of its own.
		}
		m.finish(g, g.reading(m.tick()))
		if second >= modelPartitions && m.board.Audit.Due(m.now) != core.Never {
			audits++
		}
		m.audit(modelEnd)
	}
	require.Equal(t, 12, audits, "one every 5 s")
}

func TestABrokerThatLeavesTakesOnlyItsLatestTargets(t *testing.T) {
	m := newModel(t, 0)
	first, last := m.groups[0], m.groups[1]
	chain := m.board.Route(modelTopic, false, []core.Stage{{Topic: modelTopic, Group: first.job.Name}, {Topic: modelTopic, Group: last.job.Name}}, m.now)
	watermark := func(firstCommit, lastCommit int64) int64 {
		first.commits[0], last.commits[0] = firstCommit, lastCommit
		m.finish(first, first.reading(m.tick()))
		m.finish(last, last.reading(m.tick()))
		m.audit(modelEnd)
		return chain.Watermark(0, m.now)
	}
	aim := func(end int64) {
		m.now = m.now.Add(time.Minute)
		step := chain.Begin(m.now)
		for len(step.Probes) > 0 {
			step = chain.Begin(m.tick())
		}
		chain.Ends(step, []int64{end, 0, 0}, nil, m.tick())
	}
	for commit := range int64(3) {
		watermark(commit+1, 0)
		aim(10 * (commit + 1))
	}
	require.EqualValues(t, 1, watermark(3, 10))

	m.board.BrokerGone(7, m.now, m.tick())
	require.EqualValues(t, 1, watermark(3, 10), "the watermark rests on an old target")
	require.EqualValues(t, 2, watermark(3, 30), "the latest target may have been too low")

	aim(35)
	require.EqualValues(t, 3, watermark(3, 35))
	m.board.BrokerGone(7, m.now, m.tick())
	require.Equal(t, core.None, watermark(3, 35))
}
