// Package waiver has the records of the waiver topic, and decides which of the fleet's waivers
// stand. It imports reading, pace for its times, and ledger to know a topic from its successor.
//
// The records are stored data: every later release must read version 1 as it is. README.md has the format.
package waiver

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// DefaultGate is the name of a gate that was given none. No record can address it.
	DefaultGate = "default"

	// MaxReason is the most bytes that a reason may have.
	MaxReason = 1000
	// MaxAuthor is the most bytes that an author may have.
	MaxAuthor = 200

	version = 1

	// These are the actions of a record.
	waive   = "waive"
	enforce = "enforce"
)

// record is the JSON of a record's value.
type record struct {
	Version int       `json:"version"`
	Action  string    `json:"action"`
	Gate    string    `json:"gate"`
	Group   string    `json:"group"`
	Until   time.Time `json:"until,omitzero"`
	Author  string    `json:"author,omitempty"`
	Reason  string    `json:"reason,omitempty"`
}

// Encode returns a record's value. The record enforces if Until is zero.
func Encode(w reading.WaiverTerms) ([]byte, error) {
	r := record{
		Version: version,
		Action:  waive,
		Gate:    w.Gate,
		Group:   w.Group,
		Until:   w.Until.UTC(),
		Author:  w.Author,
		Reason:  w.Reason,
	}
	if w.Until.IsZero() {
		r.Action = enforce
	}
	if err := r.validate(); err != nil {
		return nil, err
	}
	return json.Marshal(r)
}

// Decode reads a record. If it isn't understood, the entry has only the offset, the timestamp and an error.
func Decode(offset int64, timestamp time.Time, value []byte) reading.WaiverEntry {
	entry := reading.WaiverEntry{Offset: offset}
	entry.Since = timestamp.UTC()
	r, err := parse(value)
	if err != nil {
		entry.Err = fmt.Errorf("%.300s", err.Error())
		return entry
	}
	entry.Gate = r.Gate
	entry.Group = r.Group
	entry.Author = r.Author
	entry.Reason = r.Reason
	entry.Until = r.Until.UTC()
	return entry
}

// parse refuses a field that it doesn't know, since that may have been meant to narrow the waiver.
// It looks for those last, so that a record of a later version is refused for its version.
func parse(value []byte) (record, error) {
	var r record
	if err := json.Unmarshal(value, &r); err != nil {
		return record{}, err
	}
	if err := r.validate(); err != nil {
		return record{}, err
	}
	strict := json.NewDecoder(bytes.NewReader(value))
	strict.DisallowUnknownFields()
	err := strict.Decode(&r)
	return r, err
}

func (r record) validate() error {
	blank := func(s string) bool { return strings.TrimSpace(s) == "" }
	complete := !r.Until.IsZero() && !blank(r.Author) && !blank(r.Reason)
	switch {
	case r.Version != version:
		return fmt.Errorf("its version is %d, and this release reads version %d", r.Version, version)
	case r.Action != waive && r.Action != enforce:
		return fmt.Errorf("its action is %q, and not %q or %q", r.Action, waive, enforce)
	case blank(r.Gate) || blank(r.Group):
		return errors.New("it must name a gate and a group")
	case !utf8.ValidString(r.Author) || !utf8.ValidString(r.Reason):
		return errors.New("the author and the reason must be UTF-8")
	case r.Gate == DefaultGate:
		return errors.New("a gate with the default name can't be addressed: set the gate's Name")
	case len(r.Reason) > MaxReason:
		return fmt.Errorf("the reason has %d bytes, and may have %d", len(r.Reason), MaxReason)
	case len(r.Author) > MaxAuthor:
		return fmt.Errorf("the author has %d bytes, and may have %d", len(r.Author), MaxAuthor)
	case r.Action == enforce && !r.Until.IsZero():
		return errors.New("a record that enforces has no end")
	case r.Action == waive && !complete:
		return errors.New("a waiver needs an end, an author and a reason")
	}
	return nil
}
