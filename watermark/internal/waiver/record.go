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

	// MaxReason and MaxAuthor are the most bytes in those fields.
	MaxReason, MaxAuthor = 1000, 200

	version        = 1
	waive, enforce = "waive", "enforce"
)

type record struct {
	Version int       `json:"version"`
	Action  string    `json:"action"`
	Gate    string    `json:"gate"`
	Group   string    `json:"group"`
	Until   time.Time `json:"until,omitzero"`
	Author  string    `json:"author,omitempty"`
	Reason  string    `json:"reason,omitempty"`
}

// Encode returns a record's value. It enforces if Until is zero.
func Encode(w reading.WaiverTerms) ([]byte, error) {
	r := record{version, waive, w.Gate, w.Group, w.Until.UTC(), w.Author, w.Reason}
	if w.Until.IsZero() {
		r.Action = enforce
	}
	if err := r.validate(); err != nil {
		return nil, err
	}
	return json.Marshal(r)
}

// Decode reads a record. It refuses a field that it doesn't know, since that may have been meant to narrow the waiver.
func Decode(offset int64, timestamp time.Time, value []byte) reading.WaiverEntry {
	var r record
	err := json.Unmarshal(value, &r)
	if err == nil {
		err = r.validate()
	}
	if err == nil {
		strict := json.NewDecoder(bytes.NewReader(value))
		strict.DisallowUnknownFields()
		err = strict.Decode(&r)
	}
	if timestamp = timestamp.UTC(); err != nil {
		return reading.WaiverEntry{WaiverTerms: reading.WaiverTerms{Since: timestamp}, Offset: offset, Err: fmt.Errorf("%.300s", err.Error())}
	}
	return reading.WaiverEntry{
		WaiverTerms: reading.WaiverTerms{Gate: r.Gate, Group: r.Group, Author: r.Author, Reason: r.Reason, Since: timestamp, Until: r.Until.UTC()}, Offset: offset,
	}
}

func (r record) validate() error {
	blank := func(s string) bool { return strings.TrimSpace(s) == "" }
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
	case r.Action == waive && (r.Until.IsZero() || blank(r.Author) || blank(r.Reason)):
		return errors.New("a waiver needs an end, an author and a reason")
	}
	return nil
}
