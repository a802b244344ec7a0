package trust

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// The guest's files: all that it trusts, and the part of that which is not the system's.
const (
	guestFolder = "/etc/paddock/"
	bundleName  = "ca-bundle.pem"
	extraName   = "ca-extra.pem"
)

// Stores is how a guest comes to trust what the host does, and perhaps its own authority too.
type Stores struct {
	Host
	// Authority, if set, gives the sandbox's own.
	Authority func() (*Authority, error)

	lazy lazyFiles
}

// generated reports whether the system's own files fall short.
func (s *Stores) generated() bool { return s.Authority != nil || len(s.Extra) > 0 }

// Env gives the variables for the programs that do not read the system's bundle.
func (s *Stores) Env() []string {
	bundle, extra := guestFolder+bundleName, guestFolder+extraName
	switch {
	case !s.generated() && (!s.pointed || len(s.bundles) == 0):
		return nil
	case !s.generated():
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

// Create makes the guest's files in a folder, and gives their mounts. Their contents, and the
// authority with them, wait until a program wants them: that is a tenth of a start.
func (s *Stores) Create(folder string) ([]isolation.Mount, error) {
	if err := s.Close(); err != nil || !s.generated() {
		return nil, err
	}
	// A certificate in PEM is less than twice its size.
	room := int64(1 << 10)
	for _, der := range s.Extra {
		room += 2 * int64(len(der))
	}
	var mounts []isolation.Mount
	var errs []error
	create := func(name, base string, write func(to io.Writer, base string, added [][]byte) error, targets ...string) {
		path := filepath.Join(folder, name)
		var status unix.Stat_t
		_ = unix.Stat(base, &status)
		errs = append(errs, s.lazy.create(path, status.Size+room, func(to io.Writer) error {
			added, err := s.added()
			if err != nil {
				return err
			}
			return write(to, base, added)
		}))
		for _, target := range targets {
			mounts = append(mounts, isolation.Mount{Kind: isolation.Generated, Source: path, Target: target, Replaces: target != guestFolder+name})
		}
	}
	create(extraName, "", writeBundle, guestFolder+extraName)
	create(bundleName, append(s.bundles, "")[0], writeBundle, append([]string{guestFolder + bundleName}, s.bundles...)...)
	for i, store := range javaStores() {
		create("cacerts"+strconv.Itoa(i), store, s.writeJavaStore, store)
	}
	return mounts, errors.Join(append(errs, s.lazy.start())...)
}

// Close is for when the guest has ended. It reports a failure to write the files.
func (s *Stores) Close() error {
	if err := s.lazy.close(); err != nil {
		return fmt.Errorf("the sandbox did not get its certificates: %w", err)
	}
	return nil
}

func (s *Stores) added() ([][]byte, error) {
	if s.Authority == nil {
		return s.Extra, nil
	}
	authority, err := s.Authority()
	if err != nil {
		return nil, err
	}
	return append(slices.Clip(s.Extra), authority.DER), nil
}

func writeBundle(to io.Writer, base string, added [][]byte) error {
	var encoded []byte
	if base != "" {
		var err error
		if encoded, err = files.Read(base, maxStoreSize); err != nil {
			return err
		}
		encoded = append(encoded, '\n')
	}
	for _, der := range added {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	_, err := to.Write(encoded)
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
		// A project on PATH could otherwise have a link lead to a store of private keys.
		if path = files.Resolve(path); filepath.Base(path) == "cacerts" && !slices.Contains(stores, path) {
			stores = append(stores, path)
		}
	}
	return stores
}
