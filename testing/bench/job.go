package main

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// jobVariable makes this program a worker. Each way to wait has a process of its
// own, so that its CPU time and memory are its own.
const jobVariable = "HEADGATE_BENCH_JOB"

type kind string

const (
	ungatedKind    kind = "no gate"
	floorKind      kind = "the floor"
	fetchKind      kind = "a fetch for every message"
	pollKind       kind = "poll"
	joinKind       kind = "the join"
	middlewareKind kind = "Headgate middleware"
	subscriberKind kind = "Headgate subscriber"
	trackerKind    kind = "Headgate tracker" // With no consumer.
)

// way is a way to wait.
type way struct {
	Kind  kind
	Pause time.Duration // Of a poll.
	// Prompt gives the worker's own group prompt commits.
	Prompt bool
	// Unspaced hides its backlog from prompt commits, so that they are never spaced out.
	Unspaced bool
	// Place, from 1, puts it in a row of services, each of which waits for the one before.
	Place int
}

var (
	ungated    = way{Kind: ungatedKind}
	floor      = way{Kind: floorKind}
	fetchEach  = way{Kind: fetchKind}
	join       = way{Kind: joinKind}
	middleware = way{Kind: middlewareKind}
	subscriber = way{Kind: subscriberKind}
	// bareTracker has one call of Tracker.Wait on each partition.
	bareTracker = way{Kind: trackerKind}
	// ungatedPrompt is a dependency with prompt commits.
	ungatedPrompt = way{Kind: ungatedKind, Prompt: true}
	// ungatedUnspaced is one whose commits stay prompt in a backlog.
	ungatedUnspaced = way{Kind: ungatedKind, Prompt: true, Unspaced: true}
	// plainPoll is what the schedule has to match where it can predict nothing.
	plainPoll = poll(15 * time.Millisecond)

	bothForms = []way{middleware, subscriber}
)

func poll(pause time.Duration) way { return way{Kind: pollKind, Pause: pause} }

func (w way) String() string {
	switch {
	case w.Kind == pollKind:
		return fmt.Sprint("poll every ", w.Pause)
	case w.Place > 0:
		return fmt.Sprint(w.Kind, " ", w.Place)
	case w.Unspaced:
		return fmt.Sprint(w.Kind, ", prompt commits with no spacing")
	case w.Prompt:
		return fmt.Sprint(w.Kind, ", prompt commits")
	}
	return string(w.Kind)
}

// job is what a worker is to do.
type job struct {
	Way        way
	Brokers    []string
	Topic      string
	Partitions int
	Groups     []string
	Own        string // The worker's group. The default is a new one.
	Progress   string // The join's topic.
	AcksAll    bool   // Of the join's records.
	Crowd      crowd  // What else a bare tracker follows.

	MaxReadsPerSecond int
	FetchBytes        int32

	Measured window
	Drain    int64 // If set, the job is to handle this many messages, and note only how long that took.
	// LastCommit keeps a worker that has drained alive for a moment, so that its last commit is sent.
	LastCommit bool
	Samples    int // How many times, within Measured, to weigh the heap.
	Profile    string
}

// outcome is what a worker saw.
type outcome struct {
	Handled stamps
	Held    stamps // For how many nanoseconds Headgate held each message.
	Drained window // From a backlog's first message to its last.

	Waiting   []request // Sent in order to wait.
	Consuming []request // Sent by the consumer itself.

	CPU      time.Duration // Within Measured, or while draining.
	Resident int64         // Bytes, at the end.
	Heap     []int64       // Live bytes, over those at the start.
}

// news is what a worker is told on its standard input.
type news struct {
	Committed int   // The dependency that just has, unless Until is set.
	Until     []int // The job ends once Measured has, and each partition is handled up to this.
}

// process is a worker, seen from outside.
type process struct {
	way      way
	cmd      *exec.Cmd
	in       io.Writer
	out, log bytes.Buffer
}

func (b *testbed) spawn(ctx context.Context, j job) (*process, error) {
	j.Brokers = b.brokers
	if b.profiles != "" {
		j.Profile = filepath.Join(b.profiles, strings.ReplaceAll(j.Way.String(), " ", "-")+".pprof")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	p := &process{way: j.Way, cmd: exec.CommandContext(ctx, self)}
	p.cmd.Env = append(os.Environ(), jobVariable+"="+string(encoded))
	p.cmd.Stdout = &p.out
	p.cmd.Stderr = &p.log
	p.in, err = p.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return p, p.cmd.Start()
}

// tell can fail only if the worker has ended, which wait reports.
func (p *process) tell(n news) { _ = json.NewEncoder(p.in).Encode(n) }

func (p *process) wait() (o outcome, err error) {
	if err := p.cmd.Wait(); err != nil {
		return o, fmt.Errorf("%s: %w: %s", p.way, err, strings.TrimSpace(p.log.String()))
	}
	return o, gob.NewDecoder(&p.out).Decode(&o)
}

// do runs one job, in which at least each partition's first message must be handled.
func (b *testbed) do(ctx context.Context, j job) (outcome, error) {
	p, err := b.spawn(ctx, j)
	if err != nil {
		return outcome{}, err
	}
	p.tell(news{Until: slices.Repeat([]int{1}, j.Partitions)})
	return p.wait()
}
