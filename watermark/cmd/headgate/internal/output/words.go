package output

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/headgate/headgate/watermark/cmd/headgate/internal/lag"
)

// GroupName quotes a name if the text of dependencies would need it, so that it can be pasted there.
func GroupName(group string) string {
	quoted := strconv.Quote(group)
	hasEscapes := quoted != `"`+group+`"`
	if hasEscapes || strings.ContainsAny(group, " ,") {
		return quoted
	}
	return group
}

// Number writes an offset or a count, which may be unknown.
func Number(n int64) string {
	if n == lag.Unknown {
		return "-"
	}
	return strconv.FormatInt(n, 10)
}

// Plural writes a count with its noun.
func Plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins the items, or the first few of them unless all is set.
func List[T any](items []T, text func(T) string, all bool) string {
	const few = 8
	var texts []string
	for i, item := range items {
		if i == few && !all {
			return fmt.Sprintf("%s and %d more (see --all)", strings.Join(texts, ", "), len(items)-few)
		}
		texts = append(texts, text(item))
	}
	return strings.Join(texts, ", ")
}

// Clock writes a time in UTC.
func Clock(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

// Duration writes the two largest units, from days to seconds, and rounds down.
func Duration(d time.Duration) string {
	units := []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}}
	for i, unit := range units[:len(units)-1] {
		if next := units[i+1]; d >= unit.size {
			text := fmt.Sprintf("%d%s", d/unit.size, unit.name)
			if rest := d % unit.size / next.size; rest > 0 {
				text += fmt.Sprintf("%d%s", rest, next.name)
			}
			return text
		}
	}
	return fmt.Sprintf("%ds", d/time.Second)
}

// Short leaves out the middle of a long message, where it quotes its input. The cause and the advice are at its ends.
func Short(message string) string {
	const end = 500 // So many characters stay at each end.
	characters := []rune(message)
	if len(characters) <= 2*end {
		return message
	}
	return string(characters[:end]) + " ... " + string(characters[len(characters)-end:])
}
