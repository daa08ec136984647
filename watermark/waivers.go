package watermark

import (
	"fmt"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// Waiver sets one group aside, for every gate with one name that reads the waiver topic.
type Waiver struct {
	Gate   string `json:"gate"`
	Group  string `json:"group"`
	Author string `json:"author"`
	Reason string `json:"reason"`
	// Since is its record's timestamp, and Until is when it ends.
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"`
}

// Waive stops every dependency that has the group from holding messages. It is
// still read and shown, and each message that passes it is marked and counted.
func (w *Watch) Waive(group string) error {
	_, err := w.setWaived(group, true)
	return err
}

// Enforce undoes Waive. If the fleet's waiver of the group still stands, it says so in an error.
func (w *Watch) Enforce(group string) error {
	fleetWaivers, err := w.setWaived(group, false)
	if err != nil {
		return err
	}
	for _, terms := range fleetWaivers {
		if terms.Group == group {
			return fmt.Errorf("group %q stays waived for the fleet until %s, by %q for %q: end that with headgate enforce",
				group, terms.Until.UTC().Format(time.RFC3339), terms.Author, terms.Reason)
		}
	}
	return nil
}

// setWaived waives or enforces a group for this process, and returns the fleet's waivers that were in force then.
func (w *Watch) setWaived(group string, waived bool) (fleetWaivers []reading.WaiverTerms, err error) {
	if err := w.groups.dependsOn(group); err != nil {
		return nil, err
	}
	now := w.driver.Lock()
	changed := w.driver.Machine.Waive(w.state, group, waived, now)
	fleetWaivers = w.state.Waivers(now)
	w.driver.Unlock()
	if changed {
		w.log.Waived(group, waived)
	}
	return fleetWaivers, nil
}
