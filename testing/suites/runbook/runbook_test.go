//go:build apache

// Package runbook_test runs the commands of docs/outage.md and docs/runbook.md against Apache Kafka.
package runbook_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/apache"
	"github.com/headgate/headgate/testing/support/rig"
)

// Each part goes on from where the one before has left the cluster.
func TestApache(t *testing.T) {
	kit := startIncident(t)
	sh := newShell(t, kit.Brokers())
	for group, offset := range map[string]int64{"graph": 1300, "aggregates": 1200, "aml": 1190} {
		kit.Commit(t, group, "payments", 3, offset)
	}

	t.Run("prepare", func(t *testing.T) {
		c := sh.session(t, "Create the topics")
		c.run("--topic waivers", `Created topic waivers`)
		c.run("--topic payments.recheck", `Created topic payments.recheck`)
		c.run("headgate check", `(?s)ok +waivers .*ok +payments.recheck .*checks passed`)
		kit.Produce(t, "payments.recheck", 0, 42) // These are no copies.
	})
	t.Run("triage", func(t *testing.T) {
		c := sh.session(t, "Find who is behind")
		c.run("headgate status", `laggard aggregates.*\naml: lag 110, releasable 10, held 100`)
		c.run("headgate check", `ok +payments +graph .*\nok +payments +aggregates `)
		c.run("--describe --group graph", `graph +payments +3 +1300 +1300 +0`)
		joinStreamsGroup(t, kit, "extractor", "edges")
		c.run("kafka-streams-groups.sh", `extractor +edges +3 +7 `)
		c.expect("headgate status edges:extractor", 0, `\n3 +7 +7 `)
	})
	t.Run("states", func(t *testing.T) {
		c := sh.session(t, "States")
		c.run("describe-producers", `(?s)CurrentTransactionStartOffset.*\s7\s*$`)
		c.run("find-hanging", `StartOffset.*\s*$`) // The open one is not hanging: its coordinator will end it.
		c.run("--to-earliest", `graph-v2 +payments +3 +0`)
		assert.Zero(t, kit.Committed(t, "graph-v2", "payments", 3))
		c.run("--reset-offsets", `graph +payments +3 +1200`)
		c.run("kafka-acls.sh", `resourceType=GROUP, name=graph.*\s+\(principal=User:aml, host=\*, operation=DESCRIBE, permissionType=ALLOW\)`)
		c.run("cluster-id", `Cluster ID: \S+`)
		c.run("--group aml", `aml +payments.recheck +0 +42`)
	})
	t.Run("deploys", func(t *testing.T) {
		kit.Commit(t, "graph-v2", "payments", 3, 1300)
		c := sh.session(t, "Deploys and renames")
		c.run("payments:graph-v2", `Caught up`)
		c.run("--export", `^$`)
		c.run("--from-file", `links +payments +3 +1200`)
		assert.EqualValues(t, 1200, kit.Committed(t, "links", "payments", 3))
	})
	t.Run("retention", func(t *testing.T) {
		c := sh.session(t, "Retention is near")
		c.run("headgate status", `retention may delete it in 6d23h`)
		c.run("retention.ms", `Completed updating config for topic payments`)
	})
	t.Run("outage", func(t *testing.T) {
		kit.Commit(t, "aggregates", "payments", 3, 1300)
		d := startDetector(t, kit.Brokers())
		d.awaitShown(t, "/headgate", `<b>graph</b> holds payments for .*\n.*>unavailable</b>`)
		d.awaitShown(t, "/metrics", `headgate_retention_left_seconds{gate="aml",size_limited="false",topic="payments"} 1\.209\d+e\+06`)
		c := waive(t, sh, d, 110) // Ten of them are those that graph had committed.

		kit.Commit(t, "graph", "payments", 3, 1300)
		d.graph.up.Store(true)
		c.run("headgate status", `graph is waived for gate aml until \S+ and is keeping up`)
		c.run("headgate enforce", `There is no waiver for the fleet`)
		c.run("--since before.json", `Caught up`)
		assert.Equal(t, handled{early: 110, again: 110}, d.count())
		c.run("--history", `waive +aml +graph .* INC-204\n.* enforce +aml +graph `)
	})
	t.Run("the proof fails if retention took the copies", func(t *testing.T) {
		kit.Produce(t, "payments", 3, 100)
		kit.Commit(t, "aggregates", "payments", 3, 1400)
		d := startDetector(t, kit.Brokers())
		c := waive(t, sh, d, 100)
		d.stop()
		rig.NewOperator(t, kit.Brokers()).DeleteBelow(t, "payments.recheck", 0, 42+110+99)

		kit.Commit(t, "graph", "payments", 3, 1400)
		d = startDetector(t, kit.Brokers())
		d.graph.up.Store(true)
		d.await(t, handled{again: 1})
		c.run("headgate status", `is keeping up`)
		c.run("headgate enforce", `There is no waiver for the fleet`)
		// The group has committed past the gap, so only its metadata and the saved offsets can tell.
		rig.Until(t, "the last copy is committed", func() bool { return kit.Committed(t, "aml", "payments.recheck", 0) == 42+110+100 })
		c.expect(`headgate wait "$DEPENDENCIES, payments.recheck:aml"`, 1, `aml has had a break`)
		c.fail("--since before.json", `Deleted, perhaps unread: 99 offsets of payments.recheck`)
		c.run("--history", `enforce +aml +graph `)
		d.awaitShown(t, "/headgate", `99 offsets of payments.recheck`)
	})
	assert.ElementsMatch(t, slices.Collect(maps.Keys(sh.sections)), slices.Collect(maps.Keys(sh.visited)), "each section with commands must run")
}

// waive takes an outage through its first three steps, in which n payments go early.
func waive(t *testing.T, sh shell, d *detector, n int) *session {
	c := sh.session(t, "An outage, step by step", "INSTANCE="+d.url)
	c.run("> before.json", `^$`)
	c.run("headgate waive ", `Waived group graph for gate aml`)
	d.await(t, handled{early: n})
	c.run("headgate_fleet_waiver", fmt.Sprintf(`(?s)reason="waived",topic="payments"} %d\n.*gate="aml",group="graph",reason="INC-204"} \d`, n))
	d.awaitShown(t, "/metrics", `headgate_recheck_held_partitions{dependency="graph",gate="aml",group="graph",stage_topic="payments",topic="payments"} 1`)
	d.awaitShown(t, "/headgate", `(?s)Reason: <bdi>INC-204<.*copies to check again`)
	d.await(t, handled{early: n})
	return c
}

// startIncident starts a cluster with the live topics and an open transaction.
func startIncident(t *testing.T) *headgatetest.Cluster {
	cluster, err := apache.Start(t.Context(), apache.Config{Properties: map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"num.partitions":        "1",
		"super.users":           "User:ANONYMOUS",
	}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	kit, err := headgatetest.Connect(cluster.Addrs()...)
	require.NoError(t, err)
	t.Cleanup(kit.Close)
	kit.Produce(t, kit.NamedTopic(t, "payments", 4), 3, 1300)
	kit.Produce(t, kit.NamedTopic(t, "edges", 4), 3, 7)

	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.TransactionalID("extractor"),
		kgo.TransactionTimeout(10*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	t.Cleanup(producer.Close)
	require.NoError(t, producer.BeginTransaction())
	require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "edges", Partition: 3}).FirstErr())
	return kit
}

// joinStreamsGroup makes a group as Kafka Streams does with group.protocol=streams. It has a commit on partition 3 of the topic.
func joinStreamsGroup(t *testing.T, kit *headgatetest.Cluster, group, topic string) {
	kit.Commit(t, group, topic, 3, 7)
	request := kmsg.NewPtrStreamsGroupHeartbeatRequest()
	request.Group = group
	request.MemberID = "member"
	request.ProcessID = new("process")
	request.RebalanceTimeoutMillis = 60_000
	request.ActiveTasks = []kmsg.TaskIDs{}
	request.StandbyTasks = []kmsg.TaskIDs{}
	request.WarmupTasks = []kmsg.TaskIDs{}
	request.Topology = &kmsg.StreamsGroupHeartbeatRequestTopology{
		Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{{SubtopologyID: "0", SourceTopics: []string{topic}}},
	}
	client := rig.NewOperator(t, kit.Brokers()).NewClient(t, kgo.MaxVersions(nil)) // The default versions lack this request.
	coordinator := client.SeedBrokers()[0]                                         // There is only one broker.
	// Kafka's tool shows only the partitions that a member has, so this one waits for its tasks.
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(tick) {
		response, err := request.RequestWith(t.Context(), coordinator)
		require.NoError(t, err)
		require.Zero(t, response.ErrorCode, response.ErrorMessage)
		if len(response.ActiveTasks) > 0 {
			return
		}
		request.MemberEpoch = response.MemberEpoch
		request.Topology = nil
	}
	require.Fail(t, "the member got no task")
}
