package core_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// states has a group commit on partition 0, with the statement that it has read without a break from an offset on.
func (h *handled) states(group string, from, commit int64) {
	h.stated[group] = reading.Unbroken{Stated: true, From: from}
	h.commit(group, commit)
}

func (h *handled) commit(group string, commit int64) {
	h.commits[group][0] = commit
	h.run(1100 * time.Millisecond)
}

// runs delivers some offsets, and describes the runs of them that are marked.
func (h *handled) runs(first, below int64) string {
	names := map[core.Reason]string{core.Skipped: "skipped", core.Unproven: "unproven"}
	var runs []string
	var began int64
	previous := ""
	for offset := first; offset < below; offset++ {
		name := ""
		if early, _ := h.deliver(offset); early != nil {
			name = names[early.Reason]
		}
		if name != previous {
			began = offset
		} else if name != "" {
			runs = runs[:len(runs)-1]
		}
		if name != "" {
			runs = append(runs, fmt.Sprintf("%d-%d %s", began, offset, name))
		}
		previous = name
	}
	return strings.Join(runs, ", ")
}

// waitFor holds a message of partition 0 for some time.
func (h *handled) waitFor(offset int64, d time.Duration) {
	held, _ := h.hold(h.g, 0, offset)
	h.run(d)
	h.GiveUp(held, h.tick())
}

func TestAStatementMarksExactlyWhatTheGroupNeverRead(t *testing.T) {
	for name, c := range map[string]struct {
		from int64
		then func(*handled)
		want string
	}{
		"it begins at the newest": {reading.None, func(h *handled) { h.states("graph", 30, rigEnd) }, "0-29 skipped"},
		"it begins at the oldest, late": {reading.None, func(h *handled) {
			h.waitFor(0, time.Minute)
			h.states("graph", 0, rigEnd)
		}, ""},
		"it resumes after a loss": {5, func(h *handled) {
			h.move(7, "graph", 5)
			h.states("graph", 7, rigEnd)
		}, "5-6 skipped"},
		"it had fetched what was deleted": {5, func(h *handled) {
			h.states("graph", 0, 5)
			h.move(20, "graph", rigEnd)
		}, ""},
		"it has two breaks": {reading.None, func(h *handled) {
			h.states("graph", 3, 10)
			h.states("graph", 20, rigEnd)
		}, "0-2 skipped, 10-19 skipped"},
		"it is set back, which drops the statement": {reading.None, func(h *handled) {
			h.states("graph", 30, 35)
			clear(h.stated)
			h.commit("graph", 10)
			h.commit("graph", rigEnd)
		}, "0-9 skipped"},
		"it is set back by a tool that keeps the statement": {reading.None, func(h *handled) {
			h.states("graph", 30, 35)
			h.commit("graph", 0)
			clear(h.stated)
			h.commit("graph", rigEnd)
		}, ""},
		"it begins anew between two readings": {reading.None, func(h *handled) {
			h.states("graph", 30, 35)
			h.states("graph", 0, rigEnd)
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHandledAt(c.from, 0, "graph")
			c.then(h)
			require.Equal(t, c.want, h.runs(0, rigEnd))
		})
	}
}

func TestANewTrackerMarksWhatLiesBelowAStatement(t *testing.T) {
	r := newRig()
	r.stated["graph"] = reading.Unbroken{Stated: true, From: 30}
	r.commits["graph"] = []int64{rigEnd, 0, 0}
	g := r.gate("graph")
	h := &handled{direct: direct{r, g}, cursor: g.cursor(0)}
	require.Equal(t, "20-29 skipped", h.runs(20, rigEnd))
}

func TestAnOldStatementOfALaterStageMarksNothing(t *testing.T) {
	r := newRig()
	r.stated["last"] = reading.Unbroken{Stated: true, From: 30}
	r.commits["first"] = []int64{rigEnd, 0, 0}
	r.commits["last"] = []int64{rigEnd, 0, 0}
	g := r.gate("first", "last")
	h := &handled{direct: direct{r, g}, cursor: g.cursor(0)}
	require.Empty(t, h.runs(0, rigEnd))
}

func TestALateFirstCommitAtTheEndIsUnproven(t *testing.T) {
	for name, c := range map[string]struct {
		waited time.Duration
		end    int64 // The partition grows to this just before the commit.
		commit int64
		want   string
	}{
		"at the end":           {11 * time.Second, rigEnd, rigEnd, "0-39 unproven"},
		"near the end":         {11 * time.Second, rigEnd, 38, "0-37 unproven"},
		"behind a moving end":  {11 * time.Second, 1000, 45, "0-44 unproven"},
		"inside the backlog":   {time.Hour, rigEnd, 30, ""},
		"soon after a message": {8 * time.Second, rigEnd, rigEnd, ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHandledAt(reading.None, 0, "graph")
			h.run(time.Minute)
			h.waitFor(0, c.waited)
			h.end.Offset = c.end
			h.run(time.Second)
			h.commit("graph", c.commit)
			h.end.Offset = 1000
			h.commit("graph", 60)
			require.Equal(t, c.want, h.runs(0, 60))
			require.Zero(t, h.g.Report.Dependencies[0].Counts.Early[core.Skipped])
			require.Len(t, h.g.Report.Dependencies[0].TakeSkips(), min(len(c.want), 1))
		})
	}
}

func TestOnlyWhatWasNotDeletedIsUnproven(t *testing.T) {
	h := newHandledAt(reading.None, 0, "graph")
	h.starts[0] = 10
	h.waitFor(5, 11*time.Second)
	h.commit("graph", rigEnd)
	require.Equal(t, "5-9 skipped, 10-39 unproven", h.runs(5, rigEnd))
}

func TestALateFirstCommitOfALaterStageIsUnproven(t *testing.T) {
	for waited, want := range map[time.Duration]string{12 * time.Second: "0-39 unproven", 5 * time.Second: ""} {
		r := newRig()
		g := r.gate("first", "last")
		h := &handled{direct: direct{r, g}, cursor: g.cursor(0)}
		h.commit("first", rigEnd)
		h.waitFor(0, waited)
		h.commit("last", rigEnd)
		require.Equal(t, want, h.runs(0, rigEnd))
	}
}

// newPastMarker returns a group at 5 on a partition that ended at 6, and of which all has been deleted.
func newPastMarker() *handled {
	h := newHandledAt(5, 0, "graph")
	h.end.Offset = 6
	h.move(6, "graph", 5)
	h.run(time.Minute)
	return h
}

func TestADeletedFinalMarkerBlamesNobody(t *testing.T) {
	h := newPastMarker()
	require.Equal(t, reading.Clear, h.idle(h.g, 0).State)
	h.end.Offset = rigEnd
	h.waitFor(6, 6*time.Second)
	require.Equal(t, reading.Behind, h.state(h.g, 6))
	h.commit("graph", rigEnd)
	require.Empty(t, h.runs(6, rigEnd))
}

func TestAGroupThatWasStoppedBeforeADeletedMarkerIsUnproven(t *testing.T) {
	h := newPastMarker()
	h.end.Offset = rigEnd
	h.waitFor(6, time.Minute)
	h.commit("graph", rigEnd)
	require.Equal(t, "6-39 unproven", h.runs(6, rigEnd))
}

func TestAHeldMessageShowsThatADeletedOffsetWasARecord(t *testing.T) {
	h := newPastMarker()
	h.waitFor(5, time.Second)
	h.end.Offset = rigEnd
	h.commit("graph", rigEnd)
	require.Equal(t, "5-39 skipped", h.runs(5, rigEnd))
}

func TestAFinalMarkerIsNoBacklog(t *testing.T) {
	for _, commit := range []int64{rigEnd - 1, rigEnd} {
		h := newHandledAt(commit, 0, "graph")
		h.deliver(rigEnd - 2)
		releasable, held := h.cursor.Backlog(rigEnd-1, h.now)
		require.Zero(t, releasable+held)
	}
}

func TestStoredRangesMarkInANewTracker(t *testing.T) {
	before := newHandledAt(reading.None, 0, "graph")
	before.starts[0] = 10
	before.waitFor(5, 11*time.Second)
	before.commit("graph", 39)
	stored := before.g.MarkedRanges(0)

	for name, c := range map[string]struct {
		groups []string
		commit int64
		want   string
	}{
		"as it was":                    {[]string{"graph"}, rigEnd, "5-9 skipped, 10-38 unproven"},
		"the group was set back":       {[]string{"graph"}, 20, "5-9 skipped, 10-19 unproven"},
		"the group is a later stage":   {[]string{"first", "graph"}, rigEnd, "5-9 skipped, 10-38 unproven"},
		"the group is no longer named": {[]string{"rules"}, rigEnd, ""},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHandledAt(c.commit, 0, c.groups...)
			for _, marked := range stored {
				h.g.Restore(marked, h.tick())
			}
			h.run(2 * time.Second)
			h.commit(c.groups[0], rigEnd)
			require.Equal(t, c.want, h.runs(5, rigEnd))
		})
	}
}
