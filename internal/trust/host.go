package trust

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const maxStoreSize = 8 << 20

// bundleVariables name a file that takes the place of a program's own list of authorities.
var bundleVariables = []string{
	"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO",
	"HTTPLIB2_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NIX_SSL_CERT_FILE",
}

// extraVariables name a file that adds to it.
var extraVariables = []string{"NODE_EXTRA_CA_CERTS", "DENO_CERT"}

// systemBundles are where distributions keep theirs. The first that exists is the system's.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// Host is what the user trusts.
type Host struct {
	// bundles are the system's, with their links resolved.
	bundles []string
	// Extra are the authorities that are not the system's, as DER.
	Extra [][]byte
	// pointed says that the user points some program at the system's bundle, as the guest's should be too.
	pointed bool
}

// FindHost gathers the authorities that a policy names, and those that the user's variables do.
func FindHost(named []policy.Path) (Host, error) {
	var h Host
	for _, path := range systemBundles {
		if path = files.Resolve(path); files.Exists(path) && !slices.Contains(h.bundles, path) {
			h.bundles = append(h.bundles, path)
		}
	}
	for _, file := range named {
		certificates, err := readCertificates(file.Path)
		if err != nil {
			return h, file.Origin.Errorf("%w", err)
		}
		if len(certificates) == 0 {
			return h, file.Origin.Errorf("%s holds no certificate; it must be PEM or DER", file.Path)
		}
		h.add(certificates)
	}
	seen := slices.Clone(h.bundles)
	for _, variable := range slices.Concat(bundleVariables, extraVariables) {
		path := os.Getenv(variable)
		if !filepath.IsAbs(path) {
			continue
		}
		if h.pointed = true; !slices.Contains(seen, path) && !slices.Contains(seen, files.Resolve(path)) {
			certificates, _ := readCertificates(path)
			h.add(certificates)
		}
		seen = append(seen, path)
	}
	return h, nil
}

func (h *Host) add(certificates [][]byte) {
	for _, der := range certificates {
		if !slices.ContainsFunc(h.Extra, func(known []byte) bool { return slices.Equal(known, der) }) {
			h.Extra = append(h.Extra, der)
		}
	}
}

// readCertificates passes over all else in a file, such as a private key.
func readCertificates(path string) ([][]byte, error) {
	data, err := files.Read(path, maxStoreSize)
	var certificates [][]byte
	for block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, block.Bytes)
		}
	}
	if len(certificates) == 0 {
		if _, notDER := x509.ParseCertificate(data); notDER == nil {
			certificates = append(certificates, data)
		}
	}
	return certificates, err
}

// Pool gives what the gateway verifies servers and proxies against.
func (h Host) Pool() *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	for _, der := range h.Extra {
		if certificate, err := x509.ParseCertificate(der); err == nil {
			pool.AddCert(certificate)
		}
	}
	return pool
}
