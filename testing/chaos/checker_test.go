package main

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// check passes entries through a real journal to a new checker.
func check(t *testing.T, entries ...entry) *checker {
	t.Helper()
	j, err := openJournal(filepath.Join(t.TempDir(), "journal"))
	require.NoError(t, err)
	defer j.close()
	c := newChecker(2)
	for _, e := range entries {
		j.record(e)
		require.NoError(t, j.replay(c.see))
	}
	return c
}

func did(g group, detail uint8) entry   { return entry{event: worked, group: g, detail: detail} }
func given(g group, detail uint8) entry { return entry{event: handled, group: g, detail: detail} }

func TestEarly(t *testing.T) {
	delivery := entry{event: handled, group: viaSubscriber, partition: 3, offset: 1 << 40}
	for name, test := range map[string]struct {
		journal []entry
		behind  string
	}{
		"all is done":           {[]entry{did(aggregates, 0), did(extractor, 2), did(graph, 1), did(graph, 0), delivery}, ""},
		"no edges":              {[]entry{did(aggregates, 0), did(extractor, 0), delivery}, ""},
		"graph wrote first":     {[]entry{did(graph, 0), did(extractor, 1), did(aggregates, 0), delivery}, ""},
		"direct comes after":    {[]entry{did(extractor, 0), delivery, did(aggregates, 0)}, "aggregates"},
		"another payment":       {[]entry{{event: worked, group: aggregates, payment: 1}, did(extractor, 0), delivery}, "aggregates"},
		"stage comes after":     {[]entry{did(aggregates, 0), delivery, did(extractor, 0)}, "extractor"},
		"an edge comes after":   {[]entry{did(aggregates, 0), did(extractor, 2), did(graph, 0), delivery, did(graph, 1)}, "graph"},
		"one edge twice of two": {[]entry{did(aggregates, 0), did(extractor, 2), did(graph, 1), did(graph, 1), delivery}, "graph"},
	} {
		t.Run(name, func(t *testing.T) {
			got := check(t, append([]entry{did(balances, 0)}, test.journal...)...).tallies[viaSubscriber]
			if test.behind == "" {
				assert.Zero(t, got.violations)
				return
			}
			assert.Equal(t, 1, got.violations[unwaived])
			assert.Equal(t, []string{
				"subscriber was given payment 0 (payments partition 3 offset 1099511627776) before " + test.behind + " had done it",
			}, got.examples)
		})
	}
}

func TestAPaymentWaitsForThePromptDependency(t *testing.T) {
	c := check(t, did(aggregates, 0), did(extractor, 0), given(viaSubscriber, 0), did(balances, 0), given(viaMiddleware, 0))
	assert.Equal(t, 1, c.tallies[viaSubscriber].violations[unwaived])
	assert.Zero(t, c.tallies[viaMiddleware].violations[unwaived])
}

func TestAnEdgeWaitsOnlyForItsPaymentsAggregate(t *testing.T) {
	c := check(t, given(viaOrigin, 0), did(aggregates, 0), given(viaOrigin, 1))
	assert.Equal(t, 1, c.tallies[viaOrigin].violations[unwaived])
}

func TestARefusedDeliveryCanBeEarlyAndIsNotHandled(t *testing.T) {
	c := check(t, entry{event: produced}, entry{event: refused, group: viaMiddleware})
	assert.Equal(t, 1, c.tallies[viaMiddleware].violations[unwaived])
	assert.Equal(t, 1, c.missing(viaMiddleware))
}

func TestADuplicateDoesNotMakeUpForALoss(t *testing.T) {
	c := check(t,
		given(viaMiddleware, 0), entry{event: produced}, entry{event: produced, payment: 1}, given(viaMiddleware, 0),
		did(extractor, 3), given(viaOrigin, 2), given(viaOrigin, 2),
	)
	assert.Equal(t, 1, c.missing(viaMiddleware))
	assert.Equal(t, 1, c.tallies[viaMiddleware].duplicates)
	assert.Equal(t, 2, c.missing(viaSubscriber))
	assert.Equal(t, 2, c.missing(viaOrigin))
	assert.Equal(t, 1, c.tallies[viaOrigin].duplicates)
}

func TestVerdict(t *testing.T) {
	caught := given(offByOne, 0)
	killed := func(g group) entry { return entry{event: faulted, group: g, detail: uint8(kill)} }
	heldBy := func(g, blocker group) entry { return entry{event: held, group: g, detail: uint8(blocker)} }
	good := []entry{
		{event: produced}, caught, did(aggregates, 0), did(extractor, 1), did(graph, 0), did(balances, 0),
		failedCall(viaSubscriber), failedCall(viaMiddleware), failedCall(viaOrigin), ignored(offByOne),
		given(viaSubscriber, 0), given(viaMiddleware, 0), given(viaOrigin, 0),
		heldBy(viaSubscriber, aggregates), heldBy(viaMiddleware, aggregates), heldBy(viaOrigin, aggregates),
		heldBy(viaSubscriber, graph), heldBy(viaMiddleware, graph),
		heldBy(viaSubscriber, balances), heldBy(viaMiddleware, balances),
		{event: committed, group: extractor}, {event: aborted, group: extractor},
		killed(graph), killed(viaOrigin), killed(brokers), killed(controller),
	}
	// The second payment goes early everywhere.
	of := func(what event, g group, marks dependencySet) entry {
		return entry{event: what, group: g, payment: 1, marks: marks}
	}
	all := aggregates.chain() | balances.chain() | graph.chain()
	failedAgain := func(g group) entry {
		e := of(unanswered, g, all)
		e.without = aggregates.chain()
		if g == viaOrigin {
			e.marks = aggregates.chain()
		}
		return e
	}
	good = append(good,
		of(handled, careless, all), of(recheckRefused, careless, 0),
		began(all), of(refused, careless, 0),
		failedAgain(viaSubscriber), failedAgain(viaMiddleware), failedAgain(viaOrigin),
		audit(viaSubscriber, 1, 1), audit(viaMiddleware, 1, 2), audit(viaOrigin, 1, 1), audit(careless, 1, 0),
		of(handled, viaSubscriber, all), of(handled, viaMiddleware, all), of(handled, viaOrigin, aggregates.chain()), ended,
		of(worked, aggregates, 0), of(worked, balances, 0), of(worked, extractor, 0),
		of(rechecked, viaSubscriber, 0), of(rechecked, viaMiddleware, 0), of(rechecked, viaOrigin, 0),
	)
	good = append(good, goodRefunds()...)
	require.NoError(t, verdict(check(t, good...), true))

	for without, want := range map[entry]string{
		failedCall(viaMiddleware):                               "middleware waited out no API",
		failedAgain(viaOrigin):                                  "origin had nothing early after a call that failed",
		audit(viaSubscriber, 1, 1):                              "subscriber never compared its marks",
		audit(careless, 1, 0):                                   "careless gate's audits",
		ignored(offByOne):                                       "did not catch the handler that ignores",
		of(rechecked, viaSubscriber, 0):                         "subscriber never checked 1 messages in full",
		given(markless, 0):                                      "the gate that marks nothing",
		given(refunder, refundMark(archive)|refundMark(ledger)): "nothing that archive skipped",
		of(worked, archive, 0):                                  "refunder had 1 deliveries that a dependency had not read",
		of(handled, refunder, 0):                                "refunder had nothing without a mark",
		caught:                                                  "did not catch",
		began(all):                                              "origin had 2 early deliveries outside a waiver",
		of(rechecked, viaMiddleware, 0):                         "middleware had 1 early messages that were not checked again",
		of(worked, balances, 0):                                 "subscriber had 1 rechecks on stale data",
		of(handled, careless, all):                              "careless gate's early deliveries outside a waiver",
		of(refused, careless, 0):                                "careless gate's early deliveries with no mark",
		of(recheckRefused, careless, 0):                         "careless gate's rechecks on stale data",
		did(graph, 0):                                           "middleware had 1 early",
		given(viaOrigin, 0):                                     "origin never handled 1",
		heldBy(viaOrigin, aggregates):                           "origin was never held by aggregates",
		heldBy(viaSubscriber, graph):                            "subscriber was never held by graph",
		killed(brokers):                                         "nothing was killed among [brokers]",
		killed(controller):                                      "nothing was killed among [controller]",
		heldBy(viaMiddleware, balances):                         "middleware was never held by balances",
		{event: committed, group: extractor}:                    "extractor committed no transaction",
		{event: aborted, group: extractor}:                      "extractor aborted no transaction",
	} {
		journal := slices.DeleteFunc(slices.Clone(good), func(e entry) bool { return e == without })
		assert.ErrorContains(t, verdict(check(t, journal...), true), want)
	}
	for _, g := range []group{viaMiddleware, refunder} {
		assert.ErrorContains(t, verdict(check(t, append(good, entry{event: deadLettered, group: g})...), true), g.String()+" made 1 dead letters")
	}
	neverEarly := slices.DeleteFunc(slices.Clone(good), func(e entry) bool { return e.group == viaSubscriber && e.marks != 0 })
	assert.ErrorContains(t, verdict(check(t, neverEarly...), true), "subscriber had nothing early under a waiver")
	assert.ErrorContains(t, verdict(check(t, append(good, ignored(viaOrigin))...), true), "origin acked 1 deliveries with no answer")
	assert.ErrorContains(t, verdict(check(t, append(good, audit(viaOrigin, 2, 1))...), true), "origin had 1 audits")
	assert.ErrorContains(t, verdict(check(t, append(good, of(rechecked, careless, 0))...), true), "careless gate's early messages that were not")
}
