package cluster

import "github.com/headgate/headgate/watermark/internal/reading"

// inOrder returns an offset for each partition that was asked for, from a
// topic's answers, which may be in any order. One with no answer gets absent.
func inOrder[A any](asked []int32, answers []A, partition func(*A) int32, offset func(*A) reading.Offset, absent reading.Offset) []reading.Offset {
	offsets := make([]reading.Offset, len(asked))
	var byPartition map[int32]*A // Most replies keep the order, and never need it.
	for i, p := range asked {
		if i < len(answers) && partition(&answers[i]) == p {
			offsets[i] = offset(&answers[i])
			continue
		}
		if byPartition == nil {
			byPartition = make(map[int32]*A, len(answers))
			for j := range answers {
				byPartition[partition(&answers[j])] = &answers[j]
			}
		}
		offsets[i] = absent
		if answer := byPartition[p]; answer != nil {
			offsets[i] = offset(answer)
		}
	}
	return offsets
}

// extend is append that copies nothing for the first part. A reply nearly always has a topic in one part.
func extend[A any](parts, part []A) []A {
	if parts == nil {
		return part
	}
	return append(parts, part...)
}
