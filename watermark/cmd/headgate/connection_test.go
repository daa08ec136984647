package main

import (
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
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
		"":                                   "no command given",
		"stauts a:b":                         `unknown command "stauts"`,
		"check":                              "the text has none",
		"check graph":                        "column 6: expected a colon",
		"check a:b --group c":                "unknown flag: --group; see 'headgate check --help'",
		"check a:b -Xsasl.password=hunter2":  "unknown flag: -X;",
		"check a:b --password=hunter2":       "unknown flag: --password;",
		"status a:b --group=":                "--group: a group is empty",
		"wait a:b --timeout 5":               "missing unit",
		"wait a:b --timeout 0s":              "--timeout must be above zero",
		"check a:b":                          "no brokers: give --bootstrap-server",
		"check a:b -b 127.0.0.1:port":        `broker "127.0.0.1:port" is not host:port`,
		"check a:b -b me:hunter2@127.0.0.1":  "put the login in --command-config",
		"check a:b --command-config missing": "--command-config missing: no such file",
		"check a:b --command-config " + jks:  "keytool",
		"check a:b --command-config " + writeFile(t, "\x00"): "it isn't text",
	} {
		message := start(t, strings.Fields(line)...).fails()
		assert.Contains(t, message, cause, line)
		assert.NotContains(t, message, "hunter2")
	}
}

func TestTheFlagsBrokersComeBeforeTheFiles(t *testing.T) {
	r := newRig(t)
	r.topic("payments", 1)
	file := writeFile(t, "group.id=mine\nbootstrap.servers="+strings.Join(r.Brokers(), ", "))
	assert.Contains(t, start(t, "status", "payments"+r.suffix+":graph", "--command-config", file).exits(0), "1 partition")
	r.run(0, "status payments%:graph% --command-config "+writeFile(t, "bootstrap.servers=not:used"))
}

// silentAddress accepts connections, and never answers.
func silentAddress(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// allFail runs each subcommand at the same time.
func allFail(t *testing.T, brokers, cause string) {
	began := time.Now()
	var processes []*process
	for _, name := range subcommands {
		processes = append(processes, start(t, name, "payments:graph", "-b", brokers))
	}
	for _, p := range processes {
		assert.Regexp(t, cause, p.fails())
	}
	assert.Less(t, time.Since(began), 30*time.Second)
}

func TestABrokerThatRefuses(t *testing.T) {
	t.Parallel()
	listener := silentAddress(t)
	require.NoError(t, listener.Close())
	allFail(t, listener.Addr().String(), `cannot reach Kafka at `+listener.Addr().String()+` over PLAINTEXT: .*refused`)
}

func TestABrokerThatNeverAnswers(t *testing.T) {
	t.Parallel()
	allFail(t, silentAddress(t).Addr().String(), `cannot reach Kafka at .*(no answer|timeout)`)
}

func TestBrokersThatAdvertiseAWrongAddress(t *testing.T) {
	r, brokers := newEmbeddedRig(t)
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
		response.NodeID, response.Host, response.Port = 7, "127.0.0.1", int32(wrong.Addr().(*net.TCPAddr).Port)
		return response, nil, true
	})
	cause := `cannot reach the brokers that Kafka lists: .*` + wrong.Addr().String()
	impatient := start(t, r.args("wait payments:graph --timeout 4s")...)
	allFail(t, r.Brokers()[0], cause)
	assert.Regexp(t, cause, impatient.fails())
}

func TestItChangesNothing(t *testing.T) {
	r, brokers := newEmbeddedRig(t)
	r.topic("payments", 3)
	r.topic("edges", 3)
	r.commit("payments", "extractor", 3)
	var mu sync.Mutex
	var sent []kmsg.Key
	brokers.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		mu.Lock()
		defer mu.Unlock()
		sent = stages.AppendNew(sent, kmsg.Key(request.Key()))
		return nil, nil, false
	})

	const dependencies = " payments%:extractor% then edges%:graph%, enriched% from missing%:graph%"
	r.run(1, "check"+dependencies)
	r.run(0, "status --group detector%"+dependencies)
	r.run(1, "wait --timeout 1s"+dependencies)

	topics, err := r.admin().ListTopics(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "edges payments", r.short(strings.Join(topics.Names(), " ")))
	mu.Lock()
	defer mu.Unlock()
	assert.Contains(t, sent, kmsg.ListGroups)
	assert.Subset(t, []kmsg.Key{
		kmsg.ApiVersions, kmsg.Metadata, kmsg.FindCoordinator, kmsg.OffsetFetch, kmsg.ListOffsets, kmsg.ListGroups, kmsg.Fetch, kmsg.DescribeConfigs,
	}, sent)
}
