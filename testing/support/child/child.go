// Package child runs the servers and clients of a test as processes that, on
// Linux, die with the process that started them.
package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

// Process is a started command.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Start starts cmd. Its standard error is appended to the file at logPath, and
// so is its standard output unless cmd sends that elsewhere.
func Start(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	cmd.SysProcAttr = attributes()

	p := &Process{cmd: cmd, logPath: logPath, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(p.exited)
		// Linux signals the child when the thread that forked it ends, so
		// that thread is kept for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // Report has the outcome.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Signal sends a signal to the process.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill ends the process with SIGKILL, if it still runs, and waits for that.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // It fails only if the process has ended.
	<-p.exited
}

// Stop sends SIGTERM and waits for the process to end. If ctx ends first, it
// kills the process and returns an error.
func (p *Process) Stop(ctx context.Context) error {
	defer p.Kill()
	if err := p.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("killed, since it did not stop in time: %w", ctx.Err())
	}
}

// Report says whether and how the process ended, and quotes the end of its log.
func (p *Process) Report() string {
	state := "still running"
	select {
	case <-p.exited:
		state = p.cmd.ProcessState.String()
	default:
	}
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		return fmt.Sprintf("%s; %v", state, err)
	}
	const quoted = 4000
	return fmt.Sprintf("%s; its log ends:\n%s", state, strings.TrimSpace(string(log[max(0, len(log)-quoted):])))
}
