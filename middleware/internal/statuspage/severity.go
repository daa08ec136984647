package statuspage

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark"
)

// longHold is the age at which an everyday hold needs a look. The log has the same limit.
const longHold = 10 * time.Second

// Trouble reports whether the state is one that a healthy system doesn't pass through every day.
func (s *section) Trouble() bool {
	switch s.State {
	case "", watermark.StateClear, watermark.StateAwaitingReading, watermark.StateBehind, watermark.StateOpenTransaction:
		return false
	case watermark.StateNeverCommitted:
		return s.Holding || s.Overtaken // A group need never commit on an empty partition.
	case watermark.StateAwaitingOwnCommit: // Every new group begins so.
		return slices.ContainsFunc(s.Rows, func(r row) bool { return r.Detail != "" })
	}
	return true
}

// severity orders the sections, the worst first.
type severity int

const (
	heldInTrouble severity = iota
	enforcedInTrouble
	waivedInTrouble
	goingEarly
	heldLong
	copiesHeld // Copies wait for the same outage as the live messages, whose section says more.
	waivedOnly
	heldBriefly // From here on, all is well.
	notClear
	inOrder
)

func (s *section) severity() severity {
	trouble := s.Trouble()
	long := s.HeldFor() >= longHold
	switch {
	case s.Copies && (trouble || long):
		return copiesHeld
	case trouble && s.Holding:
		return heldInTrouble
	case trouble && !s.Waived:
		return enforcedInTrouble
	case trouble:
		return waivedInTrouble
	case s.Overtaken:
		return goingEarly
	case long:
		return heldLong
	case s.Waived:
		return waivedOnly
	case s.Holding:
		return heldBriefly
	case s.State != watermark.StateClear:
		return notClear
	}
	return inOrder
}

// NeedsALook reports whether the section keeps the page from saying that all is well.
func (s *section) NeedsALook() bool { return s.severity() < heldBriefly }
