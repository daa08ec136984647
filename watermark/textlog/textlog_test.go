package textlog_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/textlog"
)

func TestTextStaysOnItsLineWhereverItIsGiven(t *testing.T) {
	t.Parallel()
	const text, want = "a\nb\r\x1b[2J\u2028\u202e\u0085\xff", `a\nb\r\x1b[2J\u2028\u202e\u0085\xff`
	for place, log := range map[string]func(watermill.LoggerAdapter){
		"an error's message": func(l watermill.LoggerAdapter) { l.Error(text, nil, nil) },
		"an error":           func(l watermill.LoggerAdapter) { l.Error("", errors.New(text), nil) },
		"an error's field":   func(l watermill.LoggerAdapter) { l.Error("", nil, watermill.LogFields{"f": text}) },
		"a message":          func(l watermill.LoggerAdapter) { l.Info(text, nil) },
		"a field's name":     func(l watermill.LoggerAdapter) { l.Info("", watermill.LogFields{text: 1}) },
		"a list":             func(l watermill.LoggerAdapter) { l.Debug("", watermill.LogFields{"f": []string{text}}) },
		"an error as field":  func(l watermill.LoggerAdapter) { l.Trace("", watermill.LogFields{"f": errors.New(text)}) },
		"a lasting field":    func(l watermill.LoggerAdapter) { l.With(watermill.LogFields{"f": text}).Info("", nil) },
		"a derived logger":   func(l watermill.LoggerAdapter) { l.With(nil).Info(text, nil) },
	} {
		var out strings.Builder
		log(textlog.Wrap(watermill.NewStdLoggerWithOut(&out, true, true)))
		assert.Contains(t, out.String(), want, place)
		assert.Equal(t, 1, strings.Count(out.String(), "\n"), place)
	}
}

func TestWhatIsPrintableReachesTheLoggerAsItWasGiven(t *testing.T) {
	t.Parallel()
	captured := watermill.NewCaptureLogger()
	fields := watermill.LogFields{"group": `größe "a\n"`, "offset": int64(3), "for": time.Second, "cause": "a\nb"}
	textlog.Wrap(captured).Error("Holding", io.EOF, fields)

	line := captured.Captured()[watermill.ErrorLogLevel][0]
	assert.Same(t, io.EOF, line.Err)
	assert.Equal(t, fields.Add(watermill.LogFields{"cause": `a\nb`}), line.Fields)
	assert.Equal(t, "a\nb", fields["cause"], "the caller's map is left alone")
}

func TestAnEscapedErrorStillMatchesItsCause(t *testing.T) {
	t.Parallel()
	captured := watermill.NewCaptureLogger()
	textlog.Wrap(captured).Error("", errors.Join(io.EOF, io.ErrClosedPipe), nil)

	err := captured.Captured()[watermill.ErrorLogLevel][0].Err
	require.ErrorIs(t, err, io.EOF)
	assert.EqualError(t, err, `EOF\nio: read/write on closed pipe`)
}

func TestATraceOfAnOrdinaryMessageAllocatesNothing(t *testing.T) {
	logger := textlog.Wrap(watermill.NewStdLogger(false, false))
	fields := watermill.LogFields{"topic": "payments", "kafka_partition": int32(3), "kafka_partition_offset": int64(1000)}
	assert.Zero(t, testing.AllocsPerRun(100, func() { logger.Trace("Message sent to consumer", fields) }))
}

func TestNoLoggerLogsNothing(t *testing.T) {
	t.Parallel()
	assert.Equal(t, watermill.NopLogger{}, textlog.Wrap(nil))
}
