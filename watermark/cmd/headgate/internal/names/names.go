// Package names finds what a misspelt name may have meant.
package names

import (
	"cmp"
	"slices"
	"strings"
)

// MostLikeFirst returns the names in the order of their likeness to the given one. It never returns nil.
func MostLikeFirst(names []string, like string) []string {
	sorted := append([]string{}, names...)
	slices.SortFunc(sorted, func(a, b string) int { return cmp.Or(shared(b, like)-shared(a, like), cmp.Compare(a, b)) })
	return sorted
}

// Likely returns the names that differ from the given one by a slip, or by a part that one of the two lacks.
func Likely(names []string, like string) []string {
	const slip = 3 // This many bytes may be mistyped.
	var likely []string
	for _, name := range names {
		same := shared(name, like)
		shorter := min(len(name), len(like))
		longer := max(len(name), len(like))
		isSlip := longer-same <= min(slip, same)
		lacksPart := same >= shorter && same >= slip
		if name != like && (isSlip || lacksPart) {
			likely = append(likely, name)
		}
	}
	return MostLikeFirst(likely, like)
}

// shared counts the bytes that two names share at their starts and at their ends, whatever their case.
func shared(a, b string) int {
	a = strings.ToLower(a)
	b = strings.ToLower(b)
	var start, end int
	for start < min(len(a), len(b)) && a[start] == b[start] {
		start++
	}
	for start+end < min(len(a), len(b)) && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return start + end
}
