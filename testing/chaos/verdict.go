package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// verdict is nil if the gates were right, the controls were caught, and the run was hard enough to mean something.
func verdict(c *checker, control bool) error {
	return errors.Join(slices.Concat(wrongs(c), gaps(c, control))...)
}

// wrongs returns the promises that the gates have broken. It is for a run that is over.
func wrongs(c *checker) (found failures) {
	for _, g := range gatedGroups(false) {
		t := &c.tallies[g]
		for _, b := range breaches(c, g) {
			found.addIf(b.count > 0, "%s had %d %s", g, b.count, b.what)
		}
		found.addIf(t.violations[partial] > 0, "%s acked %d deliveries with no answer from an API and no mark", g, t.violations[partial])
		found.addIf(c.neverInFull(g) > 0, "%s never checked %d messages in full", g, c.neverInFull(g))
	}
	for _, g := range append(gatedGroups(false), refunder) {
		deadLetters := c.tallies[g].violations[poisoned]
		lost := c.missing(g)
		found.addIf(deadLetters > 0, "%s made %d dead letters", g, deadLetters)
		found.addIf(lost > 0, "%s never handled %d messages", g, lost)
	}
	t := &c.tallies[refunder]
	found.addIf(t.violations[unmarked] > 0, "%s had %d deliveries that a dependency had not read, with no mark", refunder, t.violations[unmarked])
	found.addIf(t.violations[unwaived] > 0, "%s had %d refunds before %s had their postings", refunder, t.violations[unwaived], books)
	found.addIf(t.violations[uncounted] > 0, "%s had %d audits that found early deliveries uncounted", refunder, t.violations[uncounted])
	return found
}

// failures are the reasons why a run has failed.
type failures []error

func (f *failures) addIf(failed bool, format string, args ...any) {
	if failed {
		*f = append(*f, fmt.Errorf(format, args...))
	}
}

// breach is how often a group broke one of the promises about early messages.
type breach struct {
	count int
	what  string
}

func breaches(c *checker, g group) []breach {
	t := &c.tallies[g]
	return []breach{
		{t.violations[unwaived], "early deliveries outside a waiver"},
		{t.violations[unmarked], "early deliveries with no mark"},
		{t.violations[uncounted], "audits that found early deliveries uncounted"},
		{c.unchecked(g), "early messages that were not checked again"},
		{t.violations[stale], "rechecks on stale data"},
	}
}

func printTable(w io.Writer, c *checker, control bool) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	row := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format, args...) }
	row("\tmessages\tearly\tlost\tduplicates\tnacks\tholds by %s/%s/%s/%s\ttransactions/aborted\tkills\tstops\tfreezes\tisolations\t\n",
		aggregates, extractor, graph, balances)
	for _, g := range slices.Concat(gatedGroups(control), dependencies, []group{brokers, controller}) {
		t := &c.tallies[g]
		switch {
		case g == brokers:
			row("%s\t%d\t\t\t\t\t\t\t", g, c.produced)
		case g == controller:
			row("%s\t\t\t\t\t\t\t\t", g)
		case slices.Contains(dependencies, g):
			row("%s\t%d\t\t%d\t%d\t\t\t%d/%d\t", g, t.done, c.missing(g), t.duplicates, t.committed+t.aborted, t.aborted)
		default:
			row("%s\t%d\t%d\t%d\t%d\t%d\t%d/%d/%d/%d\t\t", g, t.done, t.violations[unwaived], c.missing(g), t.duplicates, t.nacks,
				t.holds[aggregates], t.holds[extractor], t.holds[graph], t.holds[balances])
		}
		row("%d\t%d\t%d\t%d\t\n", t.faults[kill], t.faults[stop], t.faults[freeze], t.faults[isolate])
	}
	row("\n\twaived\tbefore the work\trechecked\tunmarked\tuncounted\tunchecked\tstale\tcrashes at a copy\t\n")
	for _, g := range slices.DeleteFunc(gatedGroups(control), func(g group) bool { return g == offByOne }) {
		t := &c.tallies[g]
		row("%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t\n",
			g, t.waived, t.ahead, t.rechecks, t.violations[unmarked], t.violations[uncounted], c.unchecked(g), t.violations[stale], t.faults[crash])
	}
	row("\n\tfailed calls\twaited out\tthen early\tpartial\tnever in full\tdead letters\t\n")
	for _, g := range gatedGroups(control) {
		t := &c.tallies[g]
		row("%s\t%d\t%d\t%d\t%d\t%d\t%d\t\n", g, t.failedCalls, t.waitedOut, t.lifted, t.violations[partial], c.neverInFull(g), t.violations[poisoned])
	}
	row("\n\trefunds\tearly\tlost\tunmarked\tuncounted\tdead letters\tkills\t\n")
	for _, g := range refundGates(control) {
		t := &c.tallies[g]
		row("%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t\n",
			g, t.done, t.violations[unwaived], c.missing(g), t.violations[unmarked], t.violations[uncounted], t.violations[poisoned], t.faults[kill])
	}
	_ = table.Flush()
	_, _ = fmt.Fprintf(w, "\nAfter %d deletions, %d deliveries were marked as never read by %s and %d by %s, and %d had no mark. %d postings never arrived.\n",
		c.refunds.overtakings/refundPartitions, c.refunds.skipped[ledger], ledger, c.refunds.skipped[archive], archive, c.refunds.unmarked, c.refunds.lostPostings())
}
