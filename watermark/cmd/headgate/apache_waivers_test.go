//go:build apache

package main

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/headgate/headgate/watermark"
)

// testWaiverRights grants the rights of docs/outage.md, on a topic that is made as it says.
func testWaiverRights(t *testing.T, b broker) {
	const (
		list    = "waivers --waiver-topic waivers"
		waive   = "waive --waiver-topic waivers --gate aml --group graph --for 24h --reason INC-204"
		enforce = "enforce --waiver-topic waivers --gate aml --group graph"
	)
	ops := kcatLogin("PLAIN", "ops", password)
	reader := kcatLogin("PLAIN", "reader", password)
	writer := kcatLogin("PLAIN", "writer", password)
	b.soon(t, ops, waive, 2, "--create --topic waivers")
	_, err := b.Admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"retention.ms": new("-1"), "message.timestamp.type": new("LogAppendTime")}, "waivers")
	require.NoError(t, err, "the command must not have created it")

	b.soon(t, reader, list, 2, `needs Describe on topic "waivers"`)
	b.grant(t, "reader", kadm.OpRead, kadm.NewACLs().Topics("waivers"))
	b.soon(t, reader, list, 0, noWaiver)
	b.soon(t, reader, waive, 2, `needs Write on topic "waivers"`)

	b.grant(t, "writer", kadm.OpWrite, kadm.NewACLs().Topics("waivers"))
	b.soon(t, writer, waive, 0, "Waived group graph")
	b.soon(t, reader, "status payments:graph --waiver-topic waivers", 0, "graph is waived for gate aml")
	b.soon(t, reader, enforce, 2, `needs Write on topic "waivers"`)
	b.soon(t, reader, list, 0, "INC-204")
	b.soon(t, writer, enforce, 0, `can't be listed: reading the waiver topic: the tracker needs Read on topic "waivers"`)

	code, output := b.run(t, reader, list+" --history --json")
	require.Zero(t, code, output)
	var report struct {
		Waivers []watermark.Waiver
		History []watermark.WaiverRecord
	}
	require.NoError(t, json.Unmarshal([]byte(output), &report))
	assert.Empty(t, report.Waivers)
	require.Len(t, report.History, 2, "only the writer's records")
	assert.WithinDuration(t, time.Now(), report.History[0].Since, time.Minute)

	_, err = b.Admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact")}, "compacted")
	require.NoError(t, err)
	b.soon(t, ops, waive+" --waiver-topic compacted", 2, "cleanup.policy must not be compact")
}
