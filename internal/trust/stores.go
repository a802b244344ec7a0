package trust

import (
	"encoding/pem"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// The guest's files: all that it trusts, and the part of that which is not the system's.
const (
	guestFolder = "/etc/paddock/"
	guestBundle = guestFolder + "ca-bundle.pem"
	guestExtra  = guestFolder + "ca-extra.pem"
)

// Stores is how a guest comes to trust what the host does, and perhaps its own authority too.
type Stores struct {
	Host
	// Authority, if set, gives the sandbox's own.
	Authority func() (*Authority, error)
}

// Generated reports whether the system's own files fall short, so that Overrides are needed.
func (s Stores) Generated() bool { return s.Authority != nil || len(s.Extra) > 0 }

// Env gives the variables for the programs that do not read the system's bundle.
func (s Stores) Env() []string {
	bundle, extra := guestBundle, guestExtra
	switch {
	case !s.Generated() && (!s.pointed || len(s.bundles) == 0):
		return nil
	case !s.Generated():
		bundle, extra = s.bundles[0], s.bundles[0]
	case s.pointed:
		extra = bundle
	}
	var env []string
	for _, variable := range bundleVariables {
		env = append(env, variable+"="+bundle)
	}
	for _, variable := range extraVariables {
		env = append(env, variable+"="+extra)
	}
	return env
}

// Overrides gives the guest's files.
func (s Stores) Overrides() ([]isolation.Override, error) {
	added := slices.Clone(s.Extra)
	if s.Authority != nil {
		authority, err := s.Authority()
		if err != nil {
			return nil, err
		}
		added = append(added, authority.DER)
	}
	writeAdded := func(to io.Writer) error {
		encoded := []byte("\n")
		for _, der := range added {
			encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
		}
		_, err := to.Write(encoded)
		return err
	}
	overrides := []isolation.Override{
		{Path: guestExtra, Write: writeAdded},
		{Path: guestBundle, Replaces: s.bundles, Write: func(to io.Writer) error {
			if len(s.bundles) > 0 {
				if err := copyFile(to, s.bundles[0]); err != nil {
					return err
				}
			}
			return writeAdded(to)
		}},
	}
	for i, store := range javaStores() {
		overrides = append(overrides, isolation.Override{
			Path: guestFolder + "cacerts" + strconv.Itoa(i), Replaces: []string{store},
			Write: func(to io.Writer) error { return s.writeJavaStore(to, store, added) },
		})
	}
	return overrides, nil
}

func copyFile(to io.Writer, path string) error {
	from, err := files.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.Copy(to, from)
	return err
}

// javaStores finds the distribution's store, and those of the runtimes that the user has selected.
func javaStores() []string {
	candidates := []string{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"}
	homes := []string{os.Getenv("JAVA_HOME")}
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if java := filepath.Join(folder, "java"); files.Exists(java) {
			homes = append(homes, filepath.Dir(filepath.Dir(files.Resolve(java))))
			break
		}
	}
	for _, home := range homes {
		if filepath.IsAbs(home) {
			candidates = append(candidates, filepath.Join(home, "lib/security/cacerts"), filepath.Join(home, "jre/lib/security/cacerts"))
		}
	}
	var stores []string
	for _, path := range candidates {
		if !files.Exists(path) {
			continue
		}
		if path = files.Resolve(path); !slices.Contains(stores, path) {
			stores = append(stores, path)
		}
	}
	return stores
}
