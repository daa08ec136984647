package commitmeta

import (
	"cmp"
	"slices"
)

// MaxBytes bounds the text of a commit's metadata. Kafka allows 4,096 bytes by default.
const MaxBytes = 1000

// fit returns ranges that mark at least the same offsets, in order, and whose fields take at most room bytes.
// It first joins the ranges that lie closest. If one range for each dependency is still too much, it drops the names.
func fit(ranges []Range, room int) []Range {
	ranges = tidy(ranges)
	for size(ranges) > room {
		i, found := closestPair(ranges)
		if found {
			ranges[i].End = ranges[i+1].End
			ranges = slices.Delete(ranges, i+1, i+2)
		} else {
			ranges = withoutNames(ranges)
		}
	}
	return ranges
}

// tidy returns a sorted copy, in which no range is empty and no two of a kind touch.
func tidy(ranges []Range) []Range {
	sorted := slices.SortedFunc(slices.Values(ranges), func(a, b Range) int {
		return cmp.Or(cmp.Compare(a.Dependency, b.Dependency), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.First, b.First))
	})
	var tidied []Range
	for _, next := range sorted {
		next.First = max(next.First, 0)
		if next.First >= next.End {
			continue
		}
		last := len(tidied) - 1
		if last >= 0 && sameKind(tidied[last], next) && next.First <= tidied[last].End {
			tidied[last].End = max(tidied[last].End, next.End)
		} else {
			tidied = append(tidied, next)
		}
	}
	return tidied
}

// closestPair returns the index of the tidy range that has the fewest offsets between it and the next of its kind.
func closestPair(ranges []Range) (index int, found bool) {
	gapAfter := func(i int) int64 { return ranges[i+1].First - ranges[i].End }
	for i := range len(ranges) - 1 {
		if sameKind(ranges[i], ranges[i+1]) && (!found || gapAfter(i) < gapAfter(index)) {
			index = i
			found = true
		}
	}
	return index, found
}

func withoutNames(ranges []Range) []Range {
	for i := range ranges {
		ranges[i].Dependency = ""
	}
	return tidy(ranges)
}

func sameKind(a, b Range) bool {
	return a.Dependency == b.Dependency && a.Reason == b.Reason
}

func size(ranges []Range) int {
	bytes := 0
	for _, marked := range ranges {
		bytes += len(marked.field())
	}
	return bytes
}
