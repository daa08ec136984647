package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

const envProvider = "org.apache.kafka.common.config.provider.EnvVarConfigProvider"

// placeholder matches ${provider:key} and ${provider:path:key}.
var placeholder = regexp.MustCompile(`\$\{([\w.-]+):([^}]*)\}`)

// withEnvironment fills in the placeholders of Kafka's EnvVarConfigProvider, and notes every other.
// As in Kafka, what is filled in is not searched for more.
func (f File) withEnvironment() (File, error) {
	providers, err := f.envProviders()
	if err != nil {
		return File{}, err
	}
	filled := File{values: map[string]string{}, unfilled: map[string]error{}}
	size := 0
	for key, value := range f.values {
		size += len(value)
		filled.values[key] = placeholder.ReplaceAllStringFunc(value, func(text string) string {
			if filled.unfilled[key] != nil || maxFileSize.Check(int64(size)) != nil {
				return text
			}
			match := placeholder.FindStringSubmatch(text)
			variable, err := providers.lookUp(match[1], match[2])
			if err != nil {
				filled.unfilled[key] = fmt.Errorf("%.200s %w", key, err)
				return text
			}
			size += len(variable) - len(text)
			return variable
		})
	}
	if err := maxFileSize.Check(int64(size)); err != nil {
		return File{}, fmt.Errorf("with the environment filled in, %w", err)
	}
	return filled, nil
}

// filled returns an error if a key with one of the prefixes still has a placeholder.
func (f File) filled(prefixes ...string) error {
	for _, key := range slices.Sorted(maps.Keys(f.unfilled)) {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			return f.unfilled[key]
		}
	}
	return nil
}

// envProviders has the variables that each provider of the environment allows, by the name that the file gives it.
type envProviders map[string]*regexp.Regexp

func (f File) envProviders() (envProviders, error) {
	providers := envProviders{}
	for name := range strings.SplitSeq(f.get("config.providers"), ",") {
		name = strings.TrimSpace(name)
		prefix := "config.providers." + name
		// Strimzi had a class of that name before Kafka did.
		if providers[name] != nil || !strings.HasSuffix(f.get(prefix+".class"), ".EnvVarConfigProvider") {
			continue
		}
		key := prefix + ".param.allowlist.pattern"
		allowed, err := regexp.Compile("^(?:" + cmp.Or(f.get(key), ".*") + ")$")
		if err != nil {
			return nil, fmt.Errorf("%.200s %s is no regular expression that Go reads: simplify it", key, shown(f.get(key)))
		}
		providers[name] = allowed
	}
	return providers, nil
}

// lookUp returns a placeholder's value. Its error reads on from the key's name, and
// names no path of another provider, which could be part of a password.
func (p envProviders) lookUp(provider, name string) (string, error) {
	const setUp = "config.providers=env and config.providers.env.class=" + envProvider
	allowed := p[provider]
	switch {
	case allowed == nil && provider == "env":
		return "", errors.New("has a ${env:...} placeholder, and the file doesn't set up that provider: add " + setUp)
	case allowed == nil:
		return "", fmt.Errorf("has a ${%.40s:...} placeholder, and only Kafka's EnvVarConfigProvider is supported: "+
			"write the value in the file, or write ${env:NAME} and add %s", provider, setUp)
	}
	name = strings.TrimPrefix(name, ":") // The placeholder may have an empty path.
	value, isSet := os.LookupEnv(name)
	switch {
	case !allowed.MatchString(name):
		return "", fmt.Errorf("takes the environment variable %s, which the provider's allowlist.pattern doesn't allow", shown(name))
	case !isSet:
		return "", fmt.Errorf("takes the environment variable %s, which is not set", shown(name))
	}
	return value, nil
}
