package main

import "slices"

// gaps returns what the run is meant to test and has not yet met, the controls' mistakes included.
func gaps(c *checker, control bool) (found failures) {
	lacks := func(lacking bool, format string, args ...any) {
		found.addIf(lacking, format+", so the run proves too little", args...)
	}
	for _, g := range gatedGroups(false) {
		t := &c.tallies[g]
		lacks(!c.wentEarly(g), "%s had nothing early under a waiver", g)
		lacks(t.waitedOut == 0, "%s waited out no API that was down and not waived", g)
		lacks(t.lifted == 0, "%s had nothing early after a call that failed", g)
		lacks(t.audits == 0, "%s never compared its marks with its gate's count", g)
		blockers := []group{aggregates, graph, balances}
		if g == viaOrigin {
			blockers = []group{aggregates}
		}
		for _, blocker := range blockers {
			lacks(t.holds[blocker] == 0, "%s was never held by %s", g, blocker)
		}
	}
	lacks(c.tallies[extractor].committed == 0, "%s committed no transaction", extractor)
	lacks(c.tallies[extractor].aborted == 0, "%s aborted no transaction", extractor)

	wasKilled := func(g group) bool { return c.tallies[g].faults[kill]+c.tallies[g].faults[crash] > 0 }
	for _, groups := range [][]group{dependencies, gatedGroups(control), {brokers}, {controller}} {
		lacks(!slices.ContainsFunc(groups, wasKilled), "nothing was killed among %v", groups)
	}
	for _, g := range []group{ledger, archive} {
		lacks(c.refunds.skipped[g] == 0, "%s had nothing that %s skipped", refunder, g)
	}
	lacks(c.refunds.unmarked == 0, "%s had nothing without a mark", refunder)

	if control {
		found = append(found, uncaught(c)...)
	}
	return found
}

// uncaught returns the controls' mistakes that the checker has not seen.
func uncaught(c *checker) (found failures) {
	found.addIf(c.tallies[offByOne].violations[unwaived] == 0, "the checker did not catch the gate that is off by one")
	found.addIf(c.tallies[offByOne].violations[partial] == 0, "the checker did not catch the handler that ignores an API that is down")
	for _, b := range breaches(c, careless) {
		found.addIf(b.count == 0, "the checker did not catch the careless gate's %s", b.what)
	}
	found.addIf(c.tallies[markless].violations[unmarked] == 0, "the checker did not catch the gate that marks nothing")
	return found
}
