package clientconfig

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"github.com/headgate/headgate/watermark/cmd/headgate/internal/input"
)

const (
	pemBegin = "-----BEGIN "
	// maxKeyFileSize bounds a store, a PEM file or a folder of them. A system's whole bundle of CAs is under 1 MB.
	maxKeyFileSize input.Megabytes = 10
)

var pemBoundary = regexp.MustCompile(`-----(BEGIN|END) [A-Z0-9 ]+-----`)

// content returns the PEM text that a key has, or what is at the location which it has.
// That is PEM text too, unless the key is that of a trust store or a key store.
func (f File) content(key string) ([]byte, error) {
	value := f.get(key)
	if !strings.HasSuffix(key, ".location") {
		// A properties file has it on one line, or on continued ones, which are joined.
		return pemBoundary.ReplaceAll([]byte(strings.ReplaceAll(value, `\n`, "\n")), []byte("\n$0\n")), nil
	}
	if strings.Contains(value, pemBegin) {
		return nil, fmt.Errorf("%s has PEM text: give it the path of a file", key)
	}
	content, err := input.FileOrFolder(value, maxKeyFileSize)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s %s: %w", key, shown(value), err)
	case !isPEM(content) && key != trustStore && key != keyStore:
		return nil, fmt.Errorf("%s %s has no PEM text: convert it with openssl, or give a store as %s or %s", key, shown(value), trustStore, keyStore)
	}
	return content, nil
}

func isPEM(content []byte) bool { return bytes.Contains(content, []byte(pemBegin)) }
