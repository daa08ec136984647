package main

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
)

var subcommands = []string{"check", "status", "wait"}

func TestHelpHasExamplesAndThereIsAVersion(t *testing.T) {
	t.Parallel()
	assert.Contains(t, start(t, "--help").exits(0), "Examples:\n  headgate check ")
	for _, name := range append([]string{"waive", "enforce", "waivers"}, subcommands...) {
		assert.Contains(t, start(t, name, "--help").exits(0), "Examples:\n  headgate "+name+" ")
	}
	assert.Regexp(t, `^headgate version \S+\n$`, start(t, "--version").exits(0))
}

func TestBadUsageAndConfigNameTheCause(t *testing.T) {
	t.Parallel()
	jks := writeFile(t, "security.protocol=SSL\nssl.truststore.location="+writeFile(t, "\xfe\xed\xfe\xed"))
	for line, cause := range map[string]string{
		"":                                  "no command given",
		"stauts a:b":                        `unknown command "stauts"`,
		"check":                             "the text has none",
		"check graph":                       "column 6: expected a colon",
		"check a:b --group c":               "unknown flag: --group; see 'headgate check --help'",
		"check a:b -Xsasl.password=hunter2": "unknown flag: -X;",
		"check a:b --password=hunter2":      "unknown flag: --password;",
		"status a:b --group=":               "--group: a group is empty",
		"wait a:b --timeout 5":              "missing unit",
		"wait a:b --timeout 0s":             "--timeout must be above zero",
		"check a:b --request-timeout 1ms":   "--request-timeout must be from 100ms to 1h",
		"check a:b --command-config " + writeFile(t, "request.timeout.ms=1"):                "request.timeout.ms is below 100",
		"check a:b --command-config " + writeFile(t, "bootstrap.servers=${file:a:hunter2}"): "bootstrap.servers has a ${file:...} placeholder",
		"check a:b":                                          "no brokers: give --bootstrap-server",
		"check a:b -b 127.0.0.1:port":                        `broker "127.0.0.1:port" is not host:port`,
		"check a:b -b me:hunter2@127.0.0.1":                  "put the login in --command-config",
		"check a:b --command-config missing":                 "--command-config missing: no such file",
		"check a:b --command-config " + jks:                  "damaged JKS store",
		"check a:b --command-config " + writeFile(t, "\x00"): "it isn't text",
	} {
		message := start(t, strings.Fields(line)...).fails()
		assert.Contains(t, message, cause, line)
		assert.NotContains(t, message, "hunter2")
	}
}

func TestTheFlagsBrokersComeBeforeTheFiles(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("payments", 1)
		file := writeFile(t, "group.id=mine\nbootstrap.servers="+addressList(r.Brokers()...))
		assert.Contains(t, start(t, "status", "payments"+r.suffix+":graph", "--command-config", file).exits(0), "1 partition")
		r.run(0, "status payments%:graph% --command-config "+writeFile(t, "bootstrap.servers=not:used"))
	})
}

// silentAddress accepts connections, and never answers.
func silentAddress(t *testing.T) net.Listener {
	listener, err := faulty.Listen()
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// allFail runs each subcommand at the same time.
func allFail(t *testing.T, broker, cause string) {
	began := time.Now()
	var processes []*process
	for _, name := range subcommands {
		processes = append(processes, start(t, name, "payments:graph", "-b", addressList(broker)))
	}
	for _, p := range processes {
		assert.Regexp(t, cause, p.fails())
	}
	assert.Less(t, time.Since(began), 9*time.Second, "a step may take twice the default timeout of 4 s")
}

func TestABrokerThatRefuses(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		listener := silentAddress(t)
		require.NoError(t, listener.Close())
		allFail(t, listener.Addr().String(), `cannot reach Kafka at `+addressList(listener.Addr().String())+` over PLAINTEXT: .*(refused|no listener)`)
	})
}

func TestABrokerThatNeverAnswers(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		allFail(t, silentAddress(t).Addr().String(), `cannot reach Kafka at .*(no answer|timeout)`)
	})
}

func TestBrokersThatAdvertiseAWrongAddress(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		wrong := silentAddress(t)
		require.NoError(t, wrong.Close())
		brokers.ControlKey(int16(kmsg.Metadata), func(request kmsg.Request) (kmsg.Response, error, bool) {
			brokers.KeepControl()
			response := request.ResponseKind().(*kmsg.MetadataResponse)
			response.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 7, Host: "127.0.0.1", Port: int32(wrong.Addr().(*net.TCPAddr).Port)}}
			if len(request.(*kmsg.MetadataRequest).Topics) > 0 {
				response.Topics = []kmsg.MetadataResponseTopic{{Topic: new("payments"), Partitions: []kmsg.MetadataResponseTopicPartition{{Leader: 7}}}}
			}
			return response, nil, true
		})
		brokers.ControlKey(int16(kmsg.FindCoordinator), func(request kmsg.Request) (kmsg.Response, error, bool) {
			brokers.KeepControl()
			response := request.ResponseKind().(*kmsg.FindCoordinatorResponse)
			response.NodeID = 7
			response.Host = "127.0.0.1"
			response.Port = int32(wrong.Addr().(*net.TCPAddr).Port)
			return response, nil, true
		})
		cause := `cannot reach the brokers that Kafka lists: .*` + wrong.Addr().String()
		impatient := start(t, r.args("wait payments:graph --timeout 4s")...)
		allFail(t, r.Brokers()[0], cause)
		assert.Regexp(t, cause, impatient.fails())
	})
}

func TestItChangesNothing(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("payments", 3)
		r.topic("edges", 3)
		r.commit("payments", "extractor", 3)
		var mu sync.Mutex
		var sent []kmsg.Key
		brokers.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
			mu.Lock()
			defer mu.Unlock()
			sent = append(sent, kmsg.Key(request.Key()))
			return nil, nil, false
		})

		const dependencies = " payments%:extractor% then edges%:graph%, enriched% from missing%:graph%"
		r.run(1, "check"+dependencies)
		r.run(0, "status --group detector%"+dependencies)
		r.run(1, "wait --timeout 1s"+dependencies)

		topics, err := r.Admin.ListTopics(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "edges payments", r.short(strings.Join(topics.Names(), " ")))
		mu.Lock()
		defer mu.Unlock()
		assert.Contains(t, sent, kmsg.ListGroups)
		assert.Subset(t, []kmsg.Key{
			kmsg.ApiVersions, kmsg.Metadata, kmsg.FindCoordinator, kmsg.OffsetFetch, kmsg.ListOffsets, kmsg.ListGroups, kmsg.Fetch, kmsg.DescribeConfigs,
		}, sent)
	})
}

func TestVariablesStandInForFlags(t *testing.T) {
	t.Parallel()
	r, brokers := newFaultyFixture(t)
	r.topic("waivers", 0)
	env := []string{
		"HEADGATE_BOOTSTRAP_SERVER=" + strings.Join(r.Brokers(), ","), "HEADGATE_WAIVER_TOPIC=waivers" + r.suffix,
		"HEADGATE_COMMAND_CONFIG=" + writeFile(t, "bootstrap.servers=not:used\nclient.id=oncall"),
	}
	assert.Contains(t, startWith(t, env, "waivers").exits(0), noWaiver)
	assert.NotEmpty(t, brokers.Calls("oncall-headgate"))
	assert.Empty(t, brokers.Calls("command-headgate"))

	for flag, cause := range map[string]string{
		"--waiver-topic=other": `topic "other"`, "--command-config=other": "other: no such file", "--bootstrap-server=a:b": `broker "a:b"`,
	} {
		assert.Contains(t, startWith(t, env, "waivers", flag).fails(), cause, "the flag comes first")
	}
}

func TestTheTimeoutComesFromTheFlagAndThenFromTheFile(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		args := []string{"check", "payments:graph", "-b", addressList(silentAddress(t).Addr().String()), "--command-config", writeFile(t, "request.timeout.ms=150")}
		assert.Regexp(t, `no answer within (150|300)ms`, start(t, args...).fails())
		assert.Regexp(t, `no answer within (110|220)ms`, start(t, append(args, "--request-timeout", "110ms")...).fails())
	})
}

func TestALongerTimeoutReachesASlowCluster(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("payments", 1)
		r.commit("payments", "graph", 1)
		faulty.OnReply(brokers, func(faulty.Call, *kmsg.OffsetFetchResponse) error {
			time.Sleep(10 * time.Second)
			return nil
		})
		r.run(0, "check payments%:graph% --request-timeout 20s")
	})
}

func TestACertificateWithOnlyACommonName(t *testing.T) {
	t.Parallel()
	certificate := rig.SelfSigned(t)
	template := certificate.Leaf
	template.IPAddresses = nil
	template.RawSubject = nil
	template.Subject.CommonName = "localhost"
	der, err := x509.CreateCertificate(rand.Reader, template, template, template.PublicKey, certificate.PrivateKey)
	require.NoError(t, err)
	brokers := faulty.Start(t, &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: certificate.PrivateKey}}})
	status := func(more string) *process {
		return start(t, "status", "payments:graph", "-b", strings.Replace(brokers.ListenAddrs()[0], "127.0.0.1", "localhost", 1),
			"--command-config", writeFile(t, "security.protocol=SSL\nssl.ca.location="+writeCertificate(t, der)+more))
	}
	assert.Regexp(t, "only in its Common Name.*subjectAltName, or set ssl.endpoint.identification.algorithm", status("").fails())
	assert.Contains(t, status("\nssl.endpoint.identification.algorithm=").exits(0), "topic_missing")
}

func TestAnErrorRepeatsLittleOfALongInput(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("é", 50_000)
	for _, args := range [][]string{
		{long}, {"check", "--" + long}, {"wait", "a:b", "--timeout", strings.Repeat("x", 100_000)}, {"check", "a:b", "-b", long + ":x"},
		{"check", "a:b", "--command-config", long}, {"waivers", long}, {"status", "a:b", "--group", long + " "},
	} {
		message := start(t, args...).fails()
		assert.Less(t, len(message), 2500, "%.20q", args)
		assert.NotContains(t, message, `\x`, "no character is cut in two")
	}
}
