package clientconfig

import (
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/youmark/pkcs8"

	"github.com/headgate/headgate/watermark/cmd/headgate/internal/input"
)

// decodeSafely runs a library on a key or a store. The libraries trust what a file
// states: they panic on a wrong length, and do as many rounds of hashing as it asks for.
func decodeSafely[T any](decode func() (T, error)) (T, error) {
	return input.InTime(func() (_ T, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("it is damaged (%v): copy it again", cause)
			}
		}()
		return decode()
	})
}

// decrypt returns the first encrypted key in the PEM text, decrypted, or the text itself if it has none.
func decrypt(text []byte, password string) ([]byte, error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		open := decryptPKCS8
		if block.Headers["DEK-Info"] != "" {
			open = decryptTraditional
		} else if block.Type != "ENCRYPTED PRIVATE KEY" {
			continue
		}
		if password == "" {
			return nil, errors.New("the key is encrypted: set ssl.key.password")
		}
		if err := checkScryptCost(block.Bytes); err != nil {
			return nil, err
		}
		der, err := open(block, []byte(password))
		if err != nil {
			return nil, fmt.Errorf("ssl.key.password doesn't open the key (%w): correct it, or decrypt the key with `openssl pkey`", err)
		}
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
	}
	return text, nil
}

func decryptPKCS8(block *pem.Block, password []byte) ([]byte, error) {
	key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, password)
	if err != nil {
		return nil, err
	}
	return x509.MarshalPKCS8PrivateKey(key)
}

func decryptTraditional(block *pem.Block, password []byte) ([]byte, error) {
	return x509.DecryptPEMBlock(block, password) //nolint:staticcheck // OpenSSL 1 wrote such keys, and librdkafka reads them.
}

// scryptKey is the start of a PKCS#8 key whose password goes through scrypt, as in RFC 7914.
type scryptKey struct {
	Scheme struct {
		ID         asn1.ObjectIdentifier
		Parameters struct {
			Derivation struct {
				ID     asn1.ObjectIdentifier
				Scrypt struct {
					Salt                         []byte
					Cost, BlockSize, Parallelism int
				}
			}
		}
	}
}

// checkScryptCost refuses a key that asks for much memory, since no program recovers from running out of it.
func checkScryptCost(der []byte) error {
	const maxMegabytes = 256
	var key scryptKey
	if _, err := asn1.Unmarshal(der, &key); err != nil {
		return nil // The key doesn't use scrypt.
	}
	scrypt := key.Scheme.Parameters.Derivation.Scrypt
	blocks := float64(scrypt.Cost) + float64(scrypt.Parallelism)
	if 128*float64(scrypt.BlockSize)*blocks > maxMegabytes<<20 {
		return fmt.Errorf("decrypting it takes more memory than the limit of %d MB: encrypt it again with `openssl pkey -aes256`", maxMegabytes)
	}
	return nil
}
