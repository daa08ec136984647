package statuspage

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// none stands in a cell that has no value.
const none = "–"

func offsetText(offset int64) string {
	if offset < 0 {
		return none
	}
	return strconv.FormatInt(offset, 10)
}

func clockText(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 MST") }

// ageText gives the two largest units, as in "6d 23h".
func ageText(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d <= 0:
		return none
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return twoUnits(d, time.Minute, "m", time.Second, "s")
	case d < day:
		return twoUnits(d, time.Hour, "h", time.Minute, "m")
	}
	return twoUnits(d, day, "d", time.Hour, "h")
}

// twoUnits leaves out the second unit if it is zero.
func twoUnits(d, large time.Duration, largeName string, small time.Duration, smallName string) string {
	text := fmt.Sprintf("%d%s", d/large, largeName)
	if rest := d % large / small; rest > 0 {
		text += fmt.Sprintf(" %d%s", rest, smallName)
	}
	return text
}

// partitionsText names the first few runs of a sorted list, as in "4–17, 20, 22–499".
func partitionsText(partitions []int32) string {
	const shownRuns = 10
	var runs []string
	for len(partitions) > 0 {
		if len(runs) == shownRuns {
			return strings.Join(runs, ", ") + ", …"
		}
		length := 1
		for length < len(partitions) && partitions[length] == partitions[length-1]+1 {
			length++
		}
		run := fmt.Sprint(partitions[0])
		if length > 1 {
			run += fmt.Sprint("–", partitions[length-1])
		}
		runs = append(runs, run)
		partitions = partitions[length:]
	}
	return strings.Join(runs, ", ")
}
