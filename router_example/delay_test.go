package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADependencyCommitsWithoutItsTimer(t *testing.T) {
	t.Parallel()
	r := newSystem(t)
	config := r.subscriberConfig(r.aggregates)
	config.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Interval = time.Hour
	background(t, func(ctx context.Context) error {
		return r.runDependency(ctx, config, r.payments, decoding(newAggregates().handle))
	})
	require.NoError(t, publish(r.publisher, r.payments, "ann", payment{}))

	assert.Eventually(t, func() bool {
		commits, err := r.admin.ListConsumerGroupOffsets(r.aggregates, nil)
		if err != nil {
			return false
		}
		for _, commit := range commits.Blocks[r.payments] {
			if commit.Offset == 1 {
				return true
			}
		}
		return false
	}, patience, 50*time.Millisecond)
}

func TestTheReportHasEachProbesMedianAndP99(t *testing.T) {
	p := newProbe("with", "probe", "aggregates")
	for id := range 200 {
		p.delays[id] = time.Duration(199-id) * time.Millisecond
	}
	var report strings.Builder
	printDelays(&report, []*probe{p})
	assert.Regexp(t, `median +p99\nwith +100 ms +198 ms\n`, report.String())
}
