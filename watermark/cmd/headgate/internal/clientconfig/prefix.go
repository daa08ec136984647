package clientconfig

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// These patterns match a key behind a prefix, as Spring, MirrorMaker and Kafka Connect write it.
var (
	prefixedBrokers  = regexp.MustCompile(`(?i)^(.+[._])bootstrap[._-]servers$`)
	prefixedProtocol = regexp.MustCompile(`(?i)^(.+[._])security[._-]protocol$`)
)

// refusePrefixed returns an error that names the prefixes, if a key that matches the pattern asks
// for more than plain text. It takes none off, since such a file may describe several clusters.
func (f File) refusePrefixed(pattern *regexp.Regexp) error {
	const mostNamed = 4
	var prefixes []string
	for key := range f.values {
		match := pattern.FindStringSubmatch(key)
		if match != nil && !strings.EqualFold(f.get(key), "PLAINTEXT") {
			prefixes = append(prefixes, shown(match[1]))
		}
	}
	if len(prefixes) == 0 {
		return nil
	}
	slices.Sort(prefixes)
	prefixes = prefixes[:min(len(prefixes), mostNamed)]
	return fmt.Errorf("its keys have the prefix %s: give a file with one cluster's keys as Kafka names them, "+
		"such as bootstrap.servers and security.protocol", strings.Join(prefixes, " or "))
}
