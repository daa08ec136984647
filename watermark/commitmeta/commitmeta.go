// Package commitmeta reads and writes what Headgate stores in the metadata of a commit.
// [Parse] reads the text, and [Metadata.String] writes it.
//
// The package is not for users, and carries no promise: any release may change it. It can be imported
// only because no internal folder can serve both the tracker and the middleware.
//
// The stored format is a promise, and README.md describes it. The package does no I/O, and
// imports nothing of ours.
package commitmeta

import (
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
)

// header is the first word of version 1.
const header = "headgate/1"

// Metadata is what one partition's commit states. The zero value states nothing.
type Metadata struct {
	// Start is stated by a group that has promptcommit.Wrap or a gate.
	Start Start
	// Partitions is how many the topic had when the group began at the newest offset, or else zero.
	// It tells the group's other members that those were not added later.
	Partitions int
	// Ranges are stated by a gated service.
	Ranges []Range
	// Originals are stated by a gated service on its recheck topic, the most urgent first.
	Originals []Original
}

// Start is the offset from which a group has read a partition without a break.
type Start struct {
	Cause  Cause // It is empty if the group states no start.
	Offset int64
}

// Stated reports whether there is a start. If there is none, the offset means nothing.
func (s Start) Stated() bool { return s.Cause != "" }

// Cause says why a group's reading starts where it does.
type Cause string

const (
	// Began means that the group had no commit before, and has read nothing below the offset.
	Began Cause = "began"
	// Resumed means that the group could not go on from its commit, and has had a break below the offset.
	Resumed Cause = "resumed"
	// Continued means that one or two offsets were deleted before the group had passed them.
	// They may have been transaction markers, so this shows no fault of the group's.
	Continued Cause = "continued"
)

// Range is a run of offsets that a gate marks as early, from First up to but not including End.
type Range struct {
	First, End int64
	Reason     Reason
	// Dependency is the consumer group that the mark is for. If it is empty, the name
	// did not fit, and the mark is for every dependency.
	Dependency string
}

// Reason is the mark that a range's messages get.
type Reason string

const (
	// Skipped means that the dependency never read the records.
	Skipped Reason = "skipped"
	// Unproven means that nothing shows whether the dependency read them.
	Unproven Reason = "unproven"
)

// Parse returns what a commit's metadata states. Text that is not ours, is of another
// version or is damaged states nothing, and ours is then false.
func Parse(text string) (metadata Metadata, ours bool) {
	fields, ours := strings.CutPrefix(text, header+" ")
	if !ours {
		return Metadata{}, false
	}
	for field := range strings.FieldsSeq(fields) {
		if !metadata.parseField(field) {
			return Metadata{}, false
		}
	}
	return metadata, true
}

// parseField reports whether the field is well formed. A field with an unknown name is passed over.
func (m *Metadata) parseField(field string) bool {
	name, value, _ := strings.Cut(field, "=")
	switch name {
	case string(Began), string(Resumed), string(Continued):
		offset, valid := parseOffset(value)
		repeated := m.Start.Stated()
		m.Start = Start{Cause: Cause(name), Offset: offset}
		return valid && !repeated
	case "partitions":
		count, err := strconv.ParseUint(value, 10, 31)
		m.Partitions = int(count)
		return err == nil
	case string(Skipped), string(Unproven):
		marked, valid := parseRange(Reason(name), value)
		m.Ranges = append(m.Ranges, marked)
		return valid
	case "original":
		original, valid := parseOriginal(value)
		m.Originals = append(m.Originals, original)
		return valid
	}
	return true
}

func parseRange(reason Reason, text string) (_ Range, valid bool) {
	offsets, escaped, _ := strings.Cut(text, ":")
	firstText, lastText, _ := strings.Cut(offsets, "-")
	first, validFirst := parseOffset(firstText)
	last, validLast := parseOffset(lastText)
	dependency, err := url.PathUnescape(escaped)
	validOffsets := validFirst && validLast && first <= last && last < math.MaxInt64
	return Range{First: first, End: last + 1, Reason: reason, Dependency: dependency}, validOffsets && err == nil
}

func parseOffset(text string) (_ int64, valid bool) {
	offset, err := strconv.ParseUint(text, 10, 63)
	return int64(offset), err == nil
}

// String returns the text to commit, which is empty if there is nothing to state. It has at
// most [MaxBytes]. Ranges that don't fit are joined, so no offset loses its mark.
// Originals that don't fit are left out, since offsets of different partitions can't be joined.
func (m Metadata) String() string {
	var fields strings.Builder
	if m.Start.Stated() {
		fmt.Fprintf(&fields, " %s=%d", m.Start.Cause, m.Start.Offset)
	}
	if m.Partitions > 0 {
		fmt.Fprintf(&fields, " partitions=%d", m.Partitions)
	}
	for _, marked := range fit(m.Ranges, MaxBytes-len(header)-fields.Len()) {
		fields.WriteString(marked.field())
	}
	for _, original := range m.Originals {
		field := original.field()
		if len(header)+fields.Len()+len(field) > MaxBytes {
			break
		}
		fields.WriteString(field)
	}
	if fields.Len() == 0 {
		return ""
	}
	return header + fields.String()
}

// field returns the range as it is stored, with the space before it.
func (r Range) field() string {
	field := fmt.Sprintf(" %s=%d-%d", r.Reason, r.First, r.End-1)
	if r.Dependency == "" {
		return field
	}
	return field + ":" + url.PathEscape(r.Dependency)
}
