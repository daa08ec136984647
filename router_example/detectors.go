package main

import (
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
)

// patternSize is how many payments make a crime.
const patternSize = 4

// A finding is what a detector made of one payment.
type finding struct {
	Payment int
	Alerts  []string
	Stale   int  // It counts the answers of services that didn't have the payment yet.
	Early   bool // The gate said that it had let the payment go early.
}

// A detector asks the other services about each payment, and reports what it finds.
type detector struct {
	config

	report func(*message.Message, finding)
}

// aml looks for structuring and for laundering rings. It needs the graph only for the rings.
func (d detector) aml(msg *message.Message, p payment) error {
	ctx := msg.Context()
	early, isEarly := headgate.EarlyFromCtx(ctx)
	f := finding{Payment: p.ID, Early: isEarly}

	// A commit says that a service has handled a payment, not that it is still up.
	// After Unavailable the gate holds the payment and tries again.
	activity, err := ask[activity](ctx, d.Client, d.AggregatesURL, p)
	if err != nil {
		return headgate.Unavailable(ctx, d.Aggregates, err)
	}
	f.note(activity.Included, "structuring", p.justUnderLimit() && activity.OtherUnderLimit+1 >= patternSize)

	// While the graph is waived, the payment's copy gets this check later.
	if !early.Lacks(d.Graph) {
		relations, err := ask[relations](ctx, d.Client, d.GraphURL, p)
		if err != nil {
			return headgate.Unavailable(ctx, d.Graph, err)
		}
		f.note(relations.Included, "ring", relations.ComesBack)
	}
	d.report(msg, f)
	return nil
}

// fraud looks for mules: private accounts that many others pay into.
func (d detector) fraud(msg *message.Message, p payment) error {
	ctx := msg.Context()
	relations, err := ask[relations](ctx, d.Client, d.GraphURL, p)
	if err != nil {
		return headgate.Unavailable(ctx, d.Graph, err)
	}
	// A real detector would lower its limits for an early payment, or have Recheck bring it again.
	_, isEarly := headgate.EarlyFromCtx(ctx)
	f := finding{Payment: p.ID, Early: isEarly}
	private := !strings.HasPrefix(p.To, "shop-")
	f.note(relations.Included, "mule", private && relations.OtherPayers+1 >= patternSize)
	d.report(msg, f)
	return nil
}

// note adds one answer: whether its service had the payment, and whether it shows the crime.
func (f *finding) note(included bool, crime string, found bool) {
	if !included {
		f.Stale++
	}
	if found {
		f.Alerts = append(f.Alerts, crime)
	}
}
