package logging

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// retentionLog is what has been logged of a topic's retention.
type retentionLog struct {
	repeater

	// unknown has the kinds of cause for which the retention couldn't be read. Each is logged once.
	unknown []reading.Condition
}

// firstOfItsKind reports whether no such cause has been logged, and takes this one as logged.
func (r *retentionLog) firstOfItsKind(cause error) bool {
	kind := reading.FaultOf(cause).State
	if slices.Contains(r.unknown, kind) {
		return false
	}
	r.unknown = append(r.unknown, kind)
	return true
}

// retentionWarnings returns the lines on messages that retention may soon delete.
func (l *WatchLog) retentionWarnings(topics []*core.WatchedTopic, now time.Time) (lines []Line) {
	logs := map[*core.WatchedTopic]*retentionLog{}
	for _, t := range topics {
		logs[t] = cmp.Or(l.retention[t], &retentionLog{})
		limits, known := t.Report.Retention()
		age, hasAge := t.Report.Oldest(now)
		switch {
		case !known || !hasAge:
		case limits.Err != nil:
			if logs[t].firstOfItsKind(limits.Err) {
				lines = append(lines, l.retentionUnknownLine(t.Report.RetainedIn(), limits.Err))
			}
		case limits.Near(age) && logs[t].due("", now):
			lines = append(lines, l.retentionNearLine(t.Report.RetainedIn(), limits, age))
		}
	}
	l.retention = logs
	return lines
}

func (l *WatchLog) retentionUnknownLine(topic string, cause error) Line {
	fields := watermill.LogFields{"topic": topic, "cause": cause.Error()}
	return infoLine(l.logger, "The time that held messages have left is unknown", fields)
}

func (l *WatchLog) retentionNearLine(topic string, limits reading.RetentionConfig, age time.Duration) Line {
	left := max(limits.Time-age, 0).Round(time.Second)
	fields := watermill.LogFields{
		"topic":        topic,
		"left":         left.String(),
		"retention":    limits.Time.String(),
		"size_limited": limits.SizeLimited,
	}
	err := fmt.Errorf("the oldest may go in %s: raise %s of topic %q, or end the hold", left, limits.Setting, topic)
	if limits.SizeLimited {
		err = fmt.Errorf("%w; retention.bytes may delete it sooner", err)
	}
	return errorLine(l.logger, "Retention may delete held messages", err, fields)
}
