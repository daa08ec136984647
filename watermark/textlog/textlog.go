// Package textlog keeps text from users and from Kafka from forging a log line.
//
// Every constructor of Headgate's passes its logger through [Wrap], so a service
// has no need to. The package is public only because the tracker and the
// middleware share it. It imports nothing of ours.
package textlog

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ThreeDotsLabs/watermill"
)

// Wrap returns a logger that writes line ends, terminal escapes and all else that
// isn't printable as Go escapes, such as \n. That covers the message, the error, and
// the fields' names and values. Whatever is printable reaches the logger as it was given.
//
// A nil logger gives one that logs nothing.
func Wrap(logger watermill.LoggerAdapter) watermill.LoggerAdapter {
	switch logger.(type) {
	case nil:
		return watermill.NopLogger{}
	case watermill.NopLogger, escapingLogger:
		return logger
	}
	return escapingLogger{next: logger}
}

type escapingLogger struct{ next watermill.LoggerAdapter }

func (l escapingLogger) Error(msg string, err error, fields watermill.LogFields) {
	if err != nil && !printable(fmt.Sprint(err)) {
		err = escapedError{err}
	}
	l.next.Error(escape(msg), err, escapeFields(fields))
}

func (l escapingLogger) Info(msg string, fields watermill.LogFields) {
	l.next.Info(escape(msg), escapeFields(fields))
}

func (l escapingLogger) Debug(msg string, fields watermill.LogFields) {
	l.next.Debug(escape(msg), escapeFields(fields))
}

func (l escapingLogger) Trace(msg string, fields watermill.LogFields) {
	l.next.Trace(escape(msg), escapeFields(fields))
}

func (l escapingLogger) With(fields watermill.LogFields) watermill.LoggerAdapter {
	return escapingLogger{next: l.next.With(escapeFields(fields))}
}

// escapedError changes an error's text, and still matches all that the error does.
type escapedError struct{ cause error }

func (e escapedError) Error() string { return escape(fmt.Sprint(e.cause)) }
func (e escapedError) Unwrap() error { return e.cause }

// escapeFields never changes the map that it is given. It copies the map only if a field
// needs escaping, since watermill-kafka traces every message through this logger.
func escapeFields(fields watermill.LogFields) watermill.LogFields {
	var escaped watermill.LogFields
	for name, value := range fields {
		text := textOf(value)
		if printable(name) && printable(text) {
			continue
		}
		if escaped == nil {
			escaped = maps.Clone(fields)
		}
		if !printable(text) {
			value = escape(text)
		}
		delete(escaped, name)
		escaped[escape(name)] = value
	}
	if escaped == nil {
		return fields
	}
	return escaped
}

// textOf returns the text that a field's value puts in a line. A number or a truth value has none to check.
func textOf(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case nil, bool, int, int32, int64, uint64:
		return ""
	}
	return fmt.Sprint(value)
}

func printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) })
}

// escape leaves quotes and backslashes alone, so text that is escaped twice reads the same.
func escape(text string) string {
	if printable(text) {
		return text
	}
	var escaped strings.Builder
	for text != "" {
		_, size := utf8.DecodeRuneInString(text)
		character := text[:size]
		text = text[size:]
		if !printable(character) {
			character = strings.Trim(strconv.Quote(character), `"`)
		}
		escaped.WriteString(character)
	}
	return escaped.String()
}
