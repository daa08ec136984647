package main

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
)

const (
	listWaivers  = "waivers --waiver-topic waivers%"
	waiveGraph   = "waive --waiver-topic waivers% --gate aml --group graph --for 30m --reason INC-204"
	ownWaivers   = "This command can't see a waiver that a service has set for itself, with Config.Waived or Gate.Waive: its status page shows that."
	noWaiver     = "There is no waiver for the fleet.\n" + ownWaivers
	enforceGraph = "enforce --waiver-topic waivers% --gate aml --group graph"
)

// timeless replaces each time, and what is left of half an hour.
func timeless(text string) string {
	return regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|(29m\d+|30m0)s`).ReplaceAllString(text, "T")
}

func TestAGateFollowsWaiveAndEnforce(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("waivers", 0)
		r.Commit(t, "graph", "waivers"+r.suffix, 0, 0)
		tracker := rig.Tracker(t, watermark.Config{Brokers: r.Brokers(), WaiverTopic: "waivers" + r.suffix}, nil)
		watch, err := tracker.NewWatch(watermark.WatchConfig{Name: "aml", Groups: []string{"graph"}}, nil)
		require.NoError(t, err)
		becomes := func(waived bool) {
			rig.Until(t, "the gate follows", func() bool { return watch.Status().Groups[0].Waived == waived })
		}

		began := time.Now().Truncate(time.Second)
		assertText(t, `Waived group graph for gate aml until T.
			This command can't tell whether a gate has that name and depends on that group.
			To confirm, find the waiver on an instance's status page, or "Dependency waived for the fleet" in its log.`, timeless(r.run(0, waiveGraph)))
		becomes(true)
		waiver := watch.Status().Waivers[0]
		assert.WithinRange(t, waiver.Until.Add(-30*time.Minute), began, time.Now())
		assert.Regexp(t, `^.+@.+$`, waiver.Author)

		assertText(t, `Enforced group grpah for gate aml.
			In force for the fleet:
			GATE GROUP UNTIL LEFT AUTHOR REASON
			aml  graph T     T    `+output.GroupName(waiver.Author)+` INC-204
			`+ownWaivers, timeless(r.run(0, enforceGraph+" --group grpah")))
		assertText(t, "Enforced group graph for gate aml.\n"+noWaiver, r.run(0, enforceGraph))
		becomes(false)
	})
}

func TestWaiversAsJSON(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("waivers", 0)
		r.Commit(t, "graph", "waivers"+r.suffix, 0, 0)
		const fields = `"gate":"aml", "group":"graph", "author":"ana", "reason":"INC-204", "since":"T", "until":"T"`
		for _, step := range [][2]string{
			{listWaivers + " --history", `{"waivers":[], "history":[]}`},
			{waiveGraph + " --author ana", `{"waiver":{` + fields + `}}`},
			{listWaivers, `{"waivers":[{` + fields + `}]}`},
			{enforceGraph + " --author ben --reason back", `{"gate":"aml", "group":"graph", "waivers":[]}`},
			{listWaivers + " --history", `{"waivers":[], "history":[{"offset":0, "action":"waive", ` + fields + `},
				{"offset":1, "action":"enforce", "gate":"aml", "group":"graph", "author":"ben", "reason":"back", "since":"T"}]}`},
		} {
			assertJSON(t, step[1], timeless(r.run(0, step[0]+" --json")))
		}
	})
}

func TestTheHistoryShowsWhatWasRefusedAndAReasonStaysText(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("waivers", 0)
		r.run(0, waiveGraph+" --author ana")
		r.Write(t, &kgo.Record{Topic: "waivers" + r.suffix, Value: []byte(`{"version":2}`)})
		const refusal = "The record at offset 1 was refused, and ended every waiver before it: its version is 2, and this release reads version 1"
		assertText(t, noWaiver+"\n"+refusal, r.run(0, listWaivers))

		const reason = "%s\n\x1b[2J\t\u202e"
		start(t, append(r.args(waiveGraph), "--author", "Ana Ray", "--reason", reason)...).exits(0)
		assertText(t, `
			OFFSET TIME ACTION  GATE GROUP UNTIL AUTHOR    REASON
			0      T    waive   aml  graph T     ana       INC-204
			1      T    refused -    -     -     -         (its version is 2, and this release reads version 1)
			2      T    waive   aml  graph T     "Ana Ray" %s\n\x1b[2J\t\u202e

			In force for the fleet:
			GATE GROUP UNTIL LEFT AUTHOR    REASON
			aml  graph T     T    "Ana Ray" %s\n\x1b[2J\t\u202e
			`+ownWaivers+"\n"+refusal, timeless(r.run(0, listWaivers+" --history")))

		var report struct {
			Waivers []watermark.Waiver
			Refused watermark.WaiverRecord
		}
		text := r.run(0, listWaivers+" --json")
		require.NoError(t, json.Unmarshal([]byte(text), &report))
		assert.Equal(t, reason, report.Waivers[0].Reason)
		assert.NotContains(t, text, "\u202e")
		assert.EqualValues(t, 1, report.Refused.Offset)
	})
}

func TestABadWaiverOrTopicNamesTheCauseAndWritesNothing(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("waivers", 0)
		r.topic("wide", 0, 0)
		causes := map[string]string{
			"waive":                        "give --waiver-topic, --gate, --group, --for, --reason; see 'headgate waive --help'",
			"enforce --waiver-topic t":     "give --gate, --group;",
			"waivers":                      "give --waiver-topic;",
			waiveGraph + " --reason=":      "give --reason;",
			waiveGraph + " is down":        `unexpected argument "is"`,
			waiveGraph + " --for 30":       "missing unit",
			waiveGraph + " --for -1m":      "--for must be from 1s to 24h",
			waiveGraph + " --for 24h1s":    "--for must be from 1s to 24h",
			waiveGraph + " --gate default": "set the gate's Name",
			waiveGraph + " --author=":      "an author",
			waiveGraph + " --reason " + strings.Repeat("x", 1001): "the reason has 1001 bytes, and may have 1000",
		}
		for _, line := range []string{waiveGraph, enforceGraph, listWaivers} {
			causes[line+" --waiver-topic missing%"] = "--create --topic missing --partitions 1"
			causes[line+" --waiver-topic wide%"] = "it has 2 partitions"
		}
		for line, cause := range causes {
			assert.Contains(t, r.short(start(t, r.args(line)...).fails()), cause, line)
		}
		assertText(t, noWaiver, r.run(0, listWaivers+" --history"))
		r.run(0, waiveGraph+" --for 24h")
	})
}

func TestWaiveWarnsOfAGroupThatKafkaDoesNotKnow(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, brokers := newFaultyFixture(t)
		r.topic("waivers", 0)
		assert.Contains(t, r.run(0, waiveGraph), "Warning: Kafka lists no group at all to this login, so the name is unchecked.")

		for _, group := range []string{"graph", "aggregates"} {
			r.Commit(t, group, "waivers"+r.suffix, 0, 0)
		}
		assert.NotContains(t, r.run(0, waiveGraph), "Warning")
		assert.Contains(t, r.run(0, waiveGraph+" --group grpah"),
			"Warning: Kafka knows no group grpah, or this login may not see it.\nGroups with a similar name: graph\n")
		assert.Regexp(t, `"warning": "Kafka knows no group grap,.*",\s+"likely_groups": \[\s+"graph"\s+\]`, r.run(0, waiveGraph+" --group grap --json"))

		faulty.OnReply(brokers, func(faulty.Call, *kmsg.ListGroupsResponse) error { <-t.Context().Done(); return nil })
		assert.Regexp(t, `Warning: not every group could be listed, so the name is unchecked: .*no answer`, r.run(0, waiveGraph+" --group audit"))
		assert.Regexp(t, `(?s)aml +audit .*aml +grap .*aml +graph .*aml +grpah `, r.run(0, listWaivers), "each was waived all the same")
	})
}

func TestEnforceSaysOnlyWhatItCanKnow(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("waivers", 0)
		for _, line := range []string{enforceGraph, listWaivers} {
			assert.Contains(t, r.run(0, line), noWaiver)
		}
	})
}

func TestStatusSaysWhetherAWaivedGroupIsKeepingUp(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t)
		r.topic("waivers", 0)
		r.topic("payments", 10)
		r.commit("payments", "graph", 4)
		r.commit("payments", "aggregates", 4)
		r.run(0, waiveGraph+" --group graph%")
		r.run(0, waiveGraph+" --group unrelated")
		const line = "status payments%:graph%, payments%:aggregates% --waiver-topic waivers%"
		assert.Regexp(t, `\n\ngraph is waived for gate aml until T, and is not seen to keep up.\n$`, timeless(r.run(0, line)))

		// It is never at the end, but it passes what was there a moment ago.
		ctx, stop := context.WithCancel(t.Context())
		traffic := rig.Go(t, func(context.Context) error {
			for end := int64(10); ctx.Err() == nil; end++ {
				r.Write(t, &kgo.Record{Topic: "payments" + r.suffix})
				r.commit("payments", "graph", end)
				time.Sleep(100 * time.Millisecond)
			}
			return nil
		})
		assert.Regexp(t, `\n\ngraph is waived for gate aml until T, and is keeping up. If its API answers too, it can be enforced.\n$`, timeless(r.run(0, line)))
		assert.Regexp(t, `"group": "graph",[^}]*"keeping_up": true`, r.run(0, line+" --json"))
		stop()
		traffic.Passes()

		assert.Regexp(t, `lag (?s:.*)The waivers can't be read: .*"missing"`, r.run(0, line+" --waiver-topic missing%"))
	})
}
