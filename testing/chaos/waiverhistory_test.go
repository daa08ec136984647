package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

var ended = entry{event: waiverEnded}

func began(waived dependencySet) entry { return entry{event: waiverBegan, marks: waived} }

func TestAnEarlyDeliveryNeedsAWaiverAndAMark(t *testing.T) {
	waive, other := began(graph.chain()), began(balances.chain())
	marked := func(marks dependencySet) entry { return entry{event: handled, group: viaSubscriber, marks: marks} }
	early, itsCopy := marked(graph.chain()), entry{event: copied, group: viaSubscriber}
	type counts = [violationCount]int
	for name, test := range map[string]struct {
		journal []entry
		want    counts
		ahead   int
	}{
		"inside":                     {journal: []entry{waive, itsCopy, early, ended}, ahead: 1},
		"the first stage is waived":  {journal: []entry{began(extractor.chain()), early}, ahead: 1},
		"frozen after its release":   {journal: []entry{waive, itsCopy, ended, itsCopy, early}, ahead: 1},
		"released by a later waiver": {journal: []entry{other, itsCopy, ended, waive, ended, early}, ahead: 1},
		"only the commit is missing": {journal: []entry{waive, did(graph, 0), early}},

		"before":                 {journal: []entry{itsCopy, early, waive}, want: counts{unwaived: 1}},
		"after":                  {journal: []entry{waive, ended, early}, want: counts{unwaived: 1}},
		"copied after":           {journal: []entry{waive, ended, itsCopy, early}, want: counts{unwaived: 1}},
		"another group's copy":   {journal: []entry{waive, {event: copied, group: viaMiddleware}, ended, early}, want: counts{unwaived: 1}},
		"another payment's copy": {journal: []entry{waive, {event: copied, group: viaSubscriber, payment: 1}, ended, early}, want: counts{unwaived: 1}},
		"another is waived":      {journal: []entry{waive, ended, other, itsCopy, early}, want: counts{unwaived: 1}},
		"a mark with no waiver":  {journal: []entry{did(graph, 0), early}, want: counts{unwaived: 1}},
		"no mark":                {journal: []entry{waive, marked(0)}, want: counts{unmarked: 1}},
		"the mark names another": {journal: []entry{began(graph.chain() | balances.chain()), marked(balances.chain())}, want: counts{unmarked: 1}},
	} {
		c := check(t, append([]entry{did(aggregates, 0), did(balances, 0), did(extractor, 1)}, test.journal...)...)
		assert.Equal(t, test.want, c.tallies[viaSubscriber].violations, name)
		assert.Equal(t, test.ahead, c.tallies[viaSubscriber].ahead, name)
		assert.Equal(t, 1, c.unchecked(viaSubscriber), name)
	}
}

func TestAnEarlyMessageNeedsItsOwnRecheckOnFreshData(t *testing.T) {
	edge := func(what event, n uint8) entry { return entry{event: what, group: viaOrigin, detail: n} }
	work := did(aggregates, 0)
	for name, test := range map[string]struct {
		journal          []entry
		unchecked, stale int
	}{
		"checked again":          {journal: []entry{work, edge(rechecked, 1)}},
		"only delivered again":   {journal: []entry{work, edge(handled, 1)}, unchecked: 1},
		"only copied":            {journal: []entry{edge(copied, 1), work}, unchecked: 1},
		"the copy is refused":    {journal: []entry{work, edge(recheckRefused, 1)}, unchecked: 1},
		"another edge, twice":    {journal: []entry{work, edge(rechecked, 0), edge(rechecked, 0)}, unchecked: 1},
		"a waiver is no excuse":  {journal: []entry{edge(rechecked, 1), work}, stale: 1},
		"a refused copy is seen": {journal: []entry{edge(recheckRefused, 1), work, edge(rechecked, 1)}, stale: 1},
		"the copy has a mark":    {journal: []entry{work, {event: rechecked, group: viaOrigin, detail: 1, marks: aggregates.chain()}}, stale: 1},
	} {
		early := entry{event: handled, group: viaOrigin, detail: 1, marks: aggregates.chain()}
		c := check(t, append([]entry{began(aggregates.chain()), early}, test.journal...)...)
		assert.Equal(t, test.unchecked, c.unchecked(viaOrigin), name)
		assert.Equal(t, [violationCount]int{stale: test.stale}, c.tallies[viaOrigin].violations, name)
	}
}

func TestNoWaiverExcusesTheGateThatIsOffByOne(t *testing.T) {
	c := check(t, began(aggregates.chain()), did(balances, 0), did(extractor, 0), given(offByOne, 0))
	assert.Equal(t, 1, c.tallies[offByOne].violations[unwaived])
}
