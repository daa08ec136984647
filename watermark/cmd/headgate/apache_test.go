//go:build apache

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/testdata/apache"
)

// Each password, right or wrong, has this in it.
const secret = "hunter2"

// makeKeys leaves a broker's certificate that is for 127.0.0.1, and one that is not.
const makeKeys = `
new='openssl req -x509 -days 1 -nodes -newkey rsa:2048'
signed="$new -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
$new -subj /CN=ca -keyout ca.key -out ca.pem
$new -subj /CN=stranger -keyout stranger.key -out stranger.pem
$signed -subj /CN=kafka -addext subjectAltName=IP:127.0.0.1 -keyout broker.key -out broker.pem
$signed -subj /CN=kafka -addext subjectAltName=DNS:kafka.example -keyout misnamed.key -out misnamed.pem
$signed -subj /CN=ops -keyout ops.key -out ops.pem
cat broker.key broker.pem > broker.both
cat misnamed.key misnamed.pem > misnamed.both
cat ops.key ops.pem > ops.both
openssl pkcs8 -topk8 -in ops.key -passout pass:hunter2 -out pkcs8.key
openssl rsa -traditional -aes256 -in ops.key -passout pass:hunter2 -out traditional.key
openssl pkcs12 -export -in ops.both -passout pass:hunter2 -out ops.p12
keytool -importcert -noprompt -file ca.pem -storetype JKS -keystore ca.jks -storepass hunter2
mkdir certs && cp ca.pem stranger.pem certs && openssl rehash certs
# As the command advises.
keytool -list -rfc -keystore ca.jks -storepass hunter2 > from-jks.pem
openssl pkcs12 -in ops.p12 -passin pass:hunter2 -nodes -out from-p12.pem
`

// workdir has the keys.
type workdir string

// TestApache runs the command against Apache Kafka's TLS, SASL and ACLs, with keys from openssl and keytool:
//
//	go test -tags apache -run '^TestApache' ./watermark/cmd/headgate
func TestApache(t *testing.T) {
	dir := workdir(t.TempDir())
	keys := exec.CommandContext(t.Context(), "sh", "-ec", makeKeys)
	keys.Dir = string(dir)
	text, err := keys.CombinedOutput()
	require.NoError(t, err, "%s", text)
	t.Run("SASL", func(t *testing.T) { t.Parallel(); testSASL(t, dir) })
	t.Run("mutual TLS", func(t *testing.T) { t.Parallel(); testMutualTLS(t, dir) })
}

func (d workdir) path(name string) string { return filepath.Join(string(d), name) }

// inline returns a PEM file as a property's value, with its line ends replaced.
func (d workdir) inline(t *testing.T, name, lineEnd string) string {
	text, err := os.ReadFile(d.path(name))
	require.NoError(t, err)
	return strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", lineEnd) + "\n"
}

// broker has the topics payments and edges, on which the group graph has caught up.
type broker struct {
	dir    workdir
	secure string
	admin  *kadm.Client
}

func startBroker(t *testing.T, dir workdir, protocol string, properties map[string]string) broker {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	properties["ssl.keystore.type"] = "PEM"
	cluster, err := apache.Start(ctx, apache.Config{SecureProtocol: protocol, Properties: properties})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })

	kit, err := headgatetest.Connect(cluster.Addrs()...)
	require.NoError(t, err)
	t.Cleanup(kit.Close)
	for _, topic := range []string{"payments", "edges"} {
		kit.CommitPast(t, "graph", kit.Message(t, kit.NamedTopic(t, topic, 1), 0, nil))
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return broker{dir, cluster.Brokers[0].SecureAddr, kadm.NewClient(client)}
}

// run runs a command line with the properties, and returns the exit code and all output.
func (b broker) run(t *testing.T, properties, line string) (int, string) {
	p := newProcess(t, append(strings.Fields(line), "--bootstrap-server", b.secure, "--command-config", writeFile(t, properties))...)
	p.Dir, p.Stderr = string(b.dir), p.Stdout
	_ = p.Run()
	assert.NotContains(t, p.stdout.String(), secret)
	return p.ProcessState.ExitCode(), p.stdout.String()
}

// accepts checks a misspelt group, which takes every kind of connection that the command makes.
func (b broker) accepts(t *testing.T, files map[string]string) {
	for name, properties := range files {
		t.Run(name, func(t *testing.T) {
			code, output := b.run(t, properties, "check payments:graph, payments:grpah")
			assert.Equal(t, 1, code)
			assert.Regexp(t, `\nok +payments +graph(?s:.*)groups that commit on this topic: graph\n\n`, output)
		})
	}
}

// refuses takes each file's properties, and a pattern for the cause.
func (b broker) refuses(t *testing.T, files map[string][2]string) {
	for name, file := range files {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			code, output := b.run(t, file[0], "check payments:graph")
			assert.Equal(t, 2, code)
			assert.Regexp(t, file[1], output)
		})
	}
}
