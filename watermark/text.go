package watermark

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxTextBytes = 1 << 20
	// quotedRunes is how much of the text an error repeats.
	quotedRunes = 40
)

// ParseDependencies reads dependencies from a flag, an environment variable or a file:
//
//	payments:graph, payments:aggregates
//	payments:extractor then edges:graph
//	enriched from payments:graph
//	payments:"graph, v2"
//
// Commas or line ends separate them. Spaces, empty entries and the keywords'
// letter case don't matter. A group is everything after the first colon, up to
// a space or a comma, or else a Go string. An error gives the line and column.
// Text with no dependency is an error, and so is text over 1 MiB.
func ParseDependencies(text string) ([]Dependency, error) {
	if len(text) > maxTextBytes {
		return nil, fmt.Errorf("invalid dependencies: the text has %d bytes, and the limit is 1 MiB", len(text))
	}
	p := textParser{text: strings.TrimPrefix(text, "\ufeff")}
	var dependencies []Dependency
	for p.take(isGap); p.rest() != ""; p.take(isGap) {
		d, err := p.dependency()
		if err != nil {
			return nil, fmt.Errorf("invalid dependencies: %w", err)
		}
		dependencies = append(dependencies, d)
	}
	if len(dependencies) == 0 {
		return nil, errors.New("invalid dependencies: the text has none: expected topic:group, as in payments:graph")
	}
	return dependencies, nil
}

// FormatDependencies writes one line that [ParseDependencies] reads back as the
// same dependencies. A topic that Kafka doesn't allow gives text that it refuses.
func FormatDependencies(dependencies ...Dependency) string {
	var text strings.Builder
	for i, d := range dependencies {
		if i > 0 {
			text.WriteString(", ")
		}
		text.WriteString(topicText(d.Topic))
		if d.Origin != "" {
			text.WriteString(" from " + topicText(d.Origin))
		}
		text.WriteString(":" + groupText(d.Group))
		for _, s := range d.Then {
			text.WriteString(" then " + topicText(s.Topic) + ":" + groupText(s.Group))
		}
	}
	return text.String()
}

func topicText(topic string) string {
	if isTopicName(topic) {
		return topic
	}
	return strconv.Quote(topic)
}

// groupText quotes more than the parser needs, so that only quotes are special to a shell.
func groupText(group string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-:/@+", r)
	}
	if group == "" || strings.ContainsFunc(group, special) {
		return strconv.Quote(group)
	}
	return group
}

// isTopicName reports whether Kafka allows a topic to have the name.
func isTopicName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	reserved := name == "" || name == "." || name == ".."
	return !reserved && len(name) <= 249 && strings.Trim(name, allowed) == ""
}

func isSeparator(r rune) bool { return r == ',' || r == '\n' || r == '\r' }
func isGap(r rune) bool       { return isSeparator(r) || unicode.IsSpace(r) }
func isBlank(r rune) bool     { return isGap(r) && !isSeparator(r) }
func inGroup(r rune) bool     { return !isGap(r) }
func inWord(r rune) bool      { return !isGap(r) && r != ':' }

// textParser reads [topic "from"] topic ":" group {"then" topic ":" group}. A word's
// place says whether it is a keyword, so a topic or a group may be named "then".
type textParser struct {
	text string
	at   int
}

func (p *textParser) dependency() (Dependency, error) {
	topic, err := p.topic()
	if err != nil {
		return Dependency{}, err
	}
	d := Dependency{Topic: topic}
	first := Stage{Topic: topic}
	if p.keyword("from") {
		d.Origin, err = p.topic()
		if err != nil {
			return Dependency{}, err
		}
		first.Topic = d.Origin
	}
	first.Group, err = p.group(first.Topic)
	if err != nil {
		return Dependency{}, err
	}
	d.Group = first.Group

	d.Then, err = p.laterStages(first)
	if err != nil {
		return Dependency{}, err
	}
	if r, size := utf8.DecodeRuneInString(p.rest()); size > 0 && !isSeparator(r) {
		return Dependency{}, p.expected(p.at, `a comma, a line end or "then" (a group with a space needs double quotes)`)
	}
	return d, nil
}

// laterStages reads each stage that comes after a "then".
func (p *textParser) laterStages(first Stage) ([]Stage, error) {
	var stages []Stage
	seen := map[Stage]bool{first: true}
	for p.keyword("then") {
		start := p.skipBlanks()
		topic, err := p.topic()
		if err != nil {
			return nil, err
		}
		group, err := p.group(topic)
		if err != nil {
			return nil, err
		}
		stage := Stage{Topic: topic, Group: group}
		if seen[stage] {
			return nil, p.expected(start, "a stage that this dependency doesn't have yet, since a loop can't be gated through")
		}
		seen[stage] = true
		stages = append(stages, stage)
	}
	return stages, nil
}

func (p *textParser) topic() (string, error) {
	start := p.skipBlanks()
	topic := p.take(inWord)
	if !isTopicName(topic) {
		return "", p.expected(start, `a topic (up to 249 of a-z, A-Z, 0-9, ".", "_" and "-")`)
	}
	return topic, nil
}

// group reads the colon and the group that follow a topic.
func (p *textParser) group(topic string) (string, error) {
	p.skipBlanks()
	if !strings.HasPrefix(p.rest(), ":") {
		return "", p.expected(p.at, fmt.Sprintf("a colon and a group after topic %q", topic))
	}
	p.at++

	start := p.skipBlanks()
	if strings.HasPrefix(p.rest(), `"`) || strings.HasPrefix(p.rest(), "`") {
		quoted, err := strconv.QuotedPrefix(p.rest())
		if err != nil || !utf8.ValidString(quoted) {
			return "", p.expected(start, "a Go string, with a closing quote and valid escapes")
		}
		p.at += len(quoted)
		group, err := strconv.Unquote(quoted)
		if err != nil || group == "" {
			return "", p.expected(start, "a group between the quotes")
		}
		return group, nil
	}

	group := p.take(inGroup)
	// These come from a slip or a word processor far more often than from a group's name.
	stray := func(r rune) bool { return r == '"' || r == utf8.RuneError || !unicode.IsPrint(r) }
	first, _ := utf8.DecodeRuneInString(group)
	switch {
	case group == "":
		return "", p.expected(start, fmt.Sprintf("a group after topic %q", topic))
	case unicode.Is(unicode.Quotation_Mark, first) || strings.ContainsFunc(group, stray):
		return "", p.expected(start, "a group with no quote or unprintable character, or one in straight double quotes")
	}
	return group, nil
}

// keyword reads the next word if it is the given one, and the blanks before it either way.
func (p *textParser) keyword(word string) bool {
	start := p.skipBlanks()
	if strings.EqualFold(p.take(inWord), word) {
		return true
	}
	p.at = start
	return false
}

func (p *textParser) rest() string { return p.text[p.at:] }

// skipBlanks reads spaces, but no line end, and returns where they stop.
func (p *textParser) skipBlanks() int {
	p.take(isBlank)
	return p.at
}

func (p *textParser) take(belongs func(rune) bool) string {
	rest := p.rest()
	n := len(rest) - len(strings.TrimLeftFunc(rest, belongs))
	p.at += n
	return rest[:n]
}

// expected describes a mistake that begins at the given byte.
func (p *textParser) expected(at int, what string) error {
	before := p.text[:at]
	after := p.text[at:]
	line := 1 + strings.Count(before, "\n") + strings.Count(before, "\r") - strings.Count(before, "\r\n")
	lineStart := strings.LastIndexAny(before, "\r\n") + 1
	column := 1 + utf8.RuneCountInString(before[lineStart:])

	word := strings.TrimSuffix(after, strings.TrimLeftFunc(after, inGroup))
	found := fmt.Sprintf("%.*q", quotedRunes, word)
	switch {
	case after == "":
		found = "the end of the text"
	case after[0] == ',':
		found = "a comma"
	case isSeparator(rune(after[0])):
		found = "the end of the line"
	}
	return fmt.Errorf("line %d, column %d: expected %s, found %s", line, column, what, found)
}
