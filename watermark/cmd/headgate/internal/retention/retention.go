// Package retention says how old the first record is that a group hasn't passed, and how long until Kafka may delete it.
package retention

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Margin is how a record stands against its topic's retention. The zero value means that there is no record.
type Margin struct {
	// Age is the record's age, or nil if that is unknown.
	Age *time.Duration `json:"age_ns,omitempty"`
	// Left is the time until the record is as old as retention.ms, and negative once it is. It is nil if time deletes nothing, or if that is unknown.
	Left *time.Duration `json:"retention_left_ns,omitempty"`
	// SizeLimited means that retention.bytes may delete the record sooner.
	SizeLimited bool `json:"size_limited,omitempty"`
	// Unknown says why the age or the time left is unknown.
	Unknown string `json:"retention_error,omitempty"`

	endless      bool // The topic is known to keep the record for good.
	byTombstones bool // The time left comes from delete.retention.ms.
}

// Margins returns the margin of the first record at or after each position.
func Margins(ctx context.Context, c *kafka.Connection, positions []watermark.Position) map[watermark.Position]Margin {
	var topics []string
	for _, at := range positions {
		topics = append(topics, at.Topic)
	}
	var limits map[string]kafka.Limits
	var asking sync.WaitGroup
	asking.Go(func() { limits = c.Limits(ctx, stages.Distinct(topics)...) })
	records := c.FirstRecords(ctx, positions)
	asking.Wait()

	margins := map[watermark.Position]Margin{}
	now := time.Now()
	for at, record := range records {
		margins[at] = newMargin(record, limits[at.Topic], now)
	}
	return margins
}

func newMargin(record kafka.Record, limits kafka.Limits, now time.Time) Margin {
	if record.Err == nil && record.Time.IsZero() {
		return Margin{}
	}
	m := Margin{
		SizeLimited:  limits.SizeLimited,
		endless:      limits.Err == nil && limits.Retention == 0,
		byTombstones: limits.ByTombstones,
	}
	if err := cmp.Or(record.Err, limits.Err); err != nil {
		m.Unknown = err.Error()
	}
	if record.Err == nil {
		m.Age = new(max(now.Sub(record.Time), 0).Truncate(time.Millisecond))
		if limits.Retention > 0 {
			m.Left = new(limits.Retention - *m.Age)
		}
	}
	return m
}

// Near reports whether so little time is left that a gate would warn.
func (m Margin) Near() bool {
	return m.Left != nil && reading.RetentionConfig{Time: *m.Age + *m.Left}.Near(*m.Age)
}

// MayBeNear reports whether little time may be left, for all that is known.
func (m Margin) MayBeNear() bool { return m.Unknown != "" && !m.endless }

// OlderThan reports whether this margin's record is the older one. A margin with no age is never older.
func (m Margin) OlderThan(other Margin) bool {
	return m.Age != nil && (other.Age == nil || *m.Age > *other.Age)
}

// Phrase ends a sentence whose subject is a record with an age.
func (m Margin) Phrase() string {
	age := "is " + output.Duration(*m.Age) + " old"
	if m.Left == nil {
		if m.SizeLimited {
			return age + ", and only the topic's size limit can delete it"
		}
		return age
	}
	when := "at any moment"
	if *m.Left > 0 {
		when = "in " + output.Duration(*m.Left)
	}
	if m.byTombstones {
		when += " (by delete.retention.ms)"
	}
	if m.SizeLimited && *m.Left > 0 {
		when += ", or sooner for its size limit"
	}
	return age + ", and retention may delete it " + when
}
