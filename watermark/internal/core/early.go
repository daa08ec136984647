package core

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Reason says what lets a message go early. Where its dependencies give different reasons, the least counts.
type Reason int

// These are the reasons. Package watermark documents each, as an EarlyReason.
const (
	Stale Reason = iota
	Waived
	Skipped
	Unproven
)

// EarlyRelease describes a message that goes before its dependencies are known to be past it, or that one has skipped.
type EarlyRelease struct {
	Reason Reason
	// Behind has each such dependency, and starts with one that gives that reason.
	Behind []DependencyStatus

	query reading.Query
}

// CanRecheck reports whether a later check of the message could fare better.
// It can't once every dependency has committed past the message.
func (e *EarlyRelease) CanRecheck() bool { return e.Reason == Stale || e.Reason == Waived }

// add takes one more dependency that the message goes ahead of.
func (e *EarlyRelease) add(behind DependencyStatus, reason Reason) {
	if reason < e.Reason {
		e.Reason = reason
		e.Behind = slices.Insert(e.Behind, 0, behind)
	} else {
		e.Behind = append(e.Behind, behind)
	}
}

// early returns the mark for a message that may go. It returns nil if every dependency has read the message.
func (msg *Message) early(now time.Time) *EarlyRelease {
	var early *EarlyRelease
	for i, d := range msg.topic.dependencies {
		v, reason, isEarly := msg.earlyFor(d, now)
		if !isEarly {
			continue
		}
		if early == nil {
			early = &EarlyRelease{Reason: reason, query: msg.Query}
		}
		status := msg.topic.Report.Dependencies[i].status(v, msg.Partition, nil, now)
		early.add(status, reason)
	}
	return early
}

// earlyFor reports whether a message that may go is early for one dependency, and if it is, how and why.
func (msg *Message) earlyFor(d *dependency, now time.Time) (v reading.Verdict, reason Reason, isEarly bool) {
	v = msg.topic.judge(d, msg.Query, now)
	waived := msg.topic.waives(d, now)
	if waived && v.State == reading.Unread {
		// A waived dependency's fresh reading is not waited for, so its latest must tell whether the message is early.
		anyReading := msg.Query
		anyReading.NotBefore = time.Time{}
		v = msg.topic.judge(d, anyReading, now)
	}
	v = msg.bypassed(d, now).explain(d, v)

	// If the dependency is not past the message, only a waiver or the message's age can have let it go.
	if v.State != reading.Clear {
		if waived {
			return v, Waived, true
		}
		return v, Stale, true
	}
	if skip := d.skipped(msg.Query); skip != nil {
		return skip.Verdict(), reasonFor(*skip), true
	}
	return v, reason, false
}

func reasonFor(skip ledger.Skip) Reason {
	if skip.Unproven {
		return Unproven
	}
	return Skipped
}
