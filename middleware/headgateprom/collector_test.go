package headgateprom_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/headgateprom"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAHoldShowsWhileItLastsAndIsCountedWhenItEnds(t *testing.T) {
	t.Parallel()
	cluster := headgatetest.New(t)
	topic, slow, quick := cluster.Topic(t, 3), cluster.Group(t, "slow"), cluster.Group(t, "quick")
	s := newScraped(t, cluster, headgate.Config{Groups: []string{slow, quick}})
	bySlow, byQuick := labels{"gate": "default", "topic": topic, "dependency": slow}, labels{"dependency": quick}

	began := time.Now()
	var held []*message.Message
	for p, before := range []int{9, 4} {
		cluster.Produce(t, topic, int32(p), before)
		msg := cluster.Message(t, topic, int32(p), nil)
		cluster.Produce(t, topic, int32(p), 30)
		cluster.Commit(t, slow, topic, int32(p), 3)
		cluster.CommitPast(t, quick, msg)
		held = append(held, msg)
	}
	ended := []<-chan error{s.send(held[0]), s.send(held[1])}
	s.await("headgate_partitions", labels{"dependency": slow, "state": "behind"}, 2)
	s.await("headgate_partitions", labels{"dependency": quick, "state": "clear"}, 2)
	assert.Equal(t, 2.0, s.value("headgate_held_partitions", bySlow))
	assert.Equal(t, 7.0, s.value("headgate_distance_offsets", bySlow), "offset 9 needs a commit of 10")
	s.await("headgate_lag_offsets", bySlow, 37)
	s.await("headgate_lag_offsets", byQuick, 30)
	assert.Zero(t, s.value("headgate_held_partitions", byQuick))
	assert.Zero(t, s.value("headgate_distance_offsets", byQuick))
	assert.Positive(t, s.value("headgate_reading_age_seconds", bySlow))
	assert.Positive(t, s.value("headgate_readings_total", labels{"group": slow}))

	behind := labels{"dependency": slow, "state": "behind"}
	atLeast := time.Since(s.Status().Partitions[0].Held[0].Since).Seconds()
	longest := s.value("headgate_longest_hold_seconds", behind)
	assert.GreaterOrEqual(t, longest, atLeast)
	assert.Less(t, longest, time.Since(began).Seconds())

	cluster.Commit(t, slow, topic, 0, 10)
	cluster.Commit(t, slow, topic, 1, 5)
	require.NoError(t, <-ended[0])
	require.NoError(t, <-ended[1])
	assert.Zero(t, s.value("headgate_held_partitions", bySlow))
	assert.Zero(t, s.value("headgate_longest_hold_seconds", behind))

	histogram := s.series("headgate_hold_duration_seconds", bySlow)[0].GetHistogram()
	assert.EqualValues(t, 2, histogram.GetSampleCount())
	assert.Greater(t, histogram.GetSampleSum(), longest)
	assert.Less(t, histogram.GetSampleSum(), 2*time.Since(began).Seconds())
	last := histogram.GetBucket()[len(histogram.GetBucket())-1]
	assert.Equal(t, 1800.0, last.GetUpperBound())
	assert.EqualValues(t, 2, last.GetCumulativeCount())
}

func TestTheStageThatHoldsIsNamed(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster := headgatetest.New(t)
		last := watermark.Stage{Topic: cluster.Topic(t, 1), Group: cluster.Group(t, "graph")}
		chain := watermark.Dependency{Topic: cluster.Topic(t, 1), Group: cluster.Group(t, "extractor"), Then: []watermark.Stage{last}}
		cluster.Produce(t, last.Topic, 0, 20)
		cluster.Commit(t, last.Group, last.Topic, 0, 5)
		s := newScraped(t, cluster, headgate.Config{Dependencies: []watermark.Dependency{chain}})
		byFirst := labels{"dependency": chain.String(), "group": chain.Group, "stage_topic": chain.Topic}
		byLast := labels{"dependency": chain.String(), "group": last.Group, "stage_topic": last.Topic}

		msg := cluster.Message(t, chain.Topic, 0, nil)
		s.send(msg)
		s.await("headgate_held_partitions", byFirst, 1)
		s.await("headgate_held_partitions", byLast, 0)

		cluster.CommitPast(t, chain.Group, msg)
		s.await("headgate_distance_offsets", byLast, 15)
		assert.Equal(t, 1.0, s.value("headgate_held_partitions", byLast))
		assert.Zero(t, s.value("headgate_held_partitions", byFirst))
	})
}

func TestEarlyReleasesAreCountedByReason(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster := headgatetest.New(t)
		topic, group := cluster.Topic(t, 1), cluster.Group(t, "graph")
		s := newScraped(t, cluster, headgate.Config{Groups: []string{group}, Waived: []string{group}, ReleaseStaleAfter: 10 * time.Millisecond})

		for range 2 {
			require.NoError(t, <-s.send(cluster.Message(t, topic, 0, nil)))
		}
		assert.Equal(t, 1.0, s.value("headgate_dependency_waived", nil))
		require.NoError(t, s.Enforce(group))
		require.NoError(t, <-s.send(cluster.Message(t, topic, 0, nil)))

		assert.Zero(t, s.value("headgate_dependency_waived", nil))
		assert.Equal(t, 2.0, s.value("headgate_early_releases_total", labels{"reason": "waived"}))
		assert.Equal(t, 1.0, s.value("headgate_early_releases_total", labels{"reason": "stale"}))
	})
}

func TestFailedReadingsAreCounted(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster, err := headgatetest.Start()
		require.NoError(t, err)
		stop := sync.OnceFunc(cluster.Close)
		defer stop()
		s := newScraped(t, cluster, headgate.Config{Dependencies: []watermark.Dependency{{Topic: cluster.Topic(t, 1), Group: "graph"}}})
		s.await("headgate_partitions", labels{"state": "never_committed"}, 1)
		assert.Zero(t, s.value("headgate_reading_errors_total", nil))

		stop()
		s.await("headgate_partitions", labels{"state": "unreachable"}, 1)
		require.Eventually(t, func() bool { return s.value("headgate_reading_errors_total", nil) > 0 }, 30*time.Second, 10*time.Millisecond)
	})
}

func TestAReadingNeverTakenGivesNoAgeAndNoLag(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		s := newScraped(t, headgatetest.New(t), headgate.Config{Dependencies: []watermark.Dependency{{Topic: "no-such-topic", Group: "graph"}}})
		s.await("headgate_partitions", labels{"state": "topic_missing"}, 1)
		assert.Empty(t, s.series("headgate_reading_age_seconds", nil))
		assert.Empty(t, s.series("headgate_lag_offsets", nil))
	})
}

func TestSeriesDoNotGrowWithPartitions(t *testing.T) {
	t.Parallel()
	few, many := newIdle(t, "few", 1), newIdle(t, "many", 40)
	assert.Equal(t, testutil.CollectAndCount(few.registry), testutil.CollectAndCount(many.registry))
}

func TestLintPassesWhateverTheNames(t *testing.T) {
	t.Parallel()
	problems, err := testutil.CollectAndLint(headgateprom.NewCollector(newIdle(t, `a"b\c} é`, 1).Gate, newIdle(t, "fraud", 1).Gate))
	require.NoError(t, err)
	assert.Empty(t, problems)
	problems, err = testutil.GatherAndLint(withEveryMetric(t).registry)
	require.NoError(t, err)
	assert.Empty(t, problems)
}

func TestDependenciesThatPrintAlikeShareSeries(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		cluster := headgatetest.New(t)
		topic := cluster.Topic(t, 1)
		s := newScraped(t, cluster, headgate.Config{Dependencies: []watermark.Dependency{
			{Topic: topic, Group: "graph@" + topic}, {Topic: topic, Group: "graph", Origin: topic},
		}})
		assert.Len(t, s.series("headgate_dependency_waived", nil), 1)
		assert.Len(t, s.series("headgate_held_partitions", nil), 2)
	})
}

func TestMistakesAreRefusedAtRegistration(t *testing.T) {
	t.Parallel()
	aml, twin, fraud := newIdle(t, "aml", 1), newIdle(t, "aml", 1), newIdle(t, "fraud", 1)
	for want, gates := range map[string][]*headgate.Gate{
		`two gates are named "aml": give each its own Config.Name`: {aml.Gate, fraud.Gate, twin.Gate},
		"gate 2 is nil": {aml.Gate, nil},
		"no gate":       nil,
	} {
		assert.ErrorContains(t, prometheus.NewRegistry().Register(headgateprom.NewCollector(gates...)), want)
	}

	assert.Error(t, aml.registry.Register(headgateprom.NewCollector(twin.Gate)), "the same name in a second collector")
	require.NoError(t, aml.registry.Register(headgateprom.NewCollector(fraud.Gate)))
	assert.Len(t, aml.series("headgate_dependency_waived", nil), 2)
}

// Users' dashboards and alerts are written against these. Add to the list, and never change a line.
func TestMetricsKeepTheirNamesTypesAndLabels(t *testing.T) {
	t.Parallel()
	s := withEveryMetric(t)
	var got []string
	for name, family := range s.families() {
		got = append(got, fmt.Sprint(name, " ", family.GetType(), " ", s.labelNames(name)))
	}
	assert.ElementsMatch(t, []string{
		"headgate_backlog_held_offsets GAUGE [consumer_group gate handler partition topic]",
		"headgate_backlog_releasable_offsets GAUGE [consumer_group gate handler partition topic]",
		"headgate_cluster_info GAUGE [cluster_id gate]",
		"headgate_lost_offsets_total COUNTER [consumer_group gate kind topic]",
		"headgate_message_age_seconds GAUGE [gate partition topic]",
		"headgate_recheck_skipped_total COUNTER [dependency gate topic]",
		"headgate_dependency_waived GAUGE [dependency gate topic]",
		"headgate_distance_offsets GAUGE [dependency gate group stage_topic topic]",
		"headgate_early_releases_total COUNTER [dependency gate reason topic]",
		"headgate_fleet_waiver_end_timestamp_seconds GAUGE [author gate group reason]",
		"headgate_held_offset GAUGE [gate group partition topic]",
		"headgate_held_partitions GAUGE [dependency gate group stage_topic topic]",
		"headgate_hold_duration_seconds HISTOGRAM [dependency gate topic]",
		"headgate_lag_offsets GAUGE [dependency gate group stage_topic topic]",
		"headgate_longest_hold_seconds GAUGE [dependency gate group stage_topic state topic]",
		"headgate_partitions GAUGE [dependency gate group stage_topic state topic]",
		"headgate_reading_age_seconds GAUGE [dependency gate topic]",
		"headgate_reading_errors_total COUNTER [gate group]",
		"headgate_readings_total COUNTER [gate group]",
		"headgate_recheck_held_partitions GAUGE [dependency gate group stage_topic topic]",
		"headgate_recheck_longest_hold_seconds GAUGE [dependency gate group stage_topic state topic]",
		"headgate_recheck_topic_usable GAUGE [gate recheck_topic]",
		"headgate_recheck_unread_copies GAUGE [gate recheck_topic]",
		"headgate_releases_total COUNTER [gate topic]",
		"headgate_retention_left_seconds GAUGE [gate size_limited topic]",
		"headgate_retention_period_seconds GAUGE [gate topic]",
		"headgate_retention_setting_info GAUGE [gate setting topic]",
		"headgate_retention_unknown GAUGE [gate topic]",
		"headgate_waiver_topic_usable GAUGE [gate waiver_topic]",
		"headgate_waivers_voided_timestamp_seconds GAUGE [gate waiver_topic]",
	}, got)
}

func TestTheClusterIsNamed(t *testing.T) {
	t.Parallel()
	s := newIdle(t, "aml", 1)
	require.NotEmpty(t, s.Status().ClusterID)
	assert.Equal(t, 1.0, s.value("headgate_cluster_info", labels{"cluster_id": s.Status().ClusterID}))
}
