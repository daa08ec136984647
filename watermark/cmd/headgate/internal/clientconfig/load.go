package clientconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/headgate/headgate/watermark/cmd/headgate/internal/input"
)

// maxFileSize bounds a properties file, with its placeholders filled in.
const maxFileSize input.Megabytes = 1

// librdkafkaKeys are the keys that mean nothing to the Java tools, and whose values may have a backslash.
var librdkafkaKeys = []string{
	"sasl.username", "sasl.password", "ssl.ca.location", "ssl.certificate.location", "ssl.key.location",
	"ssl.ca.pem", "ssl.certificate.pem", "ssl.key.pem", "sasl.oauthbearer.client.id", "sasl.oauthbearer.client.secret",
}

// Load reads a file. A backslash is an escape in a file for Java, and a
// character like any other in one for librdkafka, as in a password.
func Load(path string) (File, error) {
	raw, err := input.File(path, maxFileSize)
	if err != nil {
		return File{}, err
	}
	text, err := decode(raw)
	if err != nil {
		return File{}, err
	}
	f, err := parse(strings.ReplaceAll(text, `\`, `\\`))
	forLibrdkafka := err == nil && f.first(librdkafkaKeys...) != "" && !f.has("sasl.jaas.config")
	if !forLibrdkafka {
		f, err = parse(joinSurrogates(text))
	}
	if err != nil {
		return File{}, err
	}
	return f.withEnvironment()
}

// lineEnds makes every line end alike. The library would end a continued line at the second half of a Windows one.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decode returns a file's text. It guesses no encoding, since a wrong guess would change a password.
func decode(raw []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil || bytes.ContainsRune(decoded, 0) {
		return "", errors.New("it isn't text: give a properties file")
	}
	text := lineEnds.Replace(string(decoded))
	if bad := strings.IndexRune(text, utf8.RuneError); bad >= 0 && !utf8.Valid(raw) {
		line := 1 + strings.Count(text[:bad], "\n")
		return "", fmt.Errorf("line %d is not valid UTF-8: save the file as UTF-8", line)
	}
	return text, nil
}

// surrogatePair matches the two escapes that Java writes for a character such as
// an emoji. It also matches an escaped backslash, so that none is taken for their start.
var surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// joinSurrogates writes each such pair as its character. The library would decode each half alone, and lose it.
func joinSurrogates(text string) string {
	return surrogatePair.ReplaceAllStringFunc(text, func(escapes string) string {
		var character string
		if escapes == `\\` || json.Unmarshal([]byte(`"`+escapes+`"`), &character) != nil {
			return escapes
		}
		return character
	})
}

func parse(text string) (File, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library takes a last line with a key alone for a file that is cut short.
	loaded, err := loader.LoadBytes([]byte(text + "\n"))
	if err != nil {
		return File{}, err
	}
	return File{values: loaded.Map()}, nil
}
