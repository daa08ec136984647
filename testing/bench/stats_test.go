package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The ranks are those that leave at most 2.5% of the binomial distribution on each side.
func TestTheIntervalOfAMedian(t *testing.T) {
	for n, want := range map[int][2]float64{1: {1, 1}, 9: {2, 8}, 25: {8, 18}, 100: {40, 61}} {
		var ranks []float64
		for rank := n; rank > 0; rank-- {
			ranks = append(ranks, float64(rank))
		}
		low, high := medianInterval(ranks)
		assert.Equal(t, want, [2]float64{low, high}, "%d values", n)
	}
}
