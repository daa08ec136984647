package main

import (
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
)

// A finding is what a detector made of one payment.
type finding struct {
	alerts []crime
	stale  int  // answers that came from a service that didn't have the payment yet
	early  bool // the gate said that it had let the payment go early
}

// detectors holds the two detectors. Each runs twice, gated and ungated, with
// the same code.
type detectors struct {
	graph      api[relations]
	aggregates api[activity]
	groups     names
}

// aml looks for laundering rings and for structuring. While the graph is waived, it looks for the second alone.
func (d detectors) aml(msg *message.Message, p payment) (finding, error) {
	ctx := msg.Context()
	activity, err := d.aggregates.ask(ctx, p)
	if err != nil {
		return finding{}, headgate.Unavailable(ctx, d.groups.aggregates, err)
	}
	f := finding{stale: countStale(activity.Included)}
	if p.justUnderLimit() && activity.OtherUnderLimit+1 >= patternSize {
		f.alerts = append(f.alerts, structuring)
	}
	early, marked := headgate.EarlyFromCtx(ctx)
	if f.early = marked; early.Lacks(d.groups.graph) {
		return f, nil // Its copy gets the full check later.
	}

	relations, err := d.graph.ask(ctx, p)
	if err != nil {
		return finding{}, headgate.Unavailable(ctx, d.groups.graph, err)
	}
	f.stale += countStale(relations.Included)
	if relations.ComesBack {
		f.alerts = append(f.alerts, ring)
	}
	return f, nil
}

// fraud looks for mule accounts.
func (d detectors) fraud(msg *message.Message, p payment) (finding, error) {
	relations, err := d.graph.ask(msg.Context(), p)
	if err != nil {
		return finding{}, headgate.Unavailable(msg.Context(), d.groups.graph, err)
	}

	f := finding{stale: countStale(relations.Included)}
	if !strings.HasPrefix(p.To, shopPrefix) && relations.OtherPayers+1 >= patternSize {
		f.alerts = append(f.alerts, mule)
	}
	// A real detector would lower its limits for this payment, or have Recheck bring it again.
	_, f.early = headgate.EarlyFromCtx(msg.Context())
	return f, nil
}

func countStale(included ...bool) (n int) {
	for _, ok := range included {
		if !ok {
			n++
		}
	}
	return n
}
