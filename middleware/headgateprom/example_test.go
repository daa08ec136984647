package headgateprom_test

import (
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/headgateprom"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

// A service serves the registry with promhttp. This reads one metric from it instead.
func ExampleNewCollector() {
	cluster := must(headgatetest.Start())
	defer cluster.Close()
	tracker := must(watermark.NewTracker(watermark.Config{Brokers: cluster.Brokers()}, nil))
	defer func() { _ = tracker.Close() }()
	gate := must(headgate.New(headgate.Config{
		Tracker:      tracker,
		Dependencies: []watermark.Dependency{{Topic: "payments", Group: "graph"}},
		Waived:       []string{"graph"},
	}, nil))

	registry := prometheus.NewRegistry()
	registry.MustRegister(headgateprom.NewCollector(gate))

	for _, family := range must(registry.Gather()) {
		if family.GetName() == "headgate_dependency_waived" {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	// Output: headgate_dependency_waived 1
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
