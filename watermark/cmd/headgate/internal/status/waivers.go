package status

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

const (
	// keepUpTimeout is how long a waived group is watched. That is a little more than the 5 s between the commits of most clients.
	keepUpTimeout = 6 * time.Second
	// farBehind is the age of a record from which its group isn't waited for.
	farBehind = time.Minute
)

// waiverStatus is a waiver of the fleet, and how its group stands.
type waiverStatus struct {
	watermark.Waiver
	// KeepingUp means that the group passed all that was in its topics a moment ago. It says nothing of its API.
	KeepingUp bool `json:"keeping_up"`
}

// readWaivers returns the waivers of the stages' groups. It watches those groups for a few seconds, unless the topics show the answer.
func readWaivers(ctx context.Context, c *kafka.Connection, topic string, named []watermark.Stage, topics []topicStatus) ([]waiverStatus, error) {
	reading, cancel := kafka.Within(ctx, c.StepTimeout())
	defer cancel()
	inForce, _, err := watermark.ReadWaivers(reading, c.TrackerConfig(topic))
	if err != nil {
		return nil, err
	}
	byGroup := map[string][]watermark.Stage{}
	for _, stage := range named {
		byGroup[stage.Group] = append(byGroup[stage.Group], stage)
	}
	waivers := []waiverStatus{}
	for _, w := range inForce {
		if byGroup[w.Group] != nil {
			waivers = append(waivers, waiverStatus{Waiver: w})
		}
	}
	ctx, cancel = context.WithTimeout(ctx, keepUpTimeout)
	defer cancel()
	var watching sync.WaitGroup
	for i, w := range waivers {
		if isFarBehind(w.Group, topics) {
			continue
		}
		watching.Go(func() {
			err := c.Tracker.CatchUp(ctx, stages.Direct(byGroup[w.Group]...)...)
			waivers[i].KeepingUp = err == nil
		})
	}
	watching.Wait()
	return waivers, nil
}

// isFarBehind reports whether the topics already show that a group is not keeping up.
func isFarBehind(group string, topics []topicStatus) bool {
	return slices.ContainsFunc(topics, func(t topicStatus) bool {
		return t.oldest.slowest == group && t.Age != nil && *t.Age > farBehind
	})
}

func (r *report) writeWaivers(p *output.Page) {
	if r.WaiversError != "" || len(r.Waivers) > 0 {
		p.Line("")
	}
	if r.WaiversError != "" {
		p.Line("The waivers can't be read: " + r.WaiversError)
	}
	for _, w := range r.Waivers {
		verdict := "is not seen to keep up."
		if w.KeepingUp {
			verdict = "is keeping up. If its API answers too, it can be enforced."
		}
		p.Linef("%s is waived for gate %s until %s, and %s", output.GroupName(w.Group), output.GroupName(w.Gate), output.Clock(w.Until), verdict)
	}
}
