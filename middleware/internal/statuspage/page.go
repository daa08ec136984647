// Package statuspage turns snapshots of gates into the page that a browser is shown. It
// decides what counts as trouble, and which is the worst. Of ours it imports only watermark.
package statuspage

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark"
)

//go:embed page.html
var pageHTML string

var pageTemplate = template.Must(template.New("status").Funcs(template.FuncMap{
	"offset":     offsetText,
	"age":        ageText,
	"clock":      clockText,
	"partitions": partitionsText,
}).Parse(pageHTML))

// Write writes the page. Unless all is set, it shows a few partitions of each kind and names the rest.
func Write(w io.Writer, statuses []watermark.Status, all bool) error {
	return pageTemplate.Execute(w, newPage(statuses, all))
}

// page is what a browser is shown.
type page struct {
	Time     time.Time
	All      bool
	Gates    []watermark.Status
	Sections []*section // The worst comes first.
	Notices  []notices  // Each gate has one element.
}

func newPage(statuses []watermark.Status, all bool) page {
	p := page{Time: time.Now().UTC(), All: all, Gates: statuses}
	for _, status := range statuses {
		p.Sections = append(p.Sections, sectionsOf(status)...)
		p.Notices = append(p.Notices, noticesOf(status))
	}
	for _, s := range p.Sections {
		s.arrange(all)
	}
	slices.SortStableFunc(p.Sections, worstFirst)
	return p
}

// worstFirst orders sections. Those that hold nothing keep their order, since by lag each refresh would shuffle them.
func worstFirst(a, b *section) int {
	return cmp.Or(cmp.Compare(a.severity(), b.severity()), longestHeldFirst(a.longestHeld(), b.longestHeld()))
}

// Headline returns the worst section that needs a look, or nil if nothing does.
func (p page) Headline() *section {
	if len(p.Sections) > 0 && p.Sections[0].NeedsALook() {
		return p.Sections[0]
	}
	return nil
}

// More counts the sections that need a look, besides the headline's.
func (p page) More() (n int) {
	for i, s := range p.Sections {
		if i > 0 && s.NeedsALook() {
			n++
		}
	}
	return n
}

// Noticed reports whether a notice keeps the page from saying that all is well.
func (p page) Noticed() bool { return slices.ContainsFunc(p.Notices, notices.needALook) }

// Past reports whether a notice tells of messages that went unchecked, which stays true when the trouble is over.
func (p page) Past() bool {
	return slices.ContainsFunc(p.Notices, func(n notices) bool { return len(n.Lost)+len(n.Skipped)+len(n.Unproven) > 0 })
}

// Chains reports whether any section needs the column for a stage's partition.
func (p page) Chains() bool {
	return slices.ContainsFunc(p.Sections, func(s *section) bool { return s.Chain })
}

// Gating reports whether any gate has a topic.
func (p page) Gating() bool {
	return slices.ContainsFunc(p.Sections, func(s *section) bool { return s.Topic != "" })
}
