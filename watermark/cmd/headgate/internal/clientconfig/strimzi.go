package clientconfig

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
)

// strimziOtherLogins are the options with which Strimzi's library logs in as someone other than the client.
var strimziOtherLogins = []string{
	"oauth.access.token", "oauth.access.token.location",
	"oauth.refresh.token", "oauth.refresh.token.location",
	"oauth.password.grant.username",
}

// strimziPrefixes has, for the start of an option's name in Strimzi's library, the start of its name in Kafka's.
var strimziPrefixes = map[string]string{
	"oauth.ssl.":            "ssl.",
	"oauth.sasl.extension.": "extension_",
}

// withStrimziOptions returns the options of sasl.jaas.config, with Strimzi's added under the names that Kafka gives them.
func withStrimziOptions(options map[string]string) (map[string]string, error) {
	for _, name := range strimziOtherLogins {
		if options[name] != "" {
			return nil, fmt.Errorf("%s: take %s out of sasl.jaas.config, and set oauth.client.id and oauth.client.secret", clientCredentialsOnly, name)
		}
	}
	all := maps.Clone(options)
	all["clientId"] = cmp.Or(options["clientId"], options["oauth.client.id"])
	all["clientSecret"] = cmp.Or(options["clientSecret"], options["oauth.client.secret"])
	all["scope"] = cmp.Or(options["scope"], options["oauth.scope"])
	for name, value := range options {
		for strimzi, plain := range strimziPrefixes {
			if rest, ok := strings.CutPrefix(name, strimzi); ok {
				all[plain+rest] = value
			}
		}
	}
	return all, nil
}
