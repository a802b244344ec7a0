package audit

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// The key is stored as a bare number, since parsing PKCS #8 at each start would take reflection.
const (
	keyStart = `{"version":1,"ecdsa_p256":"`
	keyEnd   = "\"}\n"
	// publicStart is the DER of a P-256 SubjectPublicKeyInfo, up to the point.
	publicStart = "\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00"

	largestKeyFile = 64 << 10
)

// Key signs receipts.
type Key struct{ private *ecdsa.PrivateKey }

// PublicKey checks them.
type PublicKey struct{ key *ecdsa.PublicKey }

// LoadKey reads a key. If there is none, the error is os.ErrNotExist.
func LoadKey(path string) (*Key, error) {
	data, err := files.Read(path, largestKeyFile)
	if err != nil {
		return nil, err
	}
	number, err := hex.DecodeString(strings.TrimSuffix(strings.TrimPrefix(string(data), keyStart), keyEnd))
	if err == nil {
		var private *ecdsa.PrivateKey
		if private, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), number); err == nil {
			return &Key{private}, nil
		}
	}
	return nil, fmt.Errorf("the signing key %s is damaged; restore it, or move it away and a new one is made", path)
}

// LoadOrMakeKey is LoadKey that makes the key if there is none. All who race to do so get the same.
func LoadOrMakeKey(path string) (*Key, error) {
	if key, err := LoadKey(path); !files.Missing(err) {
		return key, err
	}
	lock, err := files.Lock(path + ".lock")
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if key, err := LoadKey(path); !files.Missing(err) {
		return key, err
	}
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	number, err := private.Bytes()
	if err == nil {
		err = files.Replace(path, []byte(keyStart+hex.EncodeToString(number)+keyEnd), files.Synced)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make the key that signs receipts: %w", err)
	}
	return &Key{private}, nil
}

// Public gives the key's public half.
func (k *Key) Public() PublicKey { return PublicKey{&k.private.PublicKey} }

// ReadPublicKey reads a file that holds what PEM gives.
func ReadPublicKey(path string) (PublicKey, error) {
	data, err := files.Read(path, largestKeyFile)
	if err != nil {
		return PublicKey{}, err
	}
	// PEM is ASCII, so this leaves it of UTF-16 too, and drops any byte-order mark.
	data = slices.DeleteFunc(data, func(b byte) bool { return b == 0 || b >= utf8.RuneSelf })
	if block, _ := pem.Decode(data); block != nil {
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
		if key, ok := parsed.(*ecdsa.PublicKey); ok && key.Curve == elliptic.P256() {
			return PublicKey{key}, nil
		}
	}
	return PublicKey{}, errors.New(path + " is not an ECDSA P-256 public key in PEM; `paddock receipt --key` prints one where the sandbox ran")
}

func withoutMark(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

func (p PublicKey) der() []byte {
	point, _ := p.key.Bytes()
	return append([]byte(publicStart), point...)
}

// ID is the SHA-256 of the key's DER.
func (p PublicKey) ID() string { return Digest(p.der()) }

// PEM gives the key as openssl reads it.
func (p PublicKey) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: p.der()})
}
