package ledger

import (
	"cmp"
	"slices"
)

// keptRanges bounds a partition's ranges of one kind. Beyond it the lowest two are joined, with what lies between them.
const keptRanges = 64

// Range is a run of a partition's messages that a skip concerns, from From up to but not including To.
type Range struct {
	From, To int64
	Skip     Skip
}

// Ranges has each partition's ranges, in the order of their first offsets.
// Two overlap only if one is unproven and the other isn't.
type Ranges map[int32][]Range

// Add adds a range, unless it is empty. The ranges of its kind that it overlaps become part of it.
func (r *Ranges) Add(p int32, added Range) {
	if added.From >= added.To {
		return
	}
	var sameKind, otherKind []Range
	for _, old := range (*r)[p] {
		switch {
		case old.Skip.Unproven != added.Skip.Unproven:
			otherKind = append(otherKind, old)
		case old.From < added.To && added.From < old.To:
			added.From = min(added.From, old.From)
			added.To = max(added.To, old.To)
		default:
			sameKind = append(sameKind, old)
		}
	}
	sameKind = sorted(append(sameKind, added))
	if len(sameKind) > keptRanges {
		sameKind[1].From = sameKind[0].From
		sameKind = sameKind[1:]
	}
	if *r == nil {
		*r = Ranges{}
	}
	(*r)[p] = sorted(append(sameKind, otherKind...))
}

func sorted(ranges []Range) []Range {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.From, b.From) })
	return ranges
}

// At returns the skip that concerns an offset, or nil. A skip that is certain comes before one that is unproven.
func (r Ranges) At(p int32, offset int64) (found *Skip) {
	for i := range r[p] {
		candidate := &r[p][i]
		has := candidate.From <= offset && offset < candidate.To
		if has && (found == nil || found.Unproven) {
			found = &candidate.Skip
		}
	}
	return found
}

// Next returns the first offset from the given one on that lies in a range, and reports whether there is one.
func (r Ranges) Next(p int32, offset int64) (int64, bool) {
	for _, candidate := range r[p] {
		if offset < candidate.To {
			return max(candidate.From, offset), true
		}
	}
	return 0, false
}

// cut takes the offsets from the given one on out of a partition's ranges.
func (r Ranges) cut(p int32, from int64) {
	var kept []Range
	for _, old := range r[p] {
		if old.From < from {
			old.To = min(old.To, from)
			kept = append(kept, old)
		}
	}
	if len(kept) == 0 {
		delete(r, p)
		return
	}
	r[p] = kept
}
