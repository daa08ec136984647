package main

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
)

// asCommand makes the test binary the command, so that each test runs a process as a user does.
const asCommand = "HEADGATE_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	_ = flag.Set("test.parallel", "8") // Most of the time goes in waiting.
	goleak.VerifyTestMain(m)
}

// process is a run of the command.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr liveText
}

type liveText struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *liveText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *liveText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func newProcess(t *testing.T, args ...string) *process {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, os.Args[0], args...), t: t}
	p.Env = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	return p
}

func start(t *testing.T, args ...string) *process {
	p := newProcess(t, args...)
	require.NoError(t, p.Start())
	return p
}

// exits waits for the code, and returns the standard output.
func (p *process) exits(code int) string {
	p.t.Helper()
	_ = p.Wait()
	require.Equal(p.t, code, p.ProcessState.ExitCode(), "%q\n%s%s", p.Args[1:], &p.stdout, &p.stderr)
	return p.stdout.String()
}

// fails waits for code 2, and returns the standard error.
func (p *process) fails() string {
	p.t.Helper()
	assert.Empty(p.t, p.exits(2))
	return p.stderr.String()
}

// rig is a cluster whose topics and groups have unique names, which a test knows by short ones.
type rig struct {
	*headgatetest.Cluster
	t      *testing.T
	suffix string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	cluster := headgatetest.New(t)
	return &rig{cluster, t, cluster.Group(t, "")}
}

// newEmbeddedRig is for a test that changes how the brokers behave.
func newEmbeddedRig(t *testing.T) (*rig, *kfake.Cluster) {
	t.Parallel()
	brokers, err := kfake.NewCluster(kfake.AllowAutoTopicCreation())
	require.NoError(t, err)
	t.Cleanup(brokers.Close)
	cluster, err := headgatetest.Connect(brokers.ListenAddrs()...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return &rig{cluster, t, cluster.Group(t, "")}, brokers
}

// topic creates a topic whose partitions have these ends.
func (r *rig) topic(name string, ends ...int) {
	r.NamedTopic(r.t, name+r.suffix, len(ends))
	for p, end := range ends {
		if end > 0 {
			r.Produce(r.t, name+r.suffix, int32(p), end)
		}
	}
}

// commit sets a group's offset on each partition for which that isn't -1.
func (r *rig) commit(topic, group string, offsets ...int64) {
	for p, offset := range offsets {
		if offset != lag.Unknown {
			r.Commit(r.t, group+r.suffix, topic+r.suffix, int32(p), offset)
		}
	}
}

func (r *rig) admin() *kadm.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Brokers()...))
	require.NoError(r.t, err)
	r.t.Cleanup(client.Close)
	return kadm.NewClient(client)
}

// empty deletes a partition's records, as retention does.
func (r *rig) empty(topic string, partition int32, end int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic+r.suffix, partition, end, -1)
	responses, err := r.admin().DeleteRecords(r.t.Context(), offsets)
	require.NoError(r.t, err)
	require.NoError(r.t, responses.Error())
}

// args splits a command line, in which % ends each name, and adds the brokers.
func (r *rig) args(line string) []string {
	return append(strings.Fields(strings.ReplaceAll(line, "%", r.suffix)), "--bootstrap-server", strings.Join(r.Brokers(), ","))
}

// run returns the output of a command line that exits with the code.
func (r *rig) run(code int, line string) string {
	r.t.Helper()
	return r.short(start(r.t, r.args(line)...).exits(code))
}

func (r *rig) short(text string) string { return strings.ReplaceAll(text, r.suffix, "") }

// assertText compares the words of each line.
func assertText(t *testing.T, want, got string) {
	t.Helper()
	words := func(text string) (lines string) {
		for line := range strings.Lines(strings.TrimSpace(text)) {
			lines += strings.Join(strings.Fields(line), " ") + "\n"
		}
		return lines
	}
	assert.Equal(t, words(want), words(got))
}

// assertJSON compares all but the cluster's ID, which must be there.
func assertJSON(t *testing.T, want, got string) {
	t.Helper()
	var fields map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(got), &fields), got)
	assert.Regexp(t, `^".+"$`, string(fields["cluster_id"]))
	delete(fields, "cluster_id")
	rest, err := json.Marshal(fields)
	require.NoError(t, err)
	assert.JSONEq(t, want, string(rest))
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "client.properties")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
