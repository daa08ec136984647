package clientconfig

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
)

// These are the parts of the patterns below.
const (
	jaasQuoted   = `"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'`
	jaasUnquoted = `[^\s;"']+`
	jaasOption   = `([\w.$-]+)\s*=\s*(?:` + jaasQuoted + `|(` + jaasUnquoted + `))`
	jaasComment  = `//[^\r\n]*|/\*(?s:.*?)\*/`
)

var (
	jaasOptionPattern = regexp.MustCompile(jaasOption)
	jaasEntryPattern  = regexp.MustCompile(`^[\w.$]+\s+(?i:required|requisite|sufficient|optional)(?:\s*` + jaasOption + `)*\s*;?$`)
	// jaasCommentPattern also matches values, so that no slash in one is taken for the start of a comment.
	jaasCommentPattern = regexp.MustCompile(jaasComment + `|` + jaasQuoted + `|=` + jaasUnquoted)
	jaasEscapes        = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t", `\`, "")
)

// jaasOptions returns the options of a JAAS login module, or none if the entry is empty.
func jaasOptions(entry string) (map[string]string, error) {
	entry, err := withoutComments(entry)
	if err != nil {
		return nil, err
	}
	if entry != "" && !jaasEntryPattern.MatchString(entry) {
		return nil, errors.New(`sasl.jaas.config can't be read: expected MODULE required option="value" ...;`)
	}
	options := map[string]string{}
	for _, match := range jaasOptionPattern.FindAllStringSubmatch(entry, -1) {
		options[match[1]] = jaasEscapes.Replace(cmp.Or(match[2:]...))
	}
	return options, nil
}

// withoutComments returns an entry with a space in place of each comment.
func withoutComments(entry string) (string, error) {
	hasLineComment := false
	entry = jaasCommentPattern.ReplaceAllStringFunc(entry, func(token string) string {
		if !strings.HasPrefix(token, "/") {
			return token
		}
		hasLineComment = hasLineComment || strings.HasPrefix(token, "//")
		return " "
	})
	entry = strings.TrimSpace(entry)
	if hasLineComment && !strings.HasSuffix(entry, ";") {
		return "", errors.New("in sasl.jaas.config, a // comment hides the rest, since continued lines are one line: write it as /* ... */")
	}
	return entry, nil
}
