package rig

import (
	"slices"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
)

// Log is a logger that keeps its lines, except Watermill's traces, of which each message has several.
type Log struct {
	*watermill.CaptureLoggerAdapter

	t testing.TB
}

// NewLog returns an empty log. If the test fails, it shows the last errors and notices.
func NewLog(t testing.TB) *Log {
	l := &Log{watermill.NewCaptureLogger(), t}
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		for _, level := range []watermill.LogLevel{watermill.InfoLogLevel, watermill.ErrorLogLevel} {
			lines := l.Lines(level, "")
			for _, line := range lines[max(0, len(lines)-10):] {
				t.Logf("logged %q: %v %v", line.Msg, line.Err, line.Fields)
			}
		}
	})
	return l
}

// Trace keeps nothing.
func (*Log) Trace(string, watermill.LogFields) {}

// With returns a logger that adds the fields, and writes to the same log.
func (l *Log) With(fields watermill.LogFields) watermill.LoggerAdapter {
	return &Log{l.CaptureLoggerAdapter.With(fields).(*watermill.CaptureLoggerAdapter), l.t}
}

// Lines returns the lines of a level that start with the text.
func (l *Log) Lines(level watermill.LogLevel, text string) []watermill.CapturedMessage {
	return slices.DeleteFunc(slices.Clone(l.Captured()[level]), func(line watermill.CapturedMessage) bool {
		return !strings.HasPrefix(line.Msg, text)
	})
}

// Await waits for a line that starts with the text, and returns the first.
func (l *Log) Await(level watermill.LogLevel, text string) watermill.CapturedMessage {
	l.t.Helper()
	Until(l.t, "the log says: "+text, func() bool { return len(l.Lines(level, text)) > 0 })
	return l.Lines(level, text)[0]
}
