package headgateprom_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

const (
	releasableBacklog, heldBacklog = "headgate_backlog_releasable_offsets", "headgate_backlog_held_offsets"
	waiverEnd, waiverTopicUsable   = "headgate_fleet_waiver_end_timestamp_seconds", "headgate_waiver_topic_usable"
)

func TestAFleetWaiverShowsAndMakesTheBacklogReleasable(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster := headgatetest.New(t)
		topic, group, waivers := cluster.Topic(t, 2), cluster.Group(t, "graph"), cluster.Group(t, "waivers")
		s := newScrapedWith(t, watermark.Config{Brokers: cluster.Brokers(), WaiverTopic: waivers}, headgate.Config{Name: "aml", Groups: []string{group}})
		msg := cluster.Message(t, topic, 1, nil)
		cluster.Produce(t, topic, 1, 9)
		cluster.Commit(t, group, topic, 1, 0)
		ended, partition := s.send(msg), labels{"topic": topic, "partition": "1"}
		s.await(heldBacklog, partition, 10)
		assert.Zero(t, s.value(releasableBacklog, partition))

		assert.Zero(t, s.value(waiverTopicUsable, labels{"waiver_topic": waivers}), "it doesn't exist")
		cluster.NamedTopic(t, waivers, 1)
		s.await(waiverTopicUsable, nil, 1)

		const reason = "INC-204\"} 1\nheadgate_injected{a=\"\\"
		until := time.Now().Add(time.Hour)
		record, err := json.Marshal(map[string]any{"version": 1, "action": "waive", "gate": "aml", "group": group, "until": until, "author": "on-call", "reason": reason})
		require.NoError(t, err)
		cluster.Message(t, waivers, 0, record)
		require.NoError(t, <-ended)
		s.await(waiverEnd, labels{"gate": "aml", "group": group, "author": "on-call", "reason": reason}, float64(until.Unix()))
		s.await("headgate_dependency_waived", nil, 1)
		s.await(releasableBacklog, partition, 9)
		assert.Zero(t, s.value(heldBacklog, partition))
		assert.Empty(t, s.series("headgate_waivers_voided_timestamp_seconds", nil))

		cluster.Message(t, waivers, 0, []byte("not JSON"))
		s.await(heldBacklog, partition, 9)
		assert.Empty(t, s.series(waiverEnd, nil))
		assert.InDelta(t, time.Now().Unix(), s.value("headgate_waivers_voided_timestamp_seconds", nil), 60)
		assert.Equal(t, 1.0, s.value(waiverTopicUsable, nil), "later waivers work")
	})
}

func TestSubscriptionsWithTheSameLabelsShareTheLeastBacklog(t *testing.T) {
	t.Parallel()
	s := snapshot(t, watermark.Status{Backlogs: []watermark.Backlog{
		{Topic: "payments", Handler: "a\xff", Releasable: 900, Held: 70},
		{Topic: "payments", Handler: "a\xfe", Releasable: 0, Held: 60},
		{Topic: "payments", Handler: "a\xfe", Releasable: 800, Held: 70},
		{Topic: "payments", ConsumerGroup: "b\xff", Releasable: 5},
	}})
	assert.Zero(t, s.value(releasableBacklog, labels{"handler": "a\uFFFD"}))
	assert.Equal(t, 60.0, s.value(heldBacklog, labels{"handler": "a\uFFFD"}))
	assert.Equal(t, 5.0, s.value(releasableBacklog, labels{"consumer_group": "b\uFFFD"}))
}

func TestAHeldCopyIsNotAmongTheLiveHolds(t *testing.T) {
	t.Parallel()
	status, copies := newIdle(t, "aml", 1).Status(), newIdle(t, "aml", 1).Status()
	held := &copies.Partitions[0].Dependencies[0]
	held.State, held.Holding, held.Held.Since = watermark.StateStalled, true, copies.Time.Add(-time.Hour)
	status.Recheck = &copies
	s, stalled := snapshot(t, status), labels{"state": "stalled"}
	assert.Equal(t, 3600.0, s.value("headgate_recheck_longest_hold_seconds", stalled))
	assert.Equal(t, 1.0, s.value("headgate_recheck_held_partitions", nil))
	assert.Zero(t, s.value("headgate_longest_hold_seconds", stalled))
	assert.Zero(t, s.value("headgate_held_partitions", nil))
}

func TestWhatRetentionTakesOrIsNearToShowsForMessagesAndCopies(t *testing.T) {
	t.Parallel()
	totals := func(skipped uint64) []watermark.Totals {
		return []watermark.Totals{{Dependency: watermark.Dependency{Topic: "payments", Group: "graph"}, EarlySkipped: skipped, EarlyUnproven: 9}}
	}
	s := snapshot(t, watermark.Status{
		Totals: totals(50),
		Lost:   []watermark.Lost{{Topic: "payments", ConsumerGroup: "a\xff", Offsets: 3}, {Topic: "payments", ConsumerGroup: "a\xfe", Offsets: 4}},
		Partitions: []watermark.PartitionStatus{
			{Topic: "payments"},
			{Topic: "payments", Partition: 1, Age: time.Minute, Retention: &watermark.Retention{Period: time.Hour, Left: 59 * time.Minute}},
		},
		Recheck: &watermark.Status{
			Totals: totals(2),
			Lost:   []watermark.Lost{{Topic: "payments.recheck", ConsumerGroup: "aml", Offsets: 100}},
			Partitions: []watermark.PartitionStatus{
				{Topic: "payments", Partition: 1, Age: 7 * time.Second, Retention: &watermark.Retention{Topic: "payments.recheck", Period: 8 * time.Second, Left: time.Second}},
			},
		},
	})
	assert.Equal(t, 50.0, s.value("headgate_early_releases_total", labels{"reason": "skipped"}))
	assert.Equal(t, 9.0, s.value("headgate_early_releases_total", labels{"reason": "unproven"}))
	assert.Equal(t, 2.0, s.value("headgate_recheck_skipped_total", labels{"dependency": "graph"}))
	assert.Equal(t, 7.0, s.value("headgate_lost_offsets_total", labels{"topic": "payments", "kind": "messages"}))
	assert.Equal(t, 100.0, s.value("headgate_lost_offsets_total", labels{"topic": "payments.recheck", "kind": "copies"}))
	assert.Equal(t, 60.0, s.value("headgate_message_age_seconds", labels{"partition": "1"}))
	assert.Empty(t, s.series("headgate_message_age_seconds", labels{"partition": "0"}))
	assert.Equal(t, 3540.0, s.value("headgate_retention_left_seconds", labels{"topic": "payments"}))
	assert.Equal(t, 1.0, s.value("headgate_retention_left_seconds", labels{"topic": "payments.recheck"}))
}
