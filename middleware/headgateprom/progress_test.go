package headgateprom_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

const heldOffset, releases = "headgate_held_offset", "headgate_releases_total"

func TestAMessageShowsItsOffsetWhileItIsHeldAndIsCountedWhenItGoes(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster := headgatetest.New(t)
		topic, slow, quick := cluster.Topic(t, 2), cluster.Group(t, "slow"), cluster.Group(t, "quick")
		s := newScraped(t, cluster, headgate.Config{Groups: []string{slow, quick}})
		cluster.Produce(t, topic, 1, 7)
		msg := cluster.Message(t, topic, 1, nil)
		cluster.CommitPast(t, quick, msg)

		ended := s.send(msg)
		s.await(heldOffset, labels{"topic": topic, "partition": "1", "group": slow}, 7)
		s.await(heldOffset, labels{"group": quick}, -1)
		assert.Empty(t, s.series(heldOffset, labels{"partition": "0"}), "another instance may hold that one")
		assert.Zero(t, s.value(releases, labels{"topic": topic}))

		cluster.CommitPast(t, slow, msg)
		require.NoError(t, <-ended)
		require.Len(t, s.series(heldOffset, labels{"group": slow}), 1)
		assert.Equal(t, -1.0, s.value(heldOffset, labels{"group": slow}))
		assert.Equal(t, 1.0, s.value(releases, labels{"topic": topic}))
	})
}

func TestTheHeldOffsetNamesWhoeverHolds(t *testing.T) {
	t.Parallel()
	chain := watermark.Dependency{Topic: "payments", Group: "extractor", Then: []watermark.Stage{{Topic: "edges", Group: "graph"}}}
	heldBy := func(partition int32, state watermark.State) watermark.PartitionStatus {
		return watermark.PartitionStatus{Topic: "payments", Partition: partition, Dependencies: []watermark.Standing{{
			Dependency: chain, Stage: chain.Then[0], State: state, Holding: true, Held: watermark.HeldMessage{Offset: 23},
		}}}
	}
	s := snapshot(t, watermark.Status{
		Backlogs:   []watermark.Backlog{{Topic: "payments", ConsumerGroup: "aml"}, {Topic: "payments", Partition: 1, ConsumerGroup: "aml"}},
		Partitions: []watermark.PartitionStatus{heldBy(0, watermark.StateBehind), heldBy(1, watermark.StateAwaitingReading)},
		OwnHolds:   []watermark.OwnHold{{Topic: "payments", Partition: 2, Held: watermark.HeldMessage{Offset: 5, ConsumerGroup: "aml"}}},
	})
	offsets := map[string]float64{}
	for _, m := range s.series(heldOffset, nil) {
		group, partition := m.GetLabel()[1].GetValue(), m.GetLabel()[2].GetValue()
		offsets[group+"/"+partition] = m.GetGauge().GetValue()
	}
	assert.Equal(t, map[string]float64{"graph/0": 23, "extractor/0": -1, "aml/0": -1, "aml/1": -1, "aml/2": 5}, offsets)
}

func TestACopysWaitOutlastsARebalance(t *testing.T) {
	t.Parallel()
	now := time.Now()
	s := snapshot(t, watermark.Status{Recheck: &watermark.Status{Time: now, Partitions: []watermark.PartitionStatus{{
		Dependencies: []watermark.Standing{{
			State: watermark.StateStalled, Holding: true, Held: watermark.HeldMessage{Since: now.Add(-time.Second)}, StalledFor: time.Hour,
		}},
	}}}})
	assert.Equal(t, 3600.0, s.value("headgate_recheck_longest_hold_seconds", labels{"state": "stalled"}))
}

func TestTheSettingThatGaveTheRetentionIsNamed(t *testing.T) {
	t.Parallel()
	s := snapshot(t, watermark.Status{Partitions: []watermark.PartitionStatus{
		{Topic: "accounts", Retention: &watermark.Retention{Period: time.Hour, Setting: "delete.retention.ms"}},
	}})
	assert.Equal(t, 1.0, s.value("headgate_retention_setting_info", labels{"topic": "accounts", "setting": "delete.retention.ms"}))
}
