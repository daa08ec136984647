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

// OnePartition fails for a waiver topic with any other number.
func OnePartition(partitions int) error {
	if partitions == 1 {
		return nil
	}
	return fmt.Errorf("it has %d partitions, which leaves its records in no order: delete it, and create it with one", partitions)
}

// Set is what stands after some records. Its zero value is what stands after none.
type Set struct {
	last map[[2]string]reading.WaiverTerms
}

// Apply takes the next record. One that isn't understood or breaks a limit ends every waiver, and the error says why.
func (w *Set) Apply(r reading.WaiverEntry, now time.Time) error {
	err, key := cmp.Or(r.Err, CheckLimits(r.WaiverTerms, now)), [2]string{r.Gate, r.Group}
	switch {
	case err != nil:
		w.last = nil
	case !r.Until.After(now):
		delete(w.last, key)
	case w.last == nil:
		w.last = map[[2]string]reading.WaiverTerms{key: r.WaiverTerms}
	default:
		w.last[key] = r.WaiverTerms
	}
	return err
}

// InForce returns the waivers that have not ended, by gate and group.
func (w *Set) InForce(now time.Time) (waivers []reading.WaiverTerms) {
	for _, waiver := range w.last {
		if now.Before(waiver.Until) {
			waivers = append(waivers, waiver)
		}
	}
	slices.SortFunc(waivers, func(a, b reading.WaiverTerms) int {
		return cmp.Or(cmp.Compare(a.Gate, b.Gate), cmp.Compare(a.Group, b.Group))
	})
	return waivers
}
