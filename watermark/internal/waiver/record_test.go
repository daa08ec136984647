package waiver_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
)

var (
	since = time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC)
	until = since.Add(30 * time.Minute)
)

// Records like these are in users' topics. Add to the file, and never change a line of it.
func TestVersion1IsReadAsItWasWritten(t *testing.T) {
	text, err := os.ReadFile("testdata/v1.jsonl")
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	want := []reading.WaiverTerms{
		{Gate: "aml", Group: "graph", Author: "ana@ops-1", Reason: "INC-204", Until: until.Add(250 * time.Millisecond)},
		{Gate: "aml", Group: "graph", Author: "ben@ops-2", Reason: "graph is back"},
		{Gate: "aml", Group: "graph"},
		{Gate: "aml", Group: "graph, v2", Author: "Zoë", Reason: "<b>\"down\"\n", Until: until},
		{Gate: "aml", Group: "graph", Author: "ana", Reason: "by hand", Until: until},
	}
	require.Len(t, lines, len(want))
	for i, w := range want {
		w.Since = since
		assert.Equal(t, reading.WaiverEntry{WaiverTerms: w, Offset: 7}, waiver.Decode(7, since, []byte(lines[i])))
		// An older reader refuses what it doesn't know, so the writer may not change either.
		if value, err := waiver.Encode(w); assert.NoError(t, err) && w.Reason != "by hand" {
			assert.Equal(t, lines[i], string(value))
		}
	}
}

func TestTheManualsRecordsAreRead(t *testing.T) {
	manual, err := os.ReadFile("README.md")
	require.NoError(t, err)
	records := regexp.MustCompile(`\{"version".*\}`).FindAll(manual, -1)
	require.Len(t, records, 2)
	for _, record := range records {
		assert.NoError(t, waiver.Decode(0, since, record).Err, "%s", record)
	}
}

func TestWhatIsNotUnderstoodIsRefused(t *testing.T) {
	const good = `{"version":1,"action":"waive","gate":"aml","group":"graph","until":"2026-03-01T02:30:00Z","author":"ana","reason":"why"}`
	require.NoError(t, waiver.Decode(0, since, []byte(good)).Err)
	for _, c := range []struct{ old, new, cause string }{
		{good, "", "unexpected end"},
		{good, "null", "version is 0"},
		{good, "[]", "cannot unmarshal"},
		{good, good + good, "after top-level value"},
		{`"version":1,`, "", "version is 0"},
		{`"version":1`, `"version":2,"topic":"payments"`, "version is 2"},
		{`"version":1`, `"version":"1"`, "cannot unmarshal"},
		{`"version":1`, `"version":1,"topic":"payments"`, `unknown field "topic"`},
		{`"version":1`, `"version":1,"` + strings.Repeat("x", 1<<20) + `":1`, "unknown field"},
		{`"waive"`, `"Waive"`, "its action"},
		{`"waive"`, `"enforce"`, "has no end"},
		{`"aml"`, `" "`, "a gate and a group"},
		{`"graph"`, `null`, "a gate and a group"},
		{`"aml"`, `"default"`, "default name"},
		{`"2026-03-01T02:30:00Z"`, `null`, "needs an end"},
		{`02:30:00Z`, `02:30:00`, "parsing time"},
		{`"ana"`, `""`, "an author"},
		{`"why"`, `"\n"`, "a reason"},
		{`ana`, strings.Repeat("a", waiver.MaxAuthor+1), "the author has 201 bytes"},
		{`why`, strings.Repeat("a", waiver.MaxReason+1), "the reason has 1001 bytes"},
	} {
		record := waiver.Decode(7, since, []byte(strings.Replace(good, c.old, c.new, 1)))
		require.ErrorContains(t, record.Err, c.cause)
		assert.Less(t, len(record.Err.Error()), 400, "it goes into logs")
		assert.Equal(t, reading.WaiverTerms{Since: since}, record.WaiverTerms)
	}
}
