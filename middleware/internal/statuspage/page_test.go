package statuspage

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark"
)

// pageStatus builds a snapshot, since a real gate takes minutes to reach some of these.
type pageStatus struct{ watermark.Status }

// add gives the next partition one direct dependency, which holds it unless heldFor is zero.
func (s *pageStatus) add(group string, state watermark.State, heldFor time.Duration) *watermark.Standing {
	p := watermark.PartitionStatus{Topic: "payments", Partition: int32(len(s.Partitions))}
	p.Dependencies = []watermark.Standing{{
		Dependency: watermark.Dependency{Topic: p.Topic, Group: group}, Stage: watermark.Stage{Topic: p.Topic, Group: group},
		Partition: p.Partition, State: state, Holding: heldFor > 0, Needed: -1,
	}}
	if heldFor > 0 {
		p.Dependencies[0].Held = watermark.HeldMessage{Offset: 23, Since: s.Time.Add(-heldFor)}
	}
	s.Partitions = append(s.Partitions, p)
	return &p.Dependencies[0]
}

// text returns the words that a browser shows.
func (s *pageStatus) text(t *testing.T, all bool) string {
	t.Helper()
	var html strings.Builder
	require.NoError(t, Write(&html, []watermark.Status{s.Status}, all))
	_, body, _ := strings.Cut(html.String(), "</style>")
	return words(body)
}

func TestPagePutsTheWorstFirst(t *testing.T) {
	t.Parallel()
	var first, second pageStatus
	first.add("clear", watermark.StateClear, 0)
	first.add("empty partition", watermark.StateNeverCommitted, 0)
	first.add("waived", watermark.StateClear, 0).Waived = true
	first.add("idle fault", watermark.StateNotAuthorized, 0)
	first.add("brief", watermark.StateBehind, time.Second)
	first.add("near", watermark.StateBehind, 20*time.Second).End = 1
	first.add("far", watermark.StateBehind, 20*time.Second).End = 900
	second.add("misspelt", watermark.StateNeverCommitted, 3*time.Second)
	second.add("stalled", watermark.StateStalled, time.Minute)

	var order []string
	for _, s := range newPage([]watermark.Status{first.Status, second.Status}, false).Sections {
		order = append(order, s.Dependency)
	}
	assert.Equal(t, []string{"stalled", "misspelt", "idle fault", "far", "near", "waived", "brief", "empty partition", "clear"}, order)
}

func TestPageKeepsEveryBlockerInSightAmong500Partitions(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "aml"}}
	for p := range 500 {
		switch p {
		case 250:
			s.add("aggregates", watermark.StateStalled, 5*time.Minute)
		case 377:
			s.add("graph", watermark.StateBeyondEnd, time.Minute).Detail = "the partition ended at 5"
		default:
			s.add("aggregates", watermark.StateStalled, 2*time.Minute)
		}
	}

	text := s.text(t, false)
	assert.Regexp(t, `^aggregates holds payments for 5m stalled: .* 499 partitions of payments at gate aml. 1 more to look at below`, text)
	assert.Regexp(t, ` 250 23 5m .* 0 23 2m .* and 495 more: 3–249, 251–376, 378–499 graph beyond_end .* 377 23 1m .* ended at 5`, text)
	assert.Equal(t, 3, strings.Count(text, " 23 2m"))
	assert.Equal(t, 498, strings.Count(s.text(t, true), " 23 2m"))
}

func TestPageCutsAScatteredListShort(t *testing.T) {
	t.Parallel()
	var s pageStatus
	for p := range 500 {
		s.add(fmt.Sprint("group", p%2), watermark.StateClear, 0)
	}
	assert.Contains(t, s.text(t, false), "and 246 more: 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, … ")
}

func TestPageShowsThePartitionsThatLagMostInOrder(t *testing.T) {
	t.Parallel()
	var s pageStatus
	for _, lag := range []int64{0, 7, 0, 900, 1, 8, 9} {
		s.add("graph", watermark.StateClear, 0).End = lag
	}
	assert.Contains(t, s.text(t, false), " 1 0 0 7 – 3 0 0 900 – 5 0 0 8 – 6 0 0 9 – and 3 more: 0, 2, 4 ")
}

// headline returns the words of the page's heading.
func (s *pageStatus) headline(t *testing.T) string {
	t.Helper()
	return s.element(t, "h1")
}

// header returns the words of the heading and of the lines below it.
func (s *pageStatus) header(t *testing.T) string {
	t.Helper()
	return s.element(t, "header")
}

func (s *pageStatus) element(t *testing.T, name string) string {
	t.Helper()
	var html strings.Builder
	require.NoError(t, Write(&html, []watermark.Status{s.Status}, false))
	return words(regexp.MustCompile(`(?s)<` + name + `.*</` + name + `>`).FindString(html.String()))
}

func words(html string) string {
	return strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(html, "")), " ")
}

func TestAStallThatIsOlderThanTheHoldShowsItsOwnAge(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "aml"}}
	s.add("graph", watermark.StateStalled, 2*time.Second).StalledFor = 230 * time.Second
	assert.Equal(t, "graph holds payments for 3m 50s", s.headline(t))
}

// Each step adds something worse than all before it.
func TestPageHeadlineIsTheWorstTrouble(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "aml"}}
	s.add("graph", watermark.StateNeverCommitted, 0)
	assert.Equal(t, "All is well", s.headline(t))
	s.add("healthy", watermark.StateBehind, 200*time.Millisecond)
	s.add("healthy", watermark.StateAwaitingReading, 200*time.Millisecond)
	assert.Equal(t, "All is well", s.headline(t), "waiting for the next commit is no trouble")

	s.add("scores", watermark.StateClear, 0).Waived = true
	assert.Equal(t, "scores is waived on payments", s.headline(t))
	s.add("flink", watermark.StateBehind, 20*time.Second)
	assert.Equal(t, "flink holds payments for 20.0s", s.headline(t))
	overtaken := s.add("slow", watermark.StateBehind, 0)
	overtaken.Overtaken, overtaken.Needed, overtaken.End = true, 590, 600
	s.Totals = []watermark.Totals{{Dependency: overtaken.Dependency, EarlyStale: 590}}
	assert.Equal(t, "Messages go early, ahead of slow", s.headline(t))
	assert.Contains(t, s.text(t, false), "slow 590 early since")
	dead := s.add("pricing", watermark.StateStalled, 0)
	dead.Waived, dead.Overtaken, dead.Needed = true, true, 300
	assert.Equal(t, "pricing is waived on payments stalled: It has stopped committing here. Messages went ahead of it. 1 partition of payments at gate aml.", s.header(t))
	s.add("graph", watermark.StateTopicMissing, 0)
	assert.Equal(t, "graph would hold payments", s.headline(t))
	s.add("graph", watermark.StateRewound, time.Second)
	assert.Equal(t, "graph holds payments for 1.0s", s.headline(t))
	assert.Contains(t, s.text(t, false), " 5 more to look at below.")
}

// Under ReleaseStaleAfter a dependency that is behind nearly always holds the next message, and never for long.
func TestPageIsNotWellWhileABriefHoldFollowsEarlyMessages(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "fraud"}}
	s.add("graph", watermark.StateBehind, 200*time.Millisecond).Overtaken = true
	assert.Equal(t, "graph holds payments for 0.2s", s.headline(t))
	assert.Contains(t, s.header(t), "behind: It has not committed this far yet. Messages went ahead of it. 1 partition of payments at gate fraud.")
}

func TestPageNamesWhoIsWaiting(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "aml"}}
	graph := s.add("graph", watermark.StateStalled, time.Minute)
	graph.Held.ConsumerGroup = "detector"
	s.Partitions[0].Held = []watermark.HeldMessage{graph.Held, {Offset: 23, Handler: "audit"}, {Offset: 5, ConsumerGroup: "held by another"}}
	assert.Regexp(t, `at gate aml. Waiting: consumer group detector, handler audit.$`, s.header(t))
}

func TestPageShowsTheGatesOwnHolds(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "aml", Time: time.Now(), OwnHolds: []watermark.OwnHold{{
		Topic: "payments", Partition: 7, State: watermark.StateAwaitingOwnCommit,
		Held: watermark.HeldMessage{Offset: -1, Since: time.Now(), ConsumerGroup: "detector"},
	}}}}
	s.add("graph", watermark.StateClear, 0)
	assert.Equal(t, "All is well", s.headline(t), "every new group begins so")

	s.OwnHolds[0].Held.Since, s.OwnHolds[0].Detail = s.Time.Add(-3*time.Second), "not authorized to access group"
	assert.Equal(t, "Gate aml itself holds payments for 3.0s", s.headline(t))
	assert.Regexp(t, `awaiting_own_commit: .* not authorized to access group .* Waiting: consumer group detector`, s.header(t))
	assert.Regexp(t, ` 7 – 3.0s .* not authorized to access group`, s.text(t, false))
}

func TestPageShowsGroupsBeforeTheirFirstTopic(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "aml", Groups: []watermark.GroupTotals{{Group: "graph"}, {Group: "scores"}}}}
	assert.Equal(t, "No topic is being gated", s.headline(t))
	assert.Regexp(t, ` graph No topic .* gate aml scores No topic .* gate aml`, s.text(t, false))
	s.Groups[1].Waived = true
	assert.Equal(t, "scores is waived At gate aml.", s.header(t))
}

func TestPageNamesTheCluster(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "aml", ClusterID: "MkU3OEVBNTcwNTJENDM2Qk"}}
	assert.Contains(t, s.text(t, false), "Gate aml reads cluster MkU3OEVBNTcwNTJENDM2Qk.")
}

func TestPageHeadlineNamesTheStageAndKeepsNamesText(t *testing.T) {
	t.Parallel()
	const name, escaped = "</title><i>", "&lt;/title&gt;&lt;i&gt;"
	s := pageStatus{watermark.Status{Name: name, ClusterID: name}}
	stage := s.add(name, watermark.StateStalled, time.Minute)
	stage.Stage.Topic, stage.Held.ConsumerGroup, stage.Detail = "edges", name, name
	stage.Dependency.Then = []watermark.Stage{stage.Stage}
	const header = "X holds payments for 1m stalled: It has stopped committing here. X 1 partition of payments at gate X. The group reads edges. Waiting: consumer group X."
	assert.Equal(t, strings.ReplaceAll(header, "X", escaped), s.header(t))

	var html strings.Builder
	require.NoError(t, Write(&html, []watermark.Status{s.Status}, false))
	assert.NotContains(t, html.String(), "<i>")
}

func TestDurationsReadAtAGlance(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{
		"0s": "–", "1.25s": "1.2s", "1m": "1m", "1m5.9s": "1m 5s", "59m59.9s": "59m 59s", "10h0m30s": "10h", "23h59m": "23h 59m", "167h59m18s": "6d 23h", "2400h": "100d",
	} {
		d, err := time.ParseDuration(given)
		require.NoError(t, err)
		assert.Equal(t, want, ageText(d))
	}
}

func TestOnlyAPageWithAChainHasTheColumnForItsPartition(t *testing.T) {
	t.Parallel()
	var s pageStatus
	graph := s.add("graph", watermark.StateBehind, time.Second)
	for _, chain := range []bool{false, true} {
		if chain {
			graph.Dependency.Origin = "accounts"
		}
		var html strings.Builder
		require.NoError(t, Write(&html, []watermark.Status{s.Status}, false))
		assert.Equal(t, chain, strings.Contains(html.String(), "Stage's partition"))
		assert.Equal(t, len(regexp.MustCompile(`<th[ >]`).FindAllString(html.String(), -1)), strings.Count(html.String(), "<td"))
	}
}

func TestAMessageThatKeepsComingBackIsTheHeadlineUnderAWaiverToo(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "aml", Time: time.Now()}}
	s.add("graph", watermark.StateClear, 0).Waived = true
	s.OwnHolds = []watermark.OwnHold{{
		Topic: "payments", State: watermark.StateRedelivering, Held: watermark.HeldMessage{Offset: 4, Since: s.Time.Add(-6 * time.Second), Handler: "detect"},
	}}
	assert.Equal(t, "A handler has failed on payments for 6.0s", s.headline(t))
	assert.Regexp(t, `redelivering: .* Waiting: handler detect`, s.header(t))
}

func TestAFaultOfTheServiceIsTheHeadlineAtOnce(t *testing.T) {
	t.Parallel()
	for state, headline := range map[watermark.State]string{
		watermark.StateNotAttached:    "A handler of payments is not attached to gate aml",
		watermark.StateNoDependency:   "Gate aml has no dependency for payments",
		watermark.StateAckedWhileHeld: "Middleware acks payments before gate aml has let it go",
		watermark.StateUnreadable:     "A record of payments can't be read",
	} {
		s := pageStatus{watermark.Status{Name: "aml", OwnHolds: []watermark.OwnHold{{Topic: "payments", State: state, Detail: "the cause"}}}}
		s.add("graph", watermark.StateBehind, time.Minute)
		assert.Equal(t, headline, s.headline(t))
		assert.Regexp(t, string(state)+`: .* the cause 1 partition of payments`, s.header(t))
	}
}
