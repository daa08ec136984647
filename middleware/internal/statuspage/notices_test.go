package statuspage

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark"
)

func TestRetentionIsANoticeOnlyWhenItIsNear(t *testing.T) {
	t.Parallel()
	const week = 7 * 24 * time.Hour
	for _, test := range []struct {
		retention        watermark.Retention
		notice, footnote string
	}{
		{retention: watermark.Retention{Period: week, Left: week - time.Hour}},
		{retention: watermark.Retention{Period: 8 * time.Hour, Left: 2 * time.Hour}},
		{retention: watermark.Retention{}},
		{
			retention: watermark.Retention{Period: 8 * time.Hour, Setting: "retention.ms", Left: 119 * time.Minute, SizeLimited: true},
			notice:    "in 1h 59m, on partition 1. A size limit may delete it sooner. Raise retention.ms, or end the hold.",
		},
		{
			retention: watermark.Retention{Period: 8 * time.Hour, Setting: "delete.retention.ms", Left: -time.Minute},
			notice:    "at any moment, on partition 1. Raise delete.retention.ms, or end the hold.",
		},
		{retention: watermark.Retention{SizeLimited: true}, footnote: "can't foresee when the size limit of payments deletes"},
		{retention: watermark.Retention{Unknown: "no right"}, footnote: "can't warn of the retention of payments: no right."},
	} {
		s := pageStatus{watermark.Status{Name: "aml"}}
		for p, later := range []time.Duration{time.Hour, 0, time.Minute} {
			s.add("graph", watermark.StateBehind, 6*time.Second)
			s.Partitions[p].Retention = new(test.retention)
			s.Partitions[p].Retention.Left += later
		}
		if test.notice == "" {
			assert.Equal(t, "All is well", s.headline(t))
			assert.Empty(t, s.element(t, "ul"))
		} else {
			assert.Equal(t, "See the notices below", s.headline(t))
			assert.Equal(t, "Gate aml: retention may delete the oldest held message of payments "+test.notice, s.element(t, "ul"))
		}
		assert.Contains(t, s.text(t, false), test.footnote)
	}
}

func TestPageShowsTheFleetsWaiversAndWhatEndsThem(t *testing.T) {
	t.Parallel()
	now := time.Date(2030, 5, 1, 3, 10, 0, 0, time.UTC)
	s := pageStatus{watermark.Status{Name: "aml", Time: now, WaiverTopic: &watermark.WaiverTopicStatus{Topic: "waivers"}}}
	s.add("graph", watermark.StateClear, 0)
	assert.NotContains(t, s.text(t, false), "waiver")

	s.WaiverTopic.Voided, s.WaiverTopic.VoidedAt = "the record at offset 7 is refused", now.Add(-time.Hour)
	assert.Equal(t, "All is well", s.headline(t))
	assert.Contains(t, s.text(t, false), "every waiver from waivers before 2030-05-01 02:10:00 UTC has ended, and later ones work: the record at offset 7 is refused")

	s.Waivers = []watermark.Waiver{{Group: "graph", Author: "on-call", Reason: "INC-204", Since: now.Add(-10 * time.Minute), Until: now.Add(20 * time.Minute)}}
	assert.Contains(t, s.text(t, false), "Gate aml: graph is waived for the fleet until 2030-05-01 03:30:00 UTC, for another 20m. "+
		"Since 2030-05-01 03:00:00 UTC, by on-call. Reason: INC-204")

	s.Waivers, s.WaiverTopic.Problem = nil, "it has 2 partitions"
	assert.Equal(t, "See the notices below", s.headline(t))
	assert.Contains(t, s.text(t, false), "Gate aml: no waiver from waivers is in force: it has 2 partitions")
}

func TestPageKeepsAReasonText(t *testing.T) {
	t.Parallel()
	const markup = "</bdi><i>"
	var html strings.Builder
	require.NoError(t, pageTemplate.Execute(&html, newPage([]watermark.Status{{
		Waivers:     []watermark.Waiver{{Group: markup, Author: markup, Reason: markup}},
		WaiverTopic: &watermark.WaiverTopicStatus{Problem: markup, Voided: markup},
	}}, false)))
	assert.NotContains(t, html.String(), "<i>")
	assert.Equal(t, 5, strings.Count(html.String(), "&lt;/bdi&gt;&lt;i&gt;"))
}

func TestPageShowsHeldCopiesBelowTheLiveTrouble(t *testing.T) {
	t.Parallel()
	s, copies := pageStatus{watermark.Status{Name: "aml"}}, pageStatus{watermark.Status{Name: "aml"}}
	s.Recheck = &copies.Status
	live := s.add("graph", watermark.StateClear, 0)
	copies.add("aggregates", watermark.StateClear, 0)
	assert.NotContains(t, s.text(t, false), "copies")
	copies.add("graph", watermark.StateAwaitingReading, time.Second)
	assert.Equal(t, "All is well", s.headline(t))

	copies.add("graph", watermark.StateStalled, time.Hour)
	assert.Equal(t, "graph holds copies of payments for 1h", s.headline(t))
	live.State, live.Waived, live.Overtaken = watermark.StateStalled, true, true
	assert.Equal(t, "graph is waived on payments", s.headline(t))
	assert.Regexp(t, `1 more to look at .* payments copies to check again.* 2 23 1h`, s.text(t, false))
}

func TestPageNeverSaysThatAllIsWellAfterALoss(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "aml", Lost: []watermark.Lost{{Topic: "payments", ConsumerGroup: "detector"}}, Recheck: &watermark.Status{}}}
	s.add("graph", watermark.StateClear, 0)
	assert.Equal(t, "All is well", s.headline(t))
	s.Recheck.Lost = []watermark.Lost{{Topic: "copies", ConsumerGroup: "detector", Offsets: 100}}
	assert.Equal(t, "Nothing is held up now, but see the notices below", s.headline(t))
	assert.Contains(t, s.text(t, false), "Gate aml: retention has deleted 100 offsets of copies before consumer group detector handled them")
}

func TestPageNeverSaysThatAllIsWellAfterUnprovenMessages(t *testing.T) {
	t.Parallel()
	s := pageStatus{watermark.Status{Name: "aml"}}
	s.Totals = []watermark.Totals{{Dependency: s.add("graph", watermark.StateClear, 0).Dependency, EarlyUnproven: 200}}
	assert.Equal(t, "Nothing is held up now, but see the notices below", s.headline(t))
	assert.Contains(t, s.element(t, "ul"), "graph may never have read 200 deliveries of payments")
	assert.Contains(t, s.text(t, false), "graph 200 early since the start")
}
