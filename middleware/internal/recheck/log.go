package recheck

import (
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill"
)

// copiesLogger logs the holds of copies as information, in words of their own.
// They wait for the same outage as the live messages, whose lines are the alarm.
type copiesLogger struct{ watermill.LoggerAdapter }

// staysAnError has the lines that tell of a check that may never be made in full.
var staysAnError = []string{
	"Retention may delete held messages",
	"Releasing messages that a dependency skipped",
	"Releasing messages that a dependency may not have read",
}

func (l copiesLogger) Info(msg string, fields watermill.LogFields) {
	l.LoggerAdapter.Info("Recheck: "+msg, fields)
}

func (l copiesLogger) Error(msg string, err error, fields watermill.LogFields) {
	if slices.Contains(staysAnError, msg) {
		l.LoggerAdapter.Error("Recheck: "+msg, err, fields)
		return
	}
	l.Info(msg, fields.Add(watermill.LogFields{"cause": fmt.Sprint(err)}))
}

func (l copiesLogger) With(fields watermill.LogFields) watermill.LoggerAdapter {
	return copiesLogger{l.LoggerAdapter.With(fields)}
}
