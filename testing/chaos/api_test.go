package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func failedCall(g group) entry {
	return entry{event: unanswered, group: g, without: aggregates.chain()}
}
func ignored(g group) entry { return entry{event: handled, group: g, without: aggregates.chain()} }

func audit(g group, marked uint32, counted int64) entry {
	return entry{event: audited, group: g, payment: marked, offset: counted}
}

func TestAProcessThatStartsSeesWhichAPIsAreDown(t *testing.T) {
	open := func(path string) apis {
		a, err := openAPIs(path)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, a.file.Close()) })
		return a
	}
	path := filepath.Join(t.TempDir(), "journal")
	supervisor := open(path)
	assert.Zero(t, supervisor.down())
	require.NoError(t, supervisor.takeDown(balances.chain()))
	assert.Equal(t, balances.chain(), open(path).down())
}

func TestAMessageIsCheckedInFullOrMarked(t *testing.T) {
	api := aggregates.chain()
	as := func(what event, marks, without dependencySet) entry {
		return entry{event: what, group: viaOrigin, marks: marks, without: without}
	}
	waive, failed, full, early := began(api), failedCall(viaOrigin), given(viaOrigin, 0), as(handled, api, api)
	type counts = [violationCount]int
	for name, test := range map[string]struct {
		journal                              []entry
		want                                 counts
		lost, neverInFull, waitedOut, lifted int
	}{
		"waited out":                 {journal: []entry{failed, failed, full, full}, waitedOut: 1},
		"back before a waiver took":  {journal: []entry{waive, failed, full}},
		"a failed call is no check":  {journal: []entry{failed}, lost: 1},
		"lifted, and checked again":  {journal: []entry{failed, waive, early, as(copyUnanswered, 0, api), as(rechecked, 0, 0)}, lifted: 1},
		"lifted, and the copy fails": {journal: []entry{failed, waive, early, as(copyUnanswered, 0, api)}, lifted: 1, neverInFull: 1},
		"lifted with no waiver":      {journal: []entry{failed, early}, want: counts{unwaived: 1}, lifted: 1, neverInFull: 1},
		"ignored":                    {journal: []entry{ignored(viaOrigin)}, want: counts{partial: 1}, neverInFull: 1},
		"a waiver is no mark":        {journal: []entry{waive, ignored(viaOrigin)}, want: counts{partial: 1}, neverInFull: 1},
		"the mark names another":     {journal: []entry{began(balances.chain()), as(handled, balances.chain(), api)}, want: counts{partial: 1}, neverInFull: 1},
		"the copy ignores it":        {journal: []entry{waive, early, as(rechecked, 0, api)}, want: counts{partial: 1}, neverInFull: 1},
		"a failed copy has a mark":   {journal: []entry{full, as(copyUnanswered, api, api)}, want: counts{stale: 1}},
	} {
		c := check(t, append([]entry{did(extractor, 1), did(aggregates, 0)}, test.journal...)...)
		got := c.tallies[viaOrigin]
		assert.Equal(t, test.want, got.violations, name)
		assert.Equal(t, test.lost, c.missing(viaOrigin), name)
		assert.Equal(t, test.neverInFull, c.neverInFull(viaOrigin), name)
		assert.Equal(t, test.waitedOut, got.waitedOut, name)
		assert.Equal(t, test.lifted, got.lifted, name)
	}
}

func TestAnAnswerFromBeforeTheWorkIsNoFullCheck(t *testing.T) {
	assert.Equal(t, 1, check(t, given(viaOrigin, 0), did(aggregates, 0)).neverInFull(viaOrigin))
}

func TestTheGateMustCountEveryMark(t *testing.T) {
	got := check(t, audit(viaOrigin, 0, 0), audit(viaOrigin, 5000, 5001), audit(viaOrigin, 6000, 5999)).tallies[viaOrigin]
	assert.Equal(t, [violationCount]int{uncounted: 1}, got.violations)
	assert.Equal(t, []string{"a process of origin had 6000 marked deliveries, and its gate counted 5999"}, got.examples)
	assert.Equal(t, 2, got.audits)
}
