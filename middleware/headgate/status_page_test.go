package headgate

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
type pageStatus struct{ Status }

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
	require.NoError(t, pageTemplate.Execute(&html, newPage([]Status{s.Status}, all)))
	_, body, _ := strings.Cut(html.String(), "</style>")
	return strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(body, "")), " ")
}

func TestPagePutsTheBlockerFirst(t *testing.T) {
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
	for _, s := range newPage([]Status{first.Status, second.Status}, false).Sections {
		order = append(order, s.Dependency)
	}
	assert.Equal(t, []string{"stalled", "misspelt", "far", "near", "brief", "idle fault", "waived", "empty partition", "clear"}, order)
}

func TestPageKeepsEveryBlockerInSightAmong500Partitions(t *testing.T) {
	t.Parallel()
	s := pageStatus{Status{Name: "aml"}}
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
	assert.Regexp(t, `^aggregates holds 499 partitions of payments at gate aml, the longest for 5m0s: stalled 1 more blocker below`, text)
	assert.Regexp(t, ` 250 23 5m0s .* 0 23 2m0s .* and 495 more: 3–249, 251–376, 378–499 graph beyond_end .* 377 23 1m0s .* ended at 5`, text)
	assert.Equal(t, 3, strings.Count(text, " 23 2m0s"))
	assert.Equal(t, 498, strings.Count(s.text(t, true), " 23 2m0s"))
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

func TestPageHeadlineWhenNothingIsHeld(t *testing.T) {
	t.Parallel()
	s := pageStatus{Status{Name: "aml"}}
	assert.Regexp(t, `^Nothing is held Headgate .* No topic has reached this gate yet.gate aml`, s.text(t, false))
	s.add("graph", watermark.StateNeverCommitted, 0)
	assert.Regexp(t, `^Nothing is held Headgate `, s.text(t, false))
	s.add("scores", watermark.StateClear, 0).Waived = true
	assert.Regexp(t, `^Nothing is held, but see scores on payments: clear, waived `, s.text(t, false))
	overtaken := s.add("slow", watermark.StateBehind, 0)
	overtaken.Needed, overtaken.End = 590, 600
	s.Totals = []watermark.Totals{{Dependency: overtaken.Dependency, EarlyStale: 590}}
	assert.Regexp(t, `^Nothing is held, but see slow on payments: behind, and messages go early .* slow 590 early since`, s.text(t, false))
	s.add("graph", watermark.StateTopicMissing, 0)
	assert.Regexp(t, `^Nothing is held, but see graph on payments: topic_missing `, s.text(t, false))
}
