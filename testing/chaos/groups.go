package main

import "slices"

const (
	paymentsTopic = "payments"
	edgesTopic    = "edges" // The extractor makes them from payments.
	waiverTopic   = "waivers"
	refundsTopic  = "refunds"
	postingsTopic = "postings" // The ledger makes them from refunds.
)

// group is a consumer group, or the brokers or the controller where a fault is meant.
type group uint8

const (
	aggregates group = iota // Reads payments.
	extractor               // Reads payments and writes edges.
	graph                   // Reads edges.
	balances                // Reads payments with Watermill and prompt commits.

	viaSubscriber // Reads payments behind aggregates and balances, and behind extractor and graph.
	viaMiddleware // The same.
	viaOrigin     // Reads edges behind aggregates, with the subscriber.
	offByOne      // As viaMiddleware, but its gate is told offsets that are one too low, and is never waived. It ignores an API that is down.
	careless      // As viaMiddleware, but it breaks each promise that is made for an early message.

	brokers
	controller

	ledger   // Reads refunds with prompt commits, and writes postings with acks=1.
	archive  // Reads refunds with Watermill alone.
	books    // Reads postings with Watermill alone.
	refunder // Reads refunds behind archive, and behind ledger and books.
	markless // As refunder, but it waits in a way that marks nothing.

	groupCount
)

var groupNames = [groupCount]string{
	"aggregates", "extractor", "graph", "balances", "subscriber", "middleware", "origin", "off-by-one", "careless", "brokers", "controller",
	"ledger", "archive", "books", "refunder", "markless",
}

var (
	dependencies = []group{aggregates, extractor, graph, balances}
	withAPI      = []group{aggregates, graph, balances}
)

func gatedGroups(control bool) []group {
	groups := []group{viaSubscriber, viaMiddleware, viaOrigin}
	if control {
		groups = append(groups, offByOne, careless)
	}
	return groups
}

func refundGates(control bool) []group {
	if control {
		return []group{refunder, markless}
	}
	return []group{refunder}
}

func (g group) isOfRefunds() bool { return g >= ledger }

// dependencyNamed panics on any other name, since only a gate that is wrong can give one.
func dependencyNamed(name string) group {
	g := group(slices.Index(groupNames[:], name))
	if !slices.Contains(dependencies, g) {
		panic("no dependency is called " + name)
	}
	return g
}

func (g group) String() string { return groupNames[g] }

func (g group) topic() string {
	switch {
	case g == graph || g == viaOrigin:
		return edgesTopic
	case g == books:
		return postingsTopic
	case g.isOfRefunds():
		return refundsTopic
	default:
		return paymentsTopic
	}
}

// partitions returns how many the group's topic starts with.
func (g group) partitions() int32 { return partitions[g.topic()] }

// recheckTopic has a gated group's copies of its early messages.
func (g group) recheckTopic() string { return g.String() + ".recheck" }

// waitsFor returns a gated group's dependencies.
func (g group) waitsFor() []group {
	if g == viaOrigin {
		return []group{aggregates}
	}
	return dependencies
}

// calls returns the dependencies whose APIs a gated group needs for a full check. The extractor has none.
func (g group) calls() []group {
	if g == viaOrigin {
		return []group{aggregates}
	}
	return withAPI
}

func (g group) isControl() bool { return g == offByOne || g == careless }

// dependencySet has a bit for each dependency.
type dependencySet uint8

func (s dependencySet) has(g group) bool { return s&(1<<g) != 0 }

func (s dependencySet) with(g group) dependencySet { return s | 1<<g }

// chain returns what a waiver of the group sets aside, and what a mark that names it stands for.
func (g group) chain() dependencySet {
	if g == extractor || g == graph {
		return dependencySet(0).with(extractor).with(graph)
	}
	return dependencySet(0).with(g)
}

// first returns the first dependency in a set that is not empty.
func (s dependencySet) first() group { return dependencies[slices.IndexFunc(dependencies, s.has)] }
