package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/router_example/internal/harness"
	"github.com/headgate/headgate/testing/support/rig"
)

func TestMain(m *testing.M) { rig.Main(m, 8) }

const patience = time.Minute

// The README promises these exit codes.
const exitOK, exitFailed, exitUsage, exitInterrupted = 0, 1, 2, 130

// execution is the command, running in the background.
type execution struct {
	mu     sync.Mutex
	output strings.Builder
	exit   chan int
}

func execute(ctx context.Context, terminal bool, args ...string) *execution {
	if brokers := os.Getenv("HEADGATE_TEST_BROKERS"); brokers != "" && !strings.Contains(strings.Join(args, " "), "-brokers") {
		args = append([]string{"-brokers", brokers}, args...)
	}
	e := &execution{exit: make(chan int, 1)}
	go func() { e.exit <- harness.Command(ctx, newSystem, args, e, e, terminal) }()
	return e
}

func (e *execution) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.output.Write(p)
}

func (e *execution) String() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.output.String()
}

// await returns the submatches of pattern, once the output has it.
func (e *execution) await(t *testing.T, pattern string) []string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Regexp(t, re, e.String()) }, patience, 50*time.Millisecond)
	return re.FindStringSubmatch(e.String())
}

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	require.NoError(t, err)
	defer func() { assert.NoError(t, response.Body.Close()) }()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode)
	return string(body)
}

func TestOnlyTheUngatedDetectorsAreCaughtOut(t *testing.T) {
	t.Parallel()
	e := execute(t.Context(), false, "-duration", "8s", "-listen", "127.0.0.1:0")
	url := e.await(t, `Status at (\S+)`)[1]
	e.await(t, "All services keep up.")
	response, err := http.Post(url+"payments", "application/json", strings.NewReader(`{"from": "ann", "to": "bob", "amount": 5}`))
	require.NoError(t, err)
	assert.NoError(t, response.Body.Close())
	assert.Contains(t, []int{http.StatusOK, http.StatusAccepted}, response.StatusCode, "the stream's scores below leave it out")
	e.await(t, `aml gated .* held by graph`)
	assert.Contains(t, get(t, url), `"fraud"`)
	assert.Contains(t, get(t, url+"metrics"), `gate="aml"`)

	require.Equal(t, exitOK, <-e.exit, e)
	assert.Regexp(t, `(?m)^aml gated +800 +0 +0 +0 of 14 `, e)
	assert.Regexp(t, `(?m)^aml ungated +800 +0 +[1-9]\d* +[1-9]\d* of 14 `, e)
	assert.Regexp(t, `(?m)^fraud gated +800 +[1-9]\d* +[1-9]\d*, all marked `, e)
	assert.Regexp(t, `(?m)^fraud ungated +800 +0 +[1-9]\d* +[1-9]\d* of 6 `, e)
	assert.Regexp(t, `(?m)^with promptcommit.* \d+ ms +\d+ ms\nwithout.* \d+ ms +\d+ ms$`, e)
	assert.NotContains(t, e.String(), "\x1b", "piped output is plain")
}

func TestAStaleReadBehindTheGateFailsTheRun(t *testing.T) {
	t.Parallel()
	e := execute(t.Context(), false, "-duration", "4s", "-commit-first")
	require.Equal(t, exitFailed, <-e.exit, e)
	assert.Regexp(t, `FAIL: aml gated, unmarked: stale reads [1-9]`, e)
	assert.NotContains(t, e.String(), "PASS")
}

func TestInterruptEndsTheRunWithNoVerdict(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	e := execute(ctx, true, "-duration", "10m")
	e.await(t, "All services keep up.")
	interrupt()
	require.Equal(t, exitInterrupted, <-e.exit, e)
	assert.True(t, strings.HasSuffix(e.String(), "\x1b[?7hInterrupted.\n"), "the terminal is restored: %q", e)
}

func TestMistakesNameTheirCause(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { assert.NoError(t, taken.Close()) }()
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, closed.Close())

	for _, mistake := range []struct {
		args []string
		exit int
		says string
	}{
		{[]string{"-brokers", "kafka"}, exitUsage, `"kafka" is not host:port`},
		{[]string{"-brokers", ""}, exitUsage, `"" is not host:port`},
		{[]string{"-duration", "1s"}, exitUsage, "-duration must be from 4s"},
		{[]string{"-no-recheck"}, exitUsage, "-no-recheck needs -drill"},
		{[]string{"fast"}, exitUsage, `unexpected argument "fast"`},
		{[]string{"-brokers", closed.Addr().String()}, exitFailed, "no broker answers at [" + closed.Addr().String()},
		{[]string{"-listen", taken.Addr().String()}, exitFailed, "-listen: listen tcp " + taken.Addr().String()},
	} {
		e := execute(t.Context(), false, mistake.args...)
		assert.Equal(t, mistake.exit, <-e.exit, mistake.args)
		assert.Contains(t, e.String(), mistake.says)
	}
}
