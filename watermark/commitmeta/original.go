package commitmeta

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// Original is a range of the partition that some copies came from. A group that reads a recheck topic
// states these, since a copy is marked by its original's offset and not by its own.
type Original struct {
	Topic     string
	Partition int32
	Range
}

// field returns the range as it is stored, with the space before it.
func (o Original) field() string {
	return fmt.Sprintf(" original=%s/%d/%s", url.PathEscape(o.Topic), o.Partition, strings.TrimSpace(o.Range.field()))
}

func parseOriginal(text string) (_ Original, valid bool) {
	escaped, rest, _ := strings.Cut(text, "/")
	partitionText, rest, _ := strings.Cut(rest, "/")
	reasonText, rangeText, _ := strings.Cut(rest, "=")

	topic, topicErr := url.PathUnescape(escaped)
	partition, partitionErr := strconv.ParseUint(partitionText, 10, 31)
	reason := Reason(reasonText)
	marked, validRange := parseRange(reason, rangeText)

	validPlace := topic != "" && topicErr == nil && partitionErr == nil
	validReason := reason == Skipped || reason == Unproven
	return Original{Topic: topic, Partition: int32(partition), Range: marked}, validPlace && validReason && validRange
}
