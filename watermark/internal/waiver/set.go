package waiver

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// Longest is how long after its record's timestamp a waiver may end.
	Longest = 24 * time.Hour
	// ClockSkew is how far in the future that timestamp may lie.
	ClockSkew = 2 * time.Minute
)

// CheckLimits fails if the record's timestamp or its end lies too far ahead.
func CheckLimits(w reading.WaiverTerms, now time.Time) error {
	switch {
	case w.Since.Sub(now) > ClockSkew:
		return fmt.Errorf("its timestamp, %s, lies in the future", w.Since.UTC().Format(time.RFC3339))
	case !w.Until.IsZero() && w.Until.Sub(w.Since) > Longest:
		return fmt.Errorf("it ends more than %s after its timestamp", Longest)
	}
	return nil
}

// OnePartition fails unless the waiver topic has exactly one partition.
func OnePartition(partitions int) error {
	if partitions == 1 {
		return nil
	}
	return fmt.Errorf("it has %d partitions, which leaves its records in no order: delete it, and create it with one", partitions)
}

// Set is what stands after some records. Its zero value is what stands after none.
type Set struct {
	// last has the latest waiver for each gate and group. It may have ended since.
	last map[address]reading.WaiverTerms
}

// address is what a record is for. A later record with the same address replaces it.
type address struct{ gate, group string }

// Apply takes the next record. One that isn't understood or breaks a limit ends every waiver, and the error says why.
func (s *Set) Apply(entry reading.WaiverEntry, now time.Time) error {
	if err := cmp.Or(entry.Err, CheckLimits(entry.WaiverTerms, now)); err != nil {
		s.last = nil
		return err
	}
	key := address{gate: entry.Gate, group: entry.Group}
	if !entry.Until.After(now) {
		delete(s.last, key)
		return nil
	}
	if s.last == nil {
		s.last = map[address]reading.WaiverTerms{}
	}
	s.last[key] = entry.WaiverTerms
	return nil
}

// waives reports whether a gate and a group have a waiver that has not ended.
func (s *Set) waives(gate, group string, now time.Time) bool {
	return now.Before(s.last[address{gate: gate, group: group}].Until)
}

// InForce returns the waivers that have not ended, sorted by gate and group.
func (s *Set) InForce(now time.Time) (waivers []reading.WaiverTerms) {
	for _, waiver := range s.last {
		if now.Before(waiver.Until) {
			waivers = append(waivers, waiver)
		}
	}
	slices.SortFunc(waivers, func(a, b reading.WaiverTerms) int {
		return cmp.Or(cmp.Compare(a.Gate, b.Gate), cmp.Compare(a.Group, b.Group))
	})
	return waivers
}
