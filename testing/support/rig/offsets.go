package rig

// Offsets returns the offsets from first up to, but not with, end.
func Offsets(first, end int64) (offsets []int64) {
	for offset := first; offset < end; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}
