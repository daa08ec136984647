//go:build apache

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/apache"
	"github.com/headgate/headgate/testing/support/rig"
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
openssl pkcs12 -export -legacy -in ops.both -certfile ca.pem -passout pass:hunter2 -out legacy.p12
openssl pkcs12 -export -nokeys -in ca.pem -passout pass:hunter2 -out unmarked.p12
# With no type, keytool writes PKCS12.
keytool -importcert -noprompt -file ca.pem -keystore pkcs12.jks -storepass hunter2
keytool -importcert -noprompt -file ca.pem -keystore open.p12 -storepass hunter2 \
  -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE -J-Dkeystore.pkcs12.macAlgorithm=NONE
keytool -importcert -noprompt -file ca.pem -storetype JCEKS -keystore ca.jceks -storepass hunter2
copy='keytool -importkeystore -noprompt -srcalias 1 -srcstorepass hunter2'
# The CA comes before the key in these.
cp ca.jks both.jks && $copy -srckeystore ops.p12 -destkeystore both.jks -deststorepass hunter2 -destkeypass hunter2-key
cp pkcs12.jks both.p12 && $copy -srckeystore ops.p12 -destkeystore both.p12 -deststorepass hunter2
openssl pkcs12 -export -in stranger.pem -inkey stranger.key -passout pass:hunter2 -out stranger.p12
$copy -srckeystore ops.p12 -destkeystore two.jks -deststoretype JKS -deststorepass hunter2-é -destkeypass hunter2-é -destalias z
$copy -srckeystore stranger.p12 -destkeystore two.jks -deststorepass hunter2-é -destkeypass hunter2-é -destalias a
cp ops.p12 two.p12 && $copy -srckeystore stranger.p12 -destkeystore two.p12 -deststorepass hunter2 -destalias a
# As the command advises.
openssl pkcs12 -nokeys -in unmarked.p12 -passin pass:hunter2 -out from-unmarked.pem
$copy -srckeystore two.p12 -destkeystore one.p12 -deststorepass hunter2
# As other tools write PEM.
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
	keys.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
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
	*rig.Kafka
	dir    workdir
	secure string
}

func startBroker(t *testing.T, dir workdir, config apache.Config) broker {
	config.Properties["ssl.keystore.type"] = "PEM"
	cluster := rig.StartApache(t, config)
	k := rig.Connect(t, cluster.Addrs()...)
	for _, topic := range []string{"payments", "edges"} {
		k.CommitPast(t, "graph", k.Message(t, k.NamedTopic(t, topic, 1), 0, nil))
	}
	return broker{k, dir, cluster.Brokers[0].SecureAddr}
}

// run runs a command line with the properties, and returns the exit code and all output.
func (b broker) run(t *testing.T, properties, line string) (int, string) {
	p := newProcess(t, append(strings.Fields(line), "--bootstrap-server", b.secure, "--command-config", writeFile(t, properties))...)
	p.Dir = string(b.dir)
	p.Stderr = p.Stdout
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
