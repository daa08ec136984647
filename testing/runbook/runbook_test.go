//go:build apache

// Package runbook_test runs the Kafka commands of docs/runbook.md against Apache Kafka.
package runbook_test

import (
	_ "embed"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/internal/apache"
	"github.com/headgate/headgate/testing/internal/jvm"
)

//go:embed tools.pom.xml
var pom []byte

// mainClasses has what each of Kafka's scripts runs.
var mainClasses = map[string]string{
	"kafka-acls.sh":            "org.apache.kafka.tools.AclCommand",
	"kafka-cluster.sh":         "org.apache.kafka.tools.ClusterTool",
	"kafka-consumer-groups.sh": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
	"kafka-transactions.sh":    "org.apache.kafka.tools.TransactionsCommand",
}

// Some of the tools exit with 0 after an error, so each is judged by what it prints.
func TestApacheKafkaAnswersEachCommand(t *testing.T) {
	steps := []struct{ command, prints string }{
		{"--describe --group graph", `graph +payments +3 +1250 +1300 +50`},
		{"describe-producers", `(?s)CurrentTransactionStartOffset.*\s7\s*$`},
		{"find-hanging", `StartOffset.*\s*$`}, // The open one is not hanging: its coordinator will end it.
		{"--reset-offsets", `graph +payments +3 +1200`},
		{"kafka-acls.sh", `resourceType=GROUP, name=graph.*\s+\(principal=User:aml, host=\*, operation=DESCRIBE, permissionType=ALLOW\)`},
		{"cluster-id", `Cluster ID: \S+`},
	}
	commands := kafkaCommands(t)
	require.Len(t, commands, len(steps), "give each of the runbook's Kafka commands a step")
	classpath, err := jvm.Classpath(t.Context(), pom)
	require.NoError(t, err)
	brokers := startIncident(t)

	for i, step := range steps {
		require.Contains(t, commands[i], step.command)
		words := strings.Fields(strings.ReplaceAll(commands[i], `"$BROKERS"`, brokers))
		require.Contains(t, mainClasses, words[0])
		out, err := jvm.Command(classpath, append([]string{mainClasses[words[0]]}, words[1:]...)...).CombinedOutput()
		t.Logf("%s\n%s", commands[i], out)
		assert.NoError(t, err, commands[i])
		assert.Regexp(t, step.prints, string(out), commands[i])
	}
}

func kafkaCommands(t *testing.T) []string {
	runbook := read(t, "../../docs/runbook.md")
	return regexp.MustCompile(`(?m)^ *kafka-\S+\.sh .*`).FindAllString(strings.ReplaceAll(runbook, "\\\n", ""), -1)
}

// startIncident starts a cluster with the runbook's topics, a group that lags and an open transaction.
func startIncident(t *testing.T) (brokers string) {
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
	kit.Commit(t, "graph", "payments", 3, 1250)
	kit.Produce(t, kit.NamedTopic(t, "edges", 4), 3, 7)

	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.TransactionalID("extractor"),
		kgo.TransactionTimeout(10*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	t.Cleanup(producer.Close)
	require.NoError(t, producer.BeginTransaction())
	require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "edges", Partition: 3}).FirstErr())
	return strings.Join(cluster.Addrs(), ",")
}
