package main

// The run's two topics. The extractor makes edges from payments.
const (
	paymentsTopic = "payments"
	edgesTopic    = "edges"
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
	offByOne      // As viaMiddleware, but its gate is told offsets that are one too low.

	brokers
	controller
	groupCount
)

var groupNames = [groupCount]string{
	"aggregates", "extractor", "graph", "balances", "subscriber", "middleware", "origin", "off-by-one", "brokers", "controller",
}

var dependencies = []group{aggregates, extractor, graph, balances}

func gatedGroups(control bool) []group {
	groups := []group{viaSubscriber, viaMiddleware, viaOrigin}
	if control {
		groups = append(groups, offByOne)
	}
	return groups
}

func (g group) String() string { return groupNames[g] }

func (g group) topic() string {
	if g == graph || g == viaOrigin {
		return edgesTopic
	}
	return paymentsTopic
}
