package headgatetest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark"
)

const waiverAuthor = "headgatetest"

// Waive does what "headgate waive" does: it waives a group for the fleet, for an
// hour. It returns once the gate, a *headgate.Gate, follows the waiver. The gate
// needs a name, and a waiver topic that exists and has one partition.
func (c *Cluster) Waive(t testing.TB, gate interface{ Status() watermark.Status }, group string) {
	t.Helper()
	c.setWaiver(t, gate.Status, group, "waive", true, func(ctx context.Context, config watermark.Config, name string) error {
		_, err := watermark.WaiveFleet(ctx, config, watermark.Waiver{
			Gate: name, Group: group, Author: waiverAuthor, Reason: "a test", Until: time.Now().Add(time.Hour),
		})
		return err
	})
}

// Enforce ends the waiver of [Cluster.Waive], and returns once the gate has followed.
func (c *Cluster) Enforce(t testing.TB, gate interface{ Status() watermark.Status }, group string) {
	t.Helper()
	c.setWaiver(t, gate.Status, group, "enforce", false, func(ctx context.Context, config watermark.Config, name string) error {
		return watermark.EnforceFleet(ctx, config, name, group, waiverAuthor, "")
	})
}

// setWaiver writes a record for the gate, and waits until the group is waived or isn't.
func (c *Cluster) setWaiver(t testing.TB, status func() watermark.Status, group, verb string, waived bool,
	write func(ctx context.Context, config watermark.Config, gate string) error,
) {
	t.Helper()
	s, failure := status(), fmt.Sprintf("can't %s group %q", verb, group)
	mustDependOn(t, s, group, failure)
	if s.WaiverTopic == nil {
		t.Fatalf("headgatetest: %s; the gate follows no waivers: set Config.WaiverTopic and Config.Name", failure)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	config := watermark.Config{Brokers: c.brokers, WaiverTopic: s.WaiverTopic.Topic, OverwriteSaramaConfig: c.Configure(sarama.NewConfig())}
	if err := write(ctx, config, s.Name); err != nil {
		t.Fatalf("headgatetest: %s: %v", failure, err)
	}
	if !await(t, func() bool {
		s = status()
		return s.WaiverTopic.Problem == "" && waived == slices.ContainsFunc(s.Waivers, func(w watermark.Waiver) bool { return w.Group == group })
	}) {
		t.Fatalf("headgatetest: %s; the gate doesn't follow the record, and has the waivers %+v from %+v", failure, s.Waivers, *s.WaiverTopic)
	}
}
