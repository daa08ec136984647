//go:build apache

// Package runbook_test runs the commands of docs/runbook.md against Apache Kafka.
package runbook_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/testdata/apache"
)

func TestApache(t *testing.T) {
	kit := startIncident(t)
	sh := newShell(t, kit.Brokers())
	triage, outage, states := commands(t)

	t.Run("triage", func(t *testing.T) {
		for group, offset := range map[string]int64{"graph": 1300, "aggregates": 1200, "aml": 1190} {
			kit.Commit(t, group, "payments", 3, offset)
		}
		c := sh.session(t, triage)
		c.run("headgate status", `laggard aggregates.*\naml: lag 110, releasable 10, held 100`)
		c.run("headgate check", `ok +payments +graph .*\nok +payments +aggregates `)
		c.run("headgate wait", `(?i)caught up`)
		c.run("--describe --group graph", `graph +payments +3 +1300 +1300 +0`)
	})
	t.Run("states", func(t *testing.T) {
		c := sh.session(t, states)
		c.run("describe-producers", `(?s)CurrentTransactionStartOffset.*\s7\s*$`)
		c.run("find-hanging", `StartOffset.*\s*$`) // The open one is not hanging: its coordinator will end it.
		c.run("--reset-offsets", `graph +payments +3 +1200`)
		c.run("kafka-acls.sh", `resourceType=GROUP, name=graph.*\s+\(principal=User:aml, host=\*, operation=DESCRIBE, permissionType=ALLOW\)`)
		c.run("cluster-id", `Cluster ID: \S+`)
		c.run("--group aml-recheck", `aml-recheck +payments.recheck +0 +42`)
	})
	// This goes on from there: graph stands at 1200, and the rechecks are past 42 records that are no copies.
	t.Run("outage", func(t *testing.T) {
		d := startDetector(t, kit.Brokers())
		c := sh.session(t, outage, "INSTANCE="+d.url)
		c.repeat("headgate_retention_left_seconds", `^headgate_retention_left_seconds{gate="aml",size_limited="false",topic="payments"} 604\d\d\d\b`)
		c.run("retention.ms", `Completed updating config for topic payments`)
		d.await(t, handled{fresh: 10})

		c.run("headgate waive ", `Waived group graph for gate aml`)
		d.await(t, handled{fresh: 10, early: 100})
		c.run("headgate waivers", `aml +graph .* INC-204`)
		c.run("headgate_fleet_waiver", `(?s)reason="waived",topic="payments"} 100\n.*gate="aml",group="graph",reason="INC-204"} \d`)
		d.awaitShown(t, "/metrics", `headgate_recheck_held_partitions{dependency="graph",gate="aml",group="graph",stage_topic="payments",topic="payments"} 1`)
		d.awaitShown(t, "/headgate", `(?s)Reason: <bdi>INC-204<.*copies to check again`)
		d.await(t, handled{fresh: 10, early: 100})

		kit.Commit(t, "graph", "payments", 3, 1300)
		c.run("payments:graph", `(?i)caught up`)
		c.run("headgate enforce", `There is no waiver for the fleet`)
		c.run("payments.recheck:aml-recheck", `(?i)caught up`)
		assert.Equal(t, handled{fresh: 10, early: 100, again: 100}, d.count())
		c.run("--history", `waive +aml +graph .* INC-204\n.* enforce +aml +graph `)
	})
}

// startIncident starts a cluster with the runbook's topics and an open transaction.
func startIncident(t *testing.T) *headgatetest.Cluster {
	cluster, err := apache.Start(t.Context(), apache.Config{Properties: map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":           "User:ANONYMOUS",
	}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	kit, err := headgatetest.Connect(cluster.Addrs()...)
	require.NoError(t, err)
	t.Cleanup(kit.Close)
	kit.Produce(t, kit.NamedTopic(t, "payments", 4), 3, 1300)
	kit.Produce(t, kit.NamedTopic(t, "payments.recheck", 1), 0, 42)
	kit.Produce(t, kit.NamedTopic(t, "edges", 4), 3, 7)
	kit.NamedTopic(t, "waivers", 1)

	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.TransactionalID("extractor"),
		kgo.TransactionTimeout(10*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	t.Cleanup(producer.Close)
	require.NoError(t, producer.BeginTransaction())
	require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "edges", Partition: 3}).FirstErr())
	return kit
}
