package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/headgate/headgate/testing/support/child"
)

// specVariable makes this program a member of a group. Its value is a spec in JSON.
const specVariable = "HEADGATE_CHAOS_MEMBER"

// Short timeouts let a group get over a fault in seconds, so that a run has room for many.
const (
	sessionTimeout    = 3 * time.Second
	heartbeatInterval = 500 * time.Millisecond
	rebalanceTimeout  = 5 * time.Second
)

// spec is all that a member's process is told.
type spec struct {
	Group   group
	Brokers []string
	Journal string
	Seed    uint64
	// Plain is set for one of a group's two members, which commits in its client's
	// usual way. The other uses transactions if it is a franz-go dependency, and
	// prompt commits if it is gated and no control.
	Plain bool
}

// runMember is the main function of a member's process.
func runMember(ctx context.Context, encoded string) error {
	var s spec
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return fmt.Errorf("reading %s: %w", specVariable, err)
	}
	j, err := openJournal(s.Journal) // Left open for handlers that outlast the router.
	if err != nil {
		return err
	}
	switch {
	case s.Group.isOfRefunds():
		return runRefundService(ctx, s, j)
	case !slices.Contains(dependencies, s.Group):
		return runGated(ctx, s, j)
	case s.Group == balances:
		return runPrompt(ctx, s, j)
	case s.Plain:
		return runPlain(ctx, s, j)
	default:
		return runTransactional(ctx, s, j)
	}
}

// member is one of a group's processes, through all of its restarts.
type member struct {
	name string
	spec spec
	dir  string
	fail func(error) // Ends the run.

	faulted sync.Mutex // Held from a fault until it is undone. It guards the rest while faults go on.
	cmd     *exec.Cmd
	process *child.Process
	ending  *atomic.Bool // Whether this process has been told to end.
}

func (m *member) path(extension string) string { return filepath.Join(m.dir, m.name+extension) }

// start starts the process. If that ends unasked, the run fails.
func (m *member) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(m.spec)
	if err != nil {
		return err
	}
	status, err := os.Create(m.path(".status"))
	if err != nil {
		return err
	}
	defer func() { _ = status.Close() }()

	cmd := exec.Command(self)
	// A member's heap is so small that by default it would spend its time collecting.
	cmd.Env = append(os.Environ(), "GOGC=800", specVariable+"="+string(encoded))
	cmd.Stdout = status
	process, err := child.Start(cmd, m.path(".log"))
	if err != nil {
		return fmt.Errorf("starting %s: %w", m.name, err)
	}
	ending := new(atomic.Bool)
	m.cmd, m.process, m.ending = cmd, process, ending
	go func() {
		if <-process.Exited(); !ending.Load() {
			m.fail(fmt.Errorf("%s ended unasked: %s", m.name, process.Report()))
		}
	}()
	return nil
}

func (m *member) kill() {
	if m.process != nil {
		m.ending.Store(true)
		m.process.Kill()
	}
}

// crash asks a gated process to kill itself among its next copies. It reports false
// if ctx ends first, and the process must then be killed.
func (m *member) crash(ctx context.Context) bool {
	m.ending.Store(true)
	_ = m.process.Signal(syscall.SIGUSR2) // It fails only if the process has ended.
	select {
	case <-m.process.Exited():
		if m.cmd.ProcessState.Exited() {
			m.fail(fmt.Errorf("%s ended unasked: %s", m.name, m.process.Report()))
		}
		return true
	case <-ctx.Done():
		return false
	}
}

// stop sends SIGTERM. Leaving a group can take long while a broker is away, so
// a slow process is killed, as an orchestrator would. One that fails is an error.
func (m *member) stop(ctx context.Context) error {
	const grace = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	m.ending.Store(true)
	_ = m.process.Stop(ctx)
	if m.cmd.ProcessState.ExitCode() > 0 {
		return fmt.Errorf("%s failed while it shut down: %s", m.name, m.process.Report())
	}
	return nil
}

// statuses returns each gate's status. It ends the processes, which leave their
// goroutines' stacks in their logs.
func statuses(gated []*member) string {
	for _, signal := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGQUIT} {
		for _, m := range gated {
			m.ending.Store(true)
			_ = m.process.Signal(signal) // One that is down shows no status.
		}
		time.Sleep(time.Second)
	}
	var all []byte
	for _, m := range gated {
		status, err := os.ReadFile(m.path(".status"))
		if err != nil || len(status) == 0 {
			status = []byte("  no answer\n")
		}
		all = fmt.Appendf(all, "Status of %s:\n%s", m.name, status)
	}
	return string(all)
}
