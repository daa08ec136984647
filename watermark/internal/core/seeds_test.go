package core_test

import "testing"

// seeds returns how many seeds a property test runs: all of them, or a quarter with -short.
func seeds(all int) int {
	if testing.Short() {
		return all / 4
	}
	return all
}
