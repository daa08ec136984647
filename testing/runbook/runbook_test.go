//go:build apache

// Package runbook_test runs the commands of docs/runbook.md against Apache Kafka.
package runbook_test

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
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

// A step is a part of one of the runbook's commands, and a pattern for its output.
type step struct{ command, prints string }

func TestApache(t *testing.T) {
	kit := startIncident(t)
	t.Run("Kafka's tools", func(t *testing.T) {
		classpath, err := jvm.Classpath(t.Context(), pom)
		require.NoError(t, err)
		run(t, kit, `kafka-\S+\.sh`, func(words []string) *exec.Cmd {
			require.Contains(t, mainClasses, words[0])
			return jvm.Command(classpath, append([]string{mainClasses[words[0]]}, words[1:]...)...)
		}, []step{
			{"--describe --group graph", `graph +payments +3 +1250 +1300 +50`},
			{"describe-producers", `(?s)CurrentTransactionStartOffset.*\s7\s*$`},
			{"find-hanging", `StartOffset.*\s*$`}, // The open one is not hanging: its coordinator will end it.
			{"--reset-offsets", `graph +payments +3 +1200`},
			{"kafka-acls.sh", `resourceType=GROUP, name=graph.*\s+\(principal=User:aml, host=\*, operation=DESCRIBE, permissionType=ALLOW\)`},
			{"cluster-id", `Cluster ID: \S+`},
			{"--group aml-recheck", `aml-recheck +payments.recheck +0 +42`},
		})
	})
	t.Run("headgate", func(t *testing.T) {
		dir := t.TempDir()
		out, err := exec.CommandContext(t.Context(), "go", "build", "-o", dir, "../../watermark/cmd/headgate").CombinedOutput()
		require.NoError(t, err, string(out))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "client.properties"), []byte("security.protocol=PLAINTEXT\n"), 0o600))
		for group, offset := range map[string]int64{"graph": 1300, "aggregates": 1200, "aml": 1190} {
			kit.Commit(t, group, "payments", 3, offset)
		}
		run(t, kit, "headgate", func(words []string) *exec.Cmd {
			command := exec.CommandContext(t.Context(), filepath.Join(dir, words[0]), words[1:]...)
			command.Dir = dir
			return command
		}, []step{
			{"headgate status", `laggard aggregates.*\naml: lag 110, releasable 10, held 100`},
			{"headgate check", `ok +payments +graph .*\nok +payments +aggregates `},
			{"headgate wait", `(?i)caught up`},
		})
	})
}

// run runs each of the runbook's commands whose program matches a pattern. Some of
// Kafka's tools exit with 0 after an error, so each is judged by its output too.
func run(t *testing.T, kit *headgatetest.Cluster, program string, build func(words []string) *exec.Cmd, steps []step) {
	runbook := strings.ReplaceAll(read(t, "../../docs/runbook.md"), "\\\n", "")
	commands := regexp.MustCompile(`(?m)^ *`+program+` .*`).FindAllString(runbook, -1)
	require.Len(t, commands, len(steps), "give each of the runbook's commands a step")
	for i, command := range commands {
		require.Contains(t, command, steps[i].command)
		out, err := build(strings.Fields(strings.ReplaceAll(command, `"$BROKERS"`, strings.Join(kit.Brokers(), ",")))).CombinedOutput()
		assert.NoError(t, err, "%s\n%s", command, out)
		assert.Regexp(t, steps[i].prints, string(out), command)
	}
}

// startIncident starts a cluster with the runbook's topics, a group that lags and an open transaction.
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
	kit.Commit(t, "graph", "payments", 3, 1250)
	kit.Produce(t, kit.NamedTopic(t, "payments.recheck", 1), 0, 50)
	kit.Produce(t, kit.NamedTopic(t, "edges", 4), 3, 7)

	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...), kgo.TransactionalID("extractor"),
		kgo.TransactionTimeout(10*time.Minute), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, err)
	t.Cleanup(producer.Close)
	require.NoError(t, producer.BeginTransaction())
	require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "edges", Partition: 3}).FirstErr())
	return kit
}
