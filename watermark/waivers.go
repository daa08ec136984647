package watermark

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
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

// WaiverTopicStatus is how the tracker stands with its waiver topic.
type WaiverTopicStatus struct {
	Topic string `json:"topic"`
	// Problem, if set, says why no waiver of the topic is in force.
	Problem string `json:"problem,omitempty"`
	// Voided, if set, says what ended every waiver before VoidedAt: a record that was refused, or the
	// topic's recreation. Later waivers work. It is shown for as long as a waiver can last.
	Voided   string    `json:"voided,omitempty"`
	VoidedAt time.Time `json:"voided_at,omitzero"`
}

// Waive stops every dependency that has the group from holding messages. It is
// still read and shown, and each message that passes it is marked and counted.
func (w *Watch) Waive(group string) error {
	_, err := w.setWaived(group, true, "Dependency waived: it holds nothing, and messages may go early")
	return err
}

// Enforce undoes Waive. If the fleet's waiver of the group still stands, it says so in an error.
func (w *Watch) Enforce(group string) error {
	fleets, err := w.setWaived(group, false, "Dependency enforced")
	if i := slices.IndexFunc(fleets, func(waiver Waiver) bool { return waiver.Group == group }); i >= 0 {
		return fmt.Errorf("group %q stays waived for the fleet until %s, by %q for %q: end that with headgate enforce",
			group, fleets[i].Until.UTC().Format(time.RFC3339), fleets[i].Author, fleets[i].Reason)
	}
	return err
}

func (w *Watch) setWaived(group string, waived bool, line string) (fleets []Waiver, err error) {
	if err := w.groups.dependsOn(group); err != nil {
		return nil, err
	}
	now := w.tracker.lock()
	switched := w.tracker.core.Waive(w.core, group, waived, now)
	fleets = w.waivers(now)
	w.tracker.unlock()
	if switched {
		w.logger.Info(line, watermill.LogFields{"group": group})
	}
	return fleets, nil
}

// The caller of each method below holds the lock.

// waivers returns the fleet's waivers that are in force for the watch's name.
func (w *Watch) waivers(now time.Time) (waivers []Waiver) {
	for _, waiver := range w.core.Waivers(now) {
		waivers = append(waivers, Waiver(waiver))
	}
	return waivers
}

// waiverTopicStatus returns nil if there is no waiver topic.
func (t *Tracker) waiverTopicStatus(now time.Time) *WaiverTopicStatus {
	if t.waivers == nil {
		return nil
	}
	status := &WaiverTopicStatus{Topic: t.waivers.Name()}
	if err := t.waivers.Problem(now); err != nil {
		status.Problem = explainWaiverTopic(status.Topic, err).Error()
	}
	if voided, recent := t.waivers.Voided(now); recent {
		status.Voided, status.VoidedAt = voided.Cause.Error(), voided.At
	}
	return status
}

// explainWaiverTopic adds how to create the topic, if it is missing.
func explainWaiverTopic(topic string, err error) error {
	if fault, ok := errors.AsType[*reading.Fault](err); ok && fault.State == reading.TopicMissing {
		return fmt.Errorf("the topic does not exist: create it with kafka-topics.sh --bootstrap-server BROKERS --create --topic %s "+
			"--partitions 1 --config retention.ms=-1 --config message.timestamp.type=LogAppendTime", topic)
	}
	return err
}

// waiverTopicLines has a line for each change in how the tracker stands with the waiver topic.
func (t *Tracker) waiverTopicLines(now time.Time) (lines []line) {
	status, before := t.waiverTopicStatus(now), t.waiverLog
	if status == nil {
		return nil
	}
	t.waiverLog.begun = t.waivers.TakeBegun()
	fields := watermill.LogFields{"waiver_topic": status.Topic}
	if status.Voided != "" && (status.Voided != before.Voided || !status.VoidedAt.Equal(before.VoidedAt)) {
		lines = append(lines, func() {
			t.logger.Error("Every earlier waiver of the fleet has ended", errors.New(status.Voided), fields)
		})
	}
	t.waiverLog.Voided, t.waiverLog.VoidedAt = status.Voided, status.VoidedAt

	switch problem := t.waivers.Problem(now); {
	case errors.Is(problem, waiver.ErrUnread):
	case problem == nil && before.Problem != "":
		t.waiverLog.Problem, t.waiverLog.episode = "", episode{}
		lines = append(lines, func() { t.logger.Info("The waiver topic is readable again", fields) })
	case problem != nil && t.waiverLog.due(status.Problem, now):
		t.waiverLog.Problem = status.Problem
		lines = append(lines, func() { t.logger.Error("No waiver of the fleet is in force", errors.New(status.Problem), fields) })
	}
	return lines
}

// waiverLog is what has been logged of the waiver topic.
type waiverLog struct {
	WaiverTopicStatus
	episode

	begun []reading.WaiverTerms // Since the report before this one.
}

// waiverLines has a line for each of the fleet's waivers that has come or gone.
func (w *Watch) waiverLines(now time.Time) (lines []line) {
	before, waivers := w.log.waivers, w.waivers(now)
	// One that came and went between two reports has released messages too. The next report has its end.
	for _, begun := range w.tracker.waiverLog.begun {
		if !w.config.IgnoreFleetWaivers && begun.Gate == w.config.Name && !slices.Contains(waivers, Waiver(begun)) {
			waivers = slices.Insert(waivers, 0, Waiver(begun))
		}
	}
	fields := func(waiver Waiver) watermill.LogFields {
		// Quoted, since a logger may write a line end as it is.
		return watermill.LogFields{
			"group": fmt.Sprintf("%q", waiver.Group), "author": fmt.Sprintf("%q", waiver.Author), "reason": fmt.Sprintf("%q", waiver.Reason),
			"until": waiver.Until.UTC().Format(time.RFC3339),
		}
	}
	for _, waiver := range before {
		if !slices.ContainsFunc(waivers, func(next Waiver) bool { return next.Group == waiver.Group }) && w.groups.dependsOn(waiver.Group) == nil {
			lines = append(lines, func() { w.logger.Info("The fleet's waiver is no longer in force", fields(waiver)) })
		}
	}
	for _, waiver := range waivers {
		if slices.Contains(before, waiver) {
			continue
		}
		if err := w.groups.dependsOn(waiver.Group); err != nil {
			lines = append(lines, func() { w.logger.Error("The fleet's waiver has no effect", err, fields(waiver)) })
		} else {
			lines = append(lines, func() {
				w.logger.Info("Dependency waived for the fleet: it holds nothing, and messages may go early", fields(waiver))
			})
		}
	}
	w.log.waivers = waivers
	return lines
}
