// Package sidecar is the supervisor in a sandbox's Pod: the server of package serve with one sandbox, which takes
// orders only from the cluster's replicas. It calls nobody. They fetch its state and its record.
package sidecar

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// Port is one that E2B's clients leave to the server.
const Port = 49983

// User is the supervisor's.
const User = 61001

// The variables of its container: the sandbox's id, and in hex the replicas' public key and the seed of its own.
const (
	IDVariable     = "PADDOCK_POD"
	KeyVariable    = "PADDOCK_REPLICAS_KEY"
	OwnKeyVariable = "PADDOCK_SUPERVISOR_KEY"
)

// ControlHeader marks a request of the replica's own, or of the sandbox's owner. A replica drops it from any other.
const ControlHeader = "Paddock-Control"

// The routes beside the server's.
const (
	// PrepareRoute takes a Preparation, and boots the sandbox, once.
	PrepareRoute = "/pod/prepare"
	// ReportRoute gives a Report.
	ReportRoute = "/pod/report"
	// EvidenceRoute, with a file's name, gives that.
	EvidenceRoute = "/pod/evidence/"
	// CollectedRoute says that all has been fetched, so that the supervisor can go.
	CollectedRoute = "/pod/collected"
)

// Terms are what a key may do.
type Terms struct {
	tenant.Grant
	// Policy is the text of its ceiling, and Files are those that it names.
	Policy string            `json:"policy"`
	Files  map[string]string `json:"files,omitempty"`
}

// Lay writes the policy and its files into a new folder, and gives the grant that leads there.
func (t Terms) Lay(folder string) (tenant.Grant, error) {
	const name = "policy.toml"
	errs := []error{os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, name), []byte(t.Policy), 0o600)}
	for file, contents := range t.Files {
		if file != filepath.Base(file) || file == name {
			return t.Grant, fmt.Errorf("%q cannot be a file beside the policy; give a plain name, other than %s", file, name)
		}
		errs = append(errs, os.WriteFile(filepath.Join(folder, file), []byte(contents), 0o600))
	}
	t.Grant.Policy, t.Grant.Host = filepath.Join(folder, name), true
	return t.Grant, errors.Join(errs...)
}

// Preparation is all that a supervisor is told. None of it is in the Pod's spec.
type Preparation struct {
	Key   string
	Terms Terms
	// Env has the variables that the policy names, those of its secrets among them.
	Env                       map[string]string
	Domain, Template, Image   string
	Limits                    policy.Limits
	AccessToken, TrafficToken string
}

// Report is how its sandbox is.
type Report struct {
	// Number grows with each change of the State, so that an old one cannot replace a newer.
	Number int64 `json:"number"`
	// State has no ID until the sandbox has an owner. It has a Cause when the receipt is there.
	State fleet.State `json:"state"`
}

// Certificate wraps a key for TLS. Only the key is ever checked.
func Certificate(key ed25519.PrivateKey) (tls.Certificate, error) {
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().AddDate(100, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// PeerHas reports whether the other side of a handshake holds some key.
func PeerHas(state tls.ConnectionState, key ed25519.PublicKey) bool {
	return len(state.PeerCertificates) > 0 && key.Equal(state.PeerCertificates[0].PublicKey)
}

func onlyFrom(replicas ed25519.PublicKey, key ed25519.PrivateKey) (*tls.Config, error) {
	own, err := Certificate(key)
	return &tls.Config{
		Certificates: []tls.Certificate{own}, MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !PeerHas(state, replicas) {
				return errors.New("it is no replica of this cluster")
			}
			return nil
		},
	}, err
}
