package logging

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// Waived says that this process has waived or enforced a group. It is called without the lock.
func (l *WatchLog) Waived(group string, waived bool) {
	text := "Dependency enforced"
	if waived {
		text = "Dependency waived: it holds nothing, and messages may go early"
	}
	l.logger.Info(text, watermill.LogFields{"group": group})
}

// fleetWaivers returns a line for each of the fleet's waivers that has come or gone.
func (l *WatchLog) fleetWaivers(now time.Time) (lines []Line) {
	current := l.currentWaivers(now)
	for _, terms := range l.waivers {
		stillWaived := slices.ContainsFunc(current, func(next reading.WaiverTerms) bool { return next.Group == terms.Group })
		hadEffect := l.watch.DependsOn(terms.Group) == nil
		if hadEffect && !stillWaived {
			lines = append(lines, infoLine(l.logger, "The fleet's waiver is no longer in force", waiverFields(terms)))
		}
	}
	for _, terms := range current {
		if !slices.Contains(l.waivers, terms) {
			lines = append(lines, l.newWaiverLine(terms))
		}
	}
	l.waivers = current
	return lines
}

// currentWaivers returns the fleet's waivers for the watch. One that came and went since
// the round before has released messages too, so it is included. The next round logs its end.
func (l *WatchLog) currentWaivers(now time.Time) []reading.WaiverTerms {
	current := l.watch.State.Waivers(now)
	if l.watch.IgnoreFleetWaivers {
		return current
	}
	for _, begun := range l.tracker.begun {
		if begun.Gate == l.watch.Name && !slices.Contains(current, begun) {
			current = slices.Insert(current, 0, begun)
		}
	}
	return current
}

func (l *WatchLog) newWaiverLine(terms reading.WaiverTerms) Line {
	fields := waiverFields(terms)
	if err := l.watch.DependsOn(terms.Group); err != nil {
		return errorLine(l.logger, "The fleet's waiver has no effect", err, fields)
	}
	return infoLine(l.logger, "Dependency waived for the fleet: it holds nothing, and messages may go early", fields)
}

// waiverFields quotes a waiver's text, since anyone who may write to the waiver topic has chosen it.
func waiverFields(terms reading.WaiverTerms) watermill.LogFields {
	return watermill.LogFields{
		"group":  fmt.Sprintf("%q", terms.Group),
		"author": fmt.Sprintf("%q", terms.Author),
		"reason": fmt.Sprintf("%q", terms.Reason),
		"until":  terms.Until.UTC().Format(time.RFC3339),
	}
}

// waivedButKeepingUp says when a waiver is no longer needed. Nothing else would
// show that, since a gate that is quicker than its dependency goes on releasing early.
func (l *WatchLog) waivedButKeepingUp(now time.Time) (lines []Line) {
	waived := map[string]*repeater{}
	for _, group := range l.watch.Groups {
		if !l.watch.State.Waived(group, now) {
			continue
		}
		waived[group] = cmp.Or(l.keepingUp[group], &repeater{})
		if l.watch.State.KeepingUp(group, now) && waived[group].due("", now) {
			const text = "A waived dependency is keeping up again, and can be enforced"
			lines = append(lines, infoLine(l.logger, text, watermill.LogFields{"group": group}))
		}
	}
	l.keepingUp = waived
	return lines
}
