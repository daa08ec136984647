package core_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// newOvertaken returns a rig whose group stands at a commit, while a message waits on another partition.
func newOvertaken(commit int64, group string) *handled {
	h := newHandledAt(commit, 0, group)
	h.hold(h.g, 1, 0)
	h.run(2 * time.Second)
	return h
}

// move gives partition 0 a start, and once the tracker must have seen that, a group a commit.
func (h *handled) move(start int64, group string, commit int64) {
	h.starts[0] = start
	h.run(2 * time.Second)
	h.commits[group][0] = commit
	h.run(1100 * time.Millisecond)
}

// marked delivers the offsets below one, and returns the first that is marked as skipped and the first after it that isn't.
func (h *handled) marked(t *testing.T, below int64) (run [2]int64) {
	t.Helper()
	for offset := range below {
		if early, _ := h.deliver(offset); early != nil {
			require.Equal(t, core.Skipped, early.Reason)
			require.Equal(t, reading.DeletedUnread, early.Behind[0].State)
			if run[1] == 0 {
				run = [2]int64{offset, offset}
			}
			require.Equal(t, run[1], offset, "a second run")
			run[1]++
		}
	}
	return run
}

func TestWhatAGroupSkipsIsMarked(t *testing.T) {
	for name, c := range map[string]struct {
		from  int64
		moves [][2]int64 // A start, and then a commit.
		want  [2]int64
	}{
		"a reset to the oldest":                    {5, [][2]int64{{20, 21}, {20, 30}}, [2]int64{5, 21}},
		"a reset to the newest":                    {5, [][2]int64{{20, rigEnd}}, [2]int64{5, rigEnd}},
		"after working through its buffer":         {5, [][2]int64{{20, 8}, {20, 12}, {20, 20}, {20, 30}}, [2]int64{12, 20}},
		"the start moves on before it commits":     {5, [][2]int64{{20, 5}, {30, 22}}, [2]int64{5, 22}},
		"its buffer reaches past an earlier start": {5, [][2]int64{{10, 5}, {30, 8}, {30, 15}}, [2]int64{}},
		"retention behind the commit":              {5, [][2]int64{{5, 20}, {20, 30}}, [2]int64{}},
		"a new group":                              {reading.None, [][2]int64{{20, 30}}, [2]int64{0, 20}},
		"two records of a backlog were deleted":    {5, [][2]int64{{7, rigEnd}}, [2]int64{5, rigEnd}},
		"it is set back to read what is left":      {5, [][2]int64{{20, rigEnd}, {20, 20}, {20, rigEnd}}, [2]int64{5, 20}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newOvertaken(c.from, "graph")
			for _, move := range c.moves {
				h.move(move[0], "graph", move[1])
			}
			require.Equal(t, c.want, h.marked(t, h.commits["graph"][0]))
			report := h.g.Report.Dependencies[0]
			require.EqualValues(t, c.want[1]-c.want[0], report.Counts.Early[core.Skipped])
			require.Len(t, report.TakeSkips(), min(int(c.want[1]), 1))
			h.marked(t, h.commits["graph"][0])
			require.Empty(t, report.TakeSkips(), "each is logged once")
		})
	}
}

func TestACommitBelowTheStartShowsAndStillReleasesWhatItHasPassed(t *testing.T) {
	h := newOvertaken(5, "graph")
	h.end.Offset = 6
	h.move(6, "graph", 5)
	require.Equal(t, reading.Clear, h.idle(h.g, 0).State, "that may have been a marker")
	require.Equal(t, reading.Behind, h.state(h.g, 6))
	require.Equal(t, reading.DeletedUnread, h.state(h.g, 5))

	h.end.Offset = rigEnd
	h.move(20, "graph", 5)
	require.Equal(t, reading.DeletedUnread, h.idle(h.g, 0).State)
	require.EqualValues(t, 5, h.idle(h.g, 0).Watermark)
	require.Equal(t, reading.DeletedUnread, h.state(h.g, 25))
	require.Equal(t, reading.Clear, h.state(h.g, 4))
}

// Kafka Streams deletes what it has committed, so the start may be newer than the commit that the tracker has.
func TestAStartIsComparedOnlyWithALaterReading(t *testing.T) {
	h := newOvertaken(5, "graph")
	h.hold(h.g, 0, 5)
	await[*reading.ReadStarts](h.rig)
	h.read()
	await[*reading.ReadCommits](h.rig)
	i := slices.IndexFunc(h.inFlight, func(s sent) bool { _, ok := s.Request.(*reading.ReadCommits); return ok })
	old := h.reply(h.inFlight[i].Request)
	h.inFlight = slices.Delete(h.inFlight, i, i+1)
	h.commits["graph"][0], h.starts[0] = 30, 30
	answerAll[*reading.ReadStarts](h.rig)
	h.step(old)
	h.run(time.Second)
	require.Zero(t, h.marked(t, 30))
}

func TestStartsAreFollowedForAsLongAsATopicIsCovered(t *testing.T) {
	r := newRig()
	g := r.gate("graph")
	require.InDelta(t, 40, count[*reading.ReadStarts](r.run(time.Minute)), 1)
	r.UnwatchTopic(g.WatchedTopic, r.tick())
	require.Zero(t, count[*reading.ReadStarts](r.run(time.Minute)))
}

func TestASkipIsFoundWhileNothingWaits(t *testing.T) {
	h := newHandledAt(5, 0, "graph")
	h.move(20, "graph", rigEnd)
	require.Equal(t, [2]int64{5, rigEnd}, h.marked(t, rigEnd))
}

// newChainHandled returns a chain whose watermark is 1. Its first stage is at 25, and a message waits for the last, which is at 10.
func newChainHandled(t *testing.T) *handled {
	t.Helper()
	c := newChained()
	require.EqualValues(t, 1, c.watermark(3, 10))
	c.hold(c.g, 0, 1)
	c.commits["first"][0] = 25 // The two share a topic here, and the first must not skip too.
	c.run(2 * time.Second)
	return &handled{direct: direct(c), cursor: c.g.cursor(0)}
}

func TestAStageThatSkipsMarksTheMessagesThatWaitedForIt(t *testing.T) {
	for name, skip := range map[string]func(*handled){
		"by retention":     func(h *handled) { h.move(20, "last", 30) },
		"by its statement": func(h *handled) { h.states("last", 20, 30) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newChainHandled(t)
			skip(h)
			h.end.Offset = rigEnd
			require.EqualValues(t, rigEnd, chained(h.direct).watermark(rigEnd, rigEnd))
			// The first stage may have written the output of 25 to 29. The rest didn't exist yet.
			require.Equal(t, "1-24 skipped, 25-29 unproven", h.runs(0, rigEnd))
			require.Equal(t, "last", h.g.Report.Dependencies[0].TakeSkips()[0].Stage.Group)
		})
	}
}

func TestAWaiverOutranksASkipSoThatACopyIsMade(t *testing.T) {
	h := newOvertaken(5, "graph")
	h.move(20, "graph", 30)
	h.commits["rules"] = make([]int64, rigPartitions)
	h.g = h.gateOn(h.g.Report.Dependencies[0].Spec(), core.DependencySpec{Topic: rigTopic, Stages: []reading.GroupTopic{{Topic: rigTopic, Group: "rules"}}})
	h.cursor = h.g.cursor(0)
	h.Waive(h.g.watch, "rules", true, h.tick())
	early, _ := h.deliver(10)
	require.Equal(t, core.Waived, early.Reason)
	require.Equal(t, "rules", early.Behind[0].Stage.Group)
	require.Equal(t, reading.DeletedUnread, early.Behind[1].State)
}

func TestAWaivedGroupIsKeepingUpOnceItIsCloseBehindAndAnswers(t *testing.T) {
	h := newHandledAt(0, 0, "graph")
	h.end.Offset = 1 << 19
	h.run(time.Second)
	h.Waive(h.g.watch, "graph", true, h.tick())
	next := int64(0)
	// flow sends a message each second, always ahead of the group, and returns how often that was keeping up.
	flow := func(seconds int, behindBy int64) (keptUp int) {
		for range seconds {
			h.commits["graph"][0] = max(h.commits["graph"][0], next-behindBy)
			h.run(time.Second)
			early, _ := h.deliver(next)
			require.NotNil(t, early)
			next++
			if h.g.watch.KeepingUp("graph", h.now) {
				keptUp++
			}
		}
		return keptUp
	}
	require.Zero(t, flow(60, 1000), "it is down")
	require.Zero(t, flow(120, 30), "it is back, and stays half a minute behind")
	flow(6, 2)
	require.Equal(t, 60, flow(60, 2))

	strict := &handled{direct: direct{h.rig, h.gate("graph")}}
	strict.cursor = strict.g.cursor(0)
	strict.deliver(0)
	strict.fail(t, "graph")
	strict.deliver(0)
	require.Zero(t, flow(5, 2), "a copy finds that it doesn't answer")
	strict.Acked(strict.cursor, 0, strict.tick())
	require.Equal(t, 5, flow(5, 2))

	flow(10, 1000)
	require.Zero(t, flow(5, 1000), "it is down again")
}
