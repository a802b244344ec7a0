// Package trust holds the certificates of a sandbox: its own authority, those of a company, and
// the files by which the guest's programs come to trust both.
package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"sync"
	"time"
)

// Authority signs for the hosts whose TLS the gateway opens. Its key is never written anywhere,
// and only one sandbox trusts it.
type Authority struct {
	// DER is its certificate.
	DER []byte
	key *ecdsa.PrivateKey

	// mutex guards issued.
	mutex  sync.Mutex
	issued map[string]*tls.Certificate
}

func template(name string, days time.Duration) *x509.Certificate {
	const day = 24 * time.Hour
	now := time.Now()
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-day), NotAfter: now.Add(days * day), BasicConstraintsValid: true}
}

// NewAuthority makes the authority of one sandbox.
func NewAuthority(id string) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	own := template("Paddock sandbox "+id, 3650)
	own.IsCA, own.MaxPathLenZero, own.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	der, err := x509.CreateCertificate(rand.Reader, own, own, key.Public(), key)
	return &Authority{DER: der, key: key, issued: map[string]*tls.Certificate{}}, err
}

// Issue gives a server's certificate for a name or an address.
func (a *Authority) Issue(host string) (*tls.Certificate, error) {
	const mostKept, longestCommonName = 256, 64
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if certificate := a.issued[host]; certificate != nil {
		return certificate, nil
	}
	parent, err := x509.ParseCertificate(a.DER)
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// Browsers refuse one that lasts much over a year.
	leaf := template(host[:min(len(host), longestCommonName)], 365)
	leaf.KeyUsage, leaf.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if address := net.ParseIP(host); address != nil {
		leaf.IPAddresses = []net.IP{address}
	} else {
		leaf.DNSNames = []string{host}
	}
	if host == "localhost" {
		leaf.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, parent, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	if len(a.issued) >= mostKept {
		clear(a.issued)
	}
	a.issued[host] = &tls.Certificate{Certificate: [][]byte{der, a.DER}, PrivateKey: key}
	return a.issued[host], nil
}
