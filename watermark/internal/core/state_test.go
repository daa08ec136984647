package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// direct is a rig with a gate behind one group.
type direct struct {
	*rig

	g rigGate
}

func newDirect() direct {
	r := newRig()
	return direct{r, r.gate("graph")}
}

// commit sets the commit on partition 0, and has the tracker read it, but not check it.
func (d direct) commit(offset int64) {
	d.commits["graph"][0] = offset
	d.read()
}

// check has the partitions end at an offset for long enough that the tracker sees it.
func (d direct) check(end int64) {
	d.end = reading.Offset{Offset: end}
	d.run(time.Second)
}

func TestAHoldGoesThroughItsStates(t *testing.T) {
	d := newDirect()
	since := d.now
	state := func(offset int64) reading.Condition { return d.verdict(d.g, offset, since).State }
	require.Equal(t, reading.Unread, state(20))

	d.commit(reading.None)
	require.Equal(t, reading.NeverCommitted, state(20))

	d.commit(10)
	d.check(rigEnd)
	require.Equal(t, reading.Behind, state(20))

	d.now = d.now.Add(15 * time.Second)
	require.Equal(t, reading.Unreachable, state(0), "the reading is too old")
	d.commit(10)
	require.Equal(t, reading.Behind, state(20), "an idle Flink job commits 10 s late")

	d.run(ledger.StallAfter)
	require.Equal(t, reading.Stalled, state(20))
	require.Equal(t, reading.Behind, d.state(d.g, 20), "a group on a quiet topic had nothing to commit")

	d.commit(3)
	require.Equal(t, reading.Rewound, state(5))
	require.Equal(t, reading.Clear, state(2))
	require.EqualValues(t, 3, d.idle(d.g, 0).Watermark)

	d.commit(10)
	require.Equal(t, reading.Behind, state(20))

	d.Close(d.g.watch, d.now)
	require.Equal(t, reading.Closed, state(0))
}

func TestACommitBeyondTheEndIsNotBelieved(t *testing.T) {
	t.Run("the first commit is checked first", func(t *testing.T) {
		d := newDirect()
		d.end.Offset = 1
		d.commit(50)
		require.Equal(t, reading.Unread, d.state(d.g, 0))
		d.check(1)
		require.Equal(t, reading.BeyondEnd, d.state(d.g, 0))

		d.check(100)
		require.Equal(t, reading.BeyondEnd, d.state(d.g, 0), "the partition grew, but the group read none of it")
		d.run(5 * time.Second)
		d.leader++
		d.run(10 * time.Second)
		require.Equal(t, reading.BeyondEnd, d.state(d.g, 0), "a later leader knows nothing of that time")

		d.commit(1)
		d.check(100)
		require.Equal(t, reading.Clear, d.state(d.g, 0))
		require.Equal(t, reading.Behind, d.state(d.g, 1), "leaving a false commit is no rewind")
	})
	t.Run("an ordinary one afterwards, and an absurd one first", func(t *testing.T) {
		d := newDirect()
		d.commit(5)
		d.check(10)
		d.commit(20)
		require.Equal(t, reading.Clear, d.state(d.g, 19))
		d.check(20)

		d.commit(1 << 40)
		require.Equal(t, reading.Unread, d.state(d.g, 20))
		d.check(30)
		d.check(30)
		require.Equal(t, reading.BeyondEnd, d.state(d.g, 20))
		require.Equal(t, reading.None, d.idle(d.g, 0).Watermark)
	})
	for name, overrule := range map[string]func(direct){
		"a fenced leader's word is taken back":  func(d direct) { d.run(5 * time.Second); d.brokerGone(0) },
		"a deposed leader's word is taken back": func(d direct) { d.leader++ },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDirect()
			d.commit(20)
			d.check(10)
			require.Equal(t, reading.BeyondEnd, d.state(d.g, 19))
			overrule(d)
			d.check(20)
			require.Equal(t, reading.Clear, d.state(d.g, 19))
		})
	}
	t.Run("one low end holds only until the next", func(t *testing.T) {
		d := newDirect()
		d.commit(20)
		d.end.Offset = 10
		await[*reading.ReadEnds](d.rig)
		answerAll[*reading.ReadEnds](d.rig)
		require.Equal(t, reading.Unread, d.state(d.g, 19))
		d.check(20)
		require.Equal(t, reading.Clear, d.state(d.g, 19))
	})
}

func TestACommitThatCannotBeCheckedIsBelievedForALimitedTime(t *testing.T) {
	unreadable := func() direct {
		d := newDirect()
		d.commit(10)
		d.check(10)
		d.end.Err = errInjected
		return d
	}
	d := unreadable()
	d.run(time.Minute)
	require.Equal(t, reading.Clear, d.state(d.g, 9), "it lies within an end that was read")
	require.Equal(t, 40, count[*reading.ReadEnds](d.run(time.Minute)), "one attempt every 1.5 s")

	d = unreadable()
	d.commit(20)
	d.run(1900 * time.Millisecond)
	require.Equal(t, reading.Clear, d.state(d.g, 19))
	require.Equal(t, reading.Unreachable, d.idle(d.g, 0).State, "the status shows it at once")
	d.run(200 * time.Millisecond)
	require.Equal(t, reading.Unreachable, d.state(d.g, 0))

	d = unreadable()
	for commit := range int64(3) {
		d.commit(20 + commit)
		d.run(750 * time.Millisecond)
	}
	require.Equal(t, reading.Unreachable, d.state(d.g, 0), "nor does it help to keep moving")
	d.check(40)
	d.check(40)
	require.Equal(t, reading.Clear, d.state(d.g, 21))
}

func TestWhatAnOldBrokerOrTopicSaidIsVoid(t *testing.T) {
	for name, change := range map[string]func(direct){
		"the coordinator is fenced": func(d direct) { d.brokerGone(0) },
		"the topic is replaced": func(d direct) {
			d.topic = reading.TopicInfo{ID: [16]byte{2}, Partitions: 1}
			await[*reading.ReadMetadata](d.rig)
			answerAll[*reading.ReadMetadata](d.rig)
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDirect()
			d.commit(10)
			d.check(rigEnd)
			require.Equal(t, reading.Clear, d.state(d.g, 0))

			await[*reading.ReadCommits](d.rig)
			change(d)
			answerAll[*reading.ReadCommits](d.rig)
			answerAll[*reading.ReadEnds](d.rig)
			require.NotEqual(t, reading.Clear, d.state(d.g, 0))
			d.run(50 * time.Millisecond)
			require.Equal(t, reading.Clear, d.state(d.g, 0), "it is read again at once")
		})
	}
}

func TestOnlyAnotherIDIsAnotherTopic(t *testing.T) {
	d := newDirect()
	d.commit(10)
	since := d.now
	for _, id := range []byte{0, 1, 0, 1} {
		d.topic.ID[0] = id
		d.run(time.Second)
	}
	require.Empty(t, d.ready.Replaced)
	require.Equal(t, reading.Clear, d.verdict(d.g, 0, since).State)

	d.topic.ID[0] = 2
	d.run(time.Second)
	require.Equal(t, []string{rigTopic}, d.ready.Replaced)
	require.Equal(t, reading.TopicReplaced, d.verdict(d.g, 0, since).State, "the message came from the old topic")
	require.Equal(t, reading.Clear, d.state(d.g, 0))
}

func TestATopicWithNoIDIsAnotherOnceItHasBeenMissing(t *testing.T) {
	r := newRig()
	r.topic.ID[0] = 0
	d := direct{r, r.gate("graph")}
	d.commit(10)
	for _, err := range []error{&reading.Fault{State: reading.TopicMissing, Err: errInjected}, errInjected, nil} {
		d.topic.Err = err
		d.run(time.Second)
	}
	require.Equal(t, []string{rigTopic}, d.ready.Replaced)
}

func TestAMessageOfANewTopicThatABrokerHasYetToHearOfIsNotAnOldOne(t *testing.T) {
	d := newDirect()
	d.commit(10)
	d.topic = reading.TopicInfo{ID: [16]byte{2}, Partitions: 1, Err: &reading.Fault{State: reading.TopicMissing, Err: errInjected}}
	d.run(time.Second)
	since := d.now
	d.run(time.Second)
	d.topic.Err = nil
	d.run(time.Second)
	require.Equal(t, reading.Clear, d.verdict(d.g, 0, since).State)
	require.Equal(t, reading.TopicReplaced, d.verdict(d.g, rigEnd, since).State, "the new topic had no such offset")
}

func TestAnAnswerOutlivesWhatItWasAskedFor(t *testing.T) {
	d := newDirect()
	other := core.NewWatchState(0)
	d.WatchTopic(other, "other", []core.DependencySpec{{Topic: "other", Stages: []reading.GroupTopic{{Topic: "other", Group: "graph"}}}}, d.tick())
	d.commit(10)
	await[*reading.ReadCommits](d.rig)
	d.UnwatchTopic(d.g.WatchedTopic, d.tick())
	d.now = d.now.Add(3 * time.Second)
	d.poll()
	require.Equal(t, []string{rigTopic}, d.ready.ForgottenTopics)

	d.topic.Partitions = 1
	d.g = d.gate("graph")
	d.run(time.Second)
	require.Equal(t, reading.Clear, d.state(d.g, 9))
}

func TestAStoppedGroupsPartitionsAreCheckedTogether(t *testing.T) {
	d := newDirect()
	for p := range int32(rigPartitions) {
		d.run(time.Second)
		cursor := d.g.cursor(p)
		d.Arrive(cursor, &reading.Query{Partition: p}, time.Time{}, 0, d.tick()) // Each is checked at a time of its own.
	}
	d.run(time.Second)
	require.Equal(t, 12, count[*reading.ReadEnds](d.run(time.Minute)), "one every 5 s")
}

func TestWhatIsUnusedIsForgottenButForItsFindings(t *testing.T) {
	for commit, found := range map[int64]bool{10: false, rigEnd + 1: true} {
		d := newDirect()
		d.commit(commit)
		d.run(5 * time.Second)
		d.UnwatchTopic(d.g.WatchedTopic, d.tick())
		require.Empty(t, d.run(time.Minute))
		require.Equal(t, pace.Never, d.next)
		require.Equal(t, found, len(d.ready.ForgottenTopics) == 0)
		require.Equal(t, found, len(d.ready.ForgottenGroups) == 0)

		d.g = d.gate("graph")
		require.Equal(t, reading.Unread, d.state(d.g, 0))
		d.check(100)
		require.Equal(t, found, d.state(d.g, 0) == reading.BeyondEnd)
		require.Equal(t, found, d.state(d.g, 0) != reading.Clear)
	}
}

// chained is a rig with a gate behind groups "first" and "last".
type chained struct {
	*rig

	g rigGate
}

// newChained has the first group commit 1, 2 and 3, a minute apart, with targets at 10, 20 and 30.
func newChained() chained {
	r := newRig()
	c := chained{r, r.gate("first", "last")}
	for commit := range int64(3) {
		r.run(time.Minute * time.Duration(min(commit, 1)))
		r.end.Offset = 10 * (commit + 1)
		c.watermark(commit+1, 0)
	}
	return c
}

func (c chained) watermark(first, last int64) int64 {
	c.commits["first"][0], c.commits["last"][0] = first, last
	c.run(1500 * time.Millisecond)
	return c.idle(c.g, 0).Watermark
}

func TestABrokerThatLeavesTakesOnlyItsLatestTargets(t *testing.T) {
	c := newChained()
	require.EqualValues(t, 1, c.watermark(3, 10))

	c.end.Offset = 35
	c.brokerGone(7)
	require.EqualValues(t, 1, c.watermark(3, 10), "the watermark rests on an old target")
	require.EqualValues(t, 2, c.watermark(3, 30), "the latest target may have been too low")
	require.EqualValues(t, 3, c.watermark(3, 35))

	c.brokerGone(7)
	require.EqualValues(t, 2, c.idle(c.g, 0).Watermark)
}

func TestAFallVoidsOnlyWhatItCanAffect(t *testing.T) {
	t.Run("of the first stage, its own partition", func(t *testing.T) {
		c := newChained()
		c.commits["first"][1] = 5
		require.EqualValues(t, 3, c.watermark(3, 30))
		c.end.Offset, c.commits["first"][1] = 35, 4
		require.EqualValues(t, 3, c.watermark(3, 30))
		require.EqualValues(t, 4, c.idle(c.g, 1).Watermark)
		v := c.g.Report.Dependencies[0].Judge(reading.Query{Partition: 1, Offset: 4, Since: c.now}, c.now)
		require.Equal(t, reading.Rewound, v.State)
		require.Equal(t, "first", v.Stage.Group)

		c.commits["first"][1] = 5
		c.watermark(3, 30)
		require.EqualValues(t, 4, c.idle(c.g, 1).Watermark, "what it has done again has a target of its own")
	})
	t.Run("of a later stage, the targets above it", func(t *testing.T) {
		c := newChained()
		require.EqualValues(t, 3, c.watermark(3, 30))
		require.EqualValues(t, 2, c.watermark(3, 29))
		v := c.verdict(c.g, 2, c.now)
		require.Equal(t, reading.Rewound, v.State)
		require.Equal(t, "last", v.Stage.Group)
	})
}

func TestAnIdleChainShowsTheStageThatItWaitsFor(t *testing.T) {
	c := newChained()
	s := c.idle(c.g, 0)
	require.Equal(t, reading.Stalled, s.State)
	require.Equal(t, "last", s.Stage.Group)
	c.watermark(3, 30)
	require.Equal(t, reading.Clear, c.idle(c.g, 0).State)
}

func TestTheWorstHoldIsTheLongestInTroubleOrElseTheLongest(t *testing.T) {
	d := newDirect()
	d.commits["graph"][1] = 0
	d.commit(0)
	worst := func() (*core.Message, bool) {
		return d.g.Report.Dependencies[0].Worst(d.g.Report.HeldSince(d.tick()), d.now)
	}
	first, _ := d.hold(d.g, 0, 30)
	second, _ := d.hold(d.g, 1, 30)
	for commit := range int64(4) {
		h, ordinary := worst()
		require.True(t, h == first && ordinary)
		d.commit(commit + 1)
		d.run(11 * time.Second)
	}
	h, ordinary := worst()
	require.True(t, h == second && !ordinary, "its partition has stalled, with no news to say so")
	d.GiveUp(first, d.tick())
	d.GiveUp(second, d.tick())
	h, _ = worst()
	require.Nil(t, h)
}
