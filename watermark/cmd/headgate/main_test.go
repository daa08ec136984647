package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
)

// asCommand makes the test binary the command, so that a test can run a process as a user does.
const asCommand = "HEADGATE_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	for _, variable := range variables {
		_ = os.Unsetenv(variable) // No test may use a developer's cluster.
	}
	rig.Main(m, 8)
}

// process is a run of the command.
type process struct {
	*exec.Cmd      // It is nil for a run inside the test's own process.
	t              *testing.T
	args           []string
	exitCode       func() int // It waits for the run to end.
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
	p := &process{Cmd: exec.CommandContext(ctx, os.Args[0], args...), t: t, args: args}
	p.exitCode = func() int {
		_ = p.Wait()
		return p.ProcessState.ExitCode()
	}
	// Nothing of this machine's environment reaches the command, so no test can use a developer's cluster or cloud.
	p.Env = []string{asCommand + "=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1", "AWS_EC2_METADATA_DISABLED=true", "HOME=" + t.TempDir()}
	p.Stdout = &p.stdout
	p.Stderr = &p.stderr
	return p
}

// start runs the command inside the test's process, and so on fake time if the test is.
// A login with AWS's keys must go through startWith, which hides this machine's environment.
func start(t *testing.T, args ...string) *process {
	code := make(chan int, 1)
	p := &process{t: t, args: args, exitCode: func() int { return <-code }}
	root := newRootCommand(&options{connection: kafka.Flags{Sarama: saramaConfig()}})
	root.SetArgs(append([]string{}, args...)) // With nil, cobra would take the test's own.
	root.SetOut(&p.stdout)
	root.SetErr(&p.stderr)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	root.SetContext(ctx)
	go func() {
		defer cancel()
		code <- run(root)
	}()
	return p
}

// startWith starts a process of its own. It takes environment variables, as NAME=value.
func startWith(t *testing.T, env []string, args ...string) *process {
	p := newProcess(t, args...)
	p.Env = append(p.Env, env...)
	require.NoError(t, p.Start())
	return p
}

// exits waits for the code, and returns the standard output.
func (p *process) exits(code int) string {
	p.t.Helper()
	require.Equal(p.t, code, p.exitCode(), "%.2000q\n%s%s", p.args, &p.stdout, &p.stderr)
	return p.stdout.String()
}

// fails waits for code 2, and returns the standard error.
func (p *process) fails() string {
	p.t.Helper()
	assert.Empty(p.t, p.exits(2))
	return p.stderr.String()
}

// fixture is a cluster whose topics and groups have unique names, which a test knows by short ones.
type fixture struct {
	*rig.Kafka
	t      *testing.T
	suffix string
}

func newFixture(t *testing.T) *fixture {
	k := rig.New(t)
	return &fixture{k, t, k.Group(t, "")}
}

// newFaultyFixture is for a test that changes how the brokers behave.
func newFaultyFixture(t *testing.T) (*fixture, *faulty.Cluster) {
	k := rig.NewFaulty(t)
	return &fixture{k, t, k.Group(t, "")}, k.Faulty
}

// topic creates a topic whose partitions have these ends.
func (r *fixture) topic(name string, ends ...int) {
	r.ProduceEach(r.t, r.NamedTopic(r.t, name+r.suffix, len(ends)), ends...)
}

// commit sets a group's offset on each partition for which that isn't -1.
func (r *fixture) commit(topic, group string, offsets ...int64) {
	r.CommitEach(r.t, group+r.suffix, topic+r.suffix, offsets...)
}

// deleteBelow deletes a partition's records, as retention does.
func (r *fixture) deleteBelow(topic string, partition int32, offset int64) {
	r.DeleteBelow(r.t, topic+r.suffix, partition, offset)
}

// args splits a command line, in which % ends each name, and adds the brokers.
func (r *fixture) args(line string) []string {
	return append(strings.Fields(strings.ReplaceAll(line, "%", r.suffix)), "--bootstrap-server", addressList(r.Brokers()...))
}

// run returns the output of a command line that exits with the code.
func (r *fixture) run(code int, line string) string {
	r.t.Helper()
	return r.short(start(r.t, r.args(line)...).exits(code))
}

func (r *fixture) short(text string) string { return strings.ReplaceAll(text, r.suffix, "") }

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
