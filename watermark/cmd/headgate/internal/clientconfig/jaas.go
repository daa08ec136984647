package clientconfig

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
)

const jaasOption = `([\w.$-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`

var (
	jaasOptionPattern = regexp.MustCompile(jaasOption)
	jaasEntryPattern  = regexp.MustCompile(`^[\w.$]+\s+(?i:required|requisite|sufficient|optional)(?:\s*` + jaasOption + `)*\s*;?$`)
	jaasEscapes       = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t", `\`, "")
)

// jaasOptions returns the options of a JAAS login module, or none if the entry is empty.
func jaasOptions(entry string) (map[string]string, error) {
	if entry != "" && !jaasEntryPattern.MatchString(entry) {
		return nil, errors.New(`sasl.jaas.config can't be read: expected MODULE required option="value" ...;`)
	}
	options := map[string]string{}
	for _, match := range jaasOptionPattern.FindAllStringSubmatch(entry, -1) {
		options[match[1]] = jaasEscapes.Replace(cmp.Or(match[2:]...))
	}
	return options, nil
}
