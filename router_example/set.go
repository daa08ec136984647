package main

// The services keep sets, not counts, since Kafka may deliver a record twice.
type set[T comparable] map[T]bool

func (s set[T]) countExcept(member T) int {
	if s[member] {
		return len(s) - 1
	}
	return len(s)
}

func addTo[T comparable](sets map[string]set[T], key string, member T) {
	if sets[key] == nil {
		sets[key] = set[T]{}
	}
	sets[key][member] = true
}
