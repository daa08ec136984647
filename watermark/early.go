package watermark

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
)

// EarlyReason says what let a message go early.
type EarlyReason string

// These are the reasons.
const (
	// EarlyWaived means that every dependency that was behind is waived.
	EarlyWaived EarlyReason = "waived"
	// EarlyStale means that ReleaseStaleAfter had run out.
	EarlyStale EarlyReason = "stale"
	// EarlySkipped means that a dependency has committed past the message without reading it, or what was made
	// from it: it started later, or retention had deleted that. No wait would help. It gives way to the two above.
	EarlySkipped EarlyReason = "skipped"
	// EarlyUnproven means that a dependency has committed past the message, but may have started at the newest
	// offset and never read it. It may well have the data, so [Early.Lacks] is false. It gives way to the others.
	EarlyUnproven EarlyReason = "unproven"
)

// earlyReasons is indexed by the core's reasons.
var earlyReasons = [...]EarlyReason{
	core.Stale:    EarlyStale,
	core.Waived:   EarlyWaived,
	core.Skipped:  EarlySkipped,
	core.Unproven: EarlyUnproven,
}

// Early describes a message that went before its dependencies were known to be past it, or that one has skipped or may have.
type Early struct {
	Reason EarlyReason
	// Behind has each such dependency. The first is the one that is counted.
	// A dependency for which the message is only unproven has the state [StateClear].
	Behind []Standing
}

// Lacks reports whether a dependency that has the group, in any stage, is behind the message or has skipped it.
func (e Early) Lacks(group string) bool {
	if e.Reason == EarlyUnproven {
		return false
	}
	return slices.ContainsFunc(e.Behind, func(s Standing) bool {
		return s.State != StateClear && slices.Contains(s.Dependency.Groups(), group)
	})
}

// newEarly puts an early release into public form.
func newEarly(release *core.EarlyRelease, now time.Time) *Early {
	early := &Early{Reason: earlyReasons[release.Reason]}
	for _, behind := range release.Behind {
		early.Behind = append(early.Behind, newStanding(behind, now))
	}
	return early
}
