package wait

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stated"
)

// report says how a wait ended.
type report struct {
	ClusterID string        `json:"cluster_id"`
	CaughtUp  bool          `json:"caught_up"`
	Waited    time.Duration `json:"waited_ns"`
	// Error names the blocker.
	Error   string     `json:"error,omitempty"`
	Deleted []deletion `json:"deleted,omitempty"`
	// DeletedError says why more may have been deleted.
	DeletedError string `json:"deleted_error,omitempty"`
	// MaybeMarkers counts deleted offsets that are left out of Deleted, since they may be transaction markers.
	MaybeMarkers int64          `json:"maybe_markers,omitempty"`
	NeverRead    []stated.Start `json:"never_read,omitempty"`
	Unproven     []doubt        `json:"unproven,omitempty"`

	skipped      bool // One of NeverRead falls in the time that the wait asks about.
	failOnUnread bool
}

// deletion counts what Kafka has deleted of a stage's topic before its group was seen to pass it.
type deletion struct {
	watermark.Stage
	// Unread offsets were gone while the group's commit was still below them.
	Unread int64 `json:"unread"`
	// Unseen offsets were passed and deleted between two looks, in an order that Kafka doesn't keep.
	Unseen int64 `json:"unseen"`
	// Recreated means that the topic is another than it was, so what it had is gone.
	Recreated bool `json:"recreated,omitempty"`
}

// doubt counts the offsets that a group's first commit passed, if it may have begun at the newest offset.
type doubt struct {
	watermark.Stage
	Offsets int64 `json:"offsets"`
}

// addTally adds what each of the stages never read.
func (r *report) addTally(t tally, named []watermark.Stage) {
	for _, stage := range named {
		c := t.counts[stage]
		if c.unread > 0 || c.unseen > 0 || c.recreated {
			r.Deleted = append(r.Deleted, deletion{Stage: stage, Unread: c.unread, Unseen: c.unseen, Recreated: c.recreated})
		}
		if c.unproven > 0 {
			r.Unproven = append(r.Unproven, doubt{Stage: stage, Offsets: c.unproven})
		}
		r.MaybeMarkers += c.maybeMarkers
		r.NeverRead = append(r.NeverRead, c.neverRead...)
	}
	r.skipped = slices.ContainsFunc(r.NeverRead, t.since.asksAbout)
}

// failed reports whether the command must exit with 1.
func (r *report) failed() bool {
	leftUnread := len(r.Deleted) > 0 || r.skipped
	return !r.CaughtUp || r.failOnUnread && leftUnread
}

// WriteText writes the report, and begins with the outcome.
func (r *report) WriteText(p *output.Page) {
	p.Line(r.outcome())
	for _, d := range r.Deleted {
		d.write(p)
	}
	for _, finding := range stated.Findings(r.NeverRead) {
		p.Linef("On %s, %s %s.", finding.Stage().Topic, output.GroupName(finding.Stage().Group), finding.Phrase())
	}
	for _, d := range r.Unproven {
		p.Linef("Unproven: %s of %s. The first commit of %s came late and passed them all, as it does if a group begins at the newest offset.",
			output.Plural(d.Offsets, "offset"), d.Topic, output.GroupName(d.Group))
	}
	if r.MaybeMarkers > 0 {
		p.Linef("Not counted: %s that Kafka has deleted, which may have been only transaction markers.", output.Plural(r.MaybeMarkers, "offset"))
	}
	if r.DeletedError != "" {
		p.Line("Whether offsets were deleted unread is unknown: " + r.DeletedError)
	}
}

func (r *report) outcome() string {
	caughtUp := "Caught up after " + r.Waited.Round(time.Millisecond).String()
	switch {
	case !r.CaughtUp:
		return "Timed out: " + r.Error
	case r.failed() && len(r.Deleted) > 0:
		return "Failed: nothing is left to wait for, but Kafka has deleted offsets first."
	case r.failed():
		return "Failed: nothing is left to wait for, but a group has passed offsets that it never read."
	case len(r.Deleted) > 0:
		return caughtUp + ", but only with what Kafka still has."
	case r.skipped || len(r.Unproven) > 0:
		return caughtUp + ", but a group may not have read all that it passed."
	}
	return caughtUp + "."
}

func (d deletion) write(p *output.Page) {
	group := output.GroupName(d.Group)
	if d.Recreated {
		p.Linef("Topic %s was deleted and created again, and nothing shows that %s had read it.", d.Topic, group)
	}
	if d.Unread > 0 {
		p.Linef("Deleted unread: %s of %s, which %s had not passed.", output.Plural(d.Unread, "offset"), d.Topic, group)
	}
	if d.Unseen > 0 {
		p.Linef("Deleted, perhaps unread: %s of %s. Nothing shows whether %s read or skipped them.", output.Plural(d.Unseen, "offset"), d.Topic, group)
	}
}
