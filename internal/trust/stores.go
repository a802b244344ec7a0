package trust

import (
	"encoding/pem"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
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

	// Image, if set, has the stores that are added to, in the place of the host's.
	Image *image.Image

	folder string
	// java are the stores of the guest's runtimes.
	java []store
}

// store is a file of the guest's system, and where the host has it.
type store struct{ path, source string }

func onHost(paths []string) (stores []store) {
	for _, path := range paths {
		stores = append(stores, store{path, path})
	}
	return stores
}

func (s *Stores) inImage(paths []string) (stores []store) {
	for _, path := range paths {
		if entry, found := s.Image.FindFile(path); found && entry.Size() <= maxStoreSize && !slices.Contains(stores, store{entry.Path, entry.Source}) {
			stores = append(stores, store{entry.Path, entry.Source})
		}
	}
	return stores
}

func (s *Stores) guestBundles() []store {
	if s.Image == nil {
		return onHost(s.bundles)
	}
	return s.inImage(systemBundles)
}

// baseBundles are what the guest's bundle starts with. An image gets the host's only if it has none, or if the user points programs at one.
func (s *Stores) baseBundles() []store {
	own, host := s.guestBundles(), onHost(s.bundles)
	if own = own[:min(1, len(own))]; s.Image != nil && (len(own) == 0 || s.pointed) {
		return append(own, host[:min(1, len(host))]...)
	}
	return own
}

// generated reports whether the system's own files fall short.
func (s *Stores) generated() bool {
	return s.Authority != nil || len(s.Extra) > 0 || s.pointed && s.Image != nil
}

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

func javaName(i int) string { return "cacerts" + strconv.Itoa(i) }

// Create makes the guest's files in a folder, empty, and gives their mounts.
func (s *Stores) Create(folder string) ([]isolation.Mount, error) {
	if !s.generated() {
		return nil, nil
	}
	s.folder, s.java = folder, s.javaStores()
	var mounts []isolation.Mount
	var errs []error
	create := func(name string, targets ...string) {
		path := filepath.Join(folder, name)
		errs = append(errs, files.Write(path, "", 0o600), os.Chmod(path, 0o644))
		for _, target := range targets {
			mounts = append(mounts, isolation.Mount{Kind: isolation.Generated, Source: path, Target: target, Replaces: target != guestFolder+name})
		}
	}
	// A user who points programs at a whole bundle gets that inside too.
	if !s.pointed {
		create(extraName, guestFolder+extraName)
	}
	targets := []string{guestFolder + bundleName}
	for _, bundle := range s.guestBundles() {
		targets = append(targets, bundle.path)
	}
	create(bundleName, targets...)
	for i, store := range s.java {
		create(javaName(i), store.path)
	}
	return mounts, errors.Join(errs...)
}

// Fill writes the files of Create.
func (s *Stores) Fill() error {
	if !s.generated() {
		return nil
	}
	added := slices.Clone(s.Extra)
	if s.Authority != nil {
		authority, err := s.Authority()
		if err != nil {
			return err
		}
		added = append(added, authority.DER)
	}
	encoded := []byte("\n")
	for _, der := range added {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	writeAdded := func(to io.Writer) error {
		_, err := to.Write(encoded)
		return err
	}
	errs := []error{s.fill(bundleName, func(to io.Writer) error {
		for _, bundle := range s.baseBundles() {
			if err := copyFile(to, bundle.source); err != nil {
				return err
			}
		}
		return writeAdded(to)
	})}
	if !s.pointed {
		errs = append(errs, s.fill(extraName, writeAdded))
	}
	for i, store := range s.java {
		errs = append(errs, s.fill(javaName(i), func(to io.Writer) error { return s.writeJavaStore(to, store.source, added) }))
	}
	return errors.Join(errs...)
}

func (s *Stores) fill(name string, write func(io.Writer) error) error {
	file, err := os.OpenFile(filepath.Join(s.folder, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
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

// javaStores finds the distribution's store, and those of the runtimes that the user or the image has selected.
func (s *Stores) javaStores() []store {
	getenv, find := os.Getenv, func(path string) (string, bool) {
		if !files.Exists(path) {
			return "", false
		}
		return files.Resolve(path), true
	}
	if s.Image != nil {
		getenv, find = s.Image.Getenv, func(path string) (string, bool) {
			entry, found := s.Image.FindFile(path)
			return entry.Path, found
		}
	}
	candidates := []string{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"}
	homes := []string{getenv("JAVA_HOME")}
	for _, folder := range filepath.SplitList(getenv("PATH")) {
		if java, found := find(filepath.Join(folder, "java")); found {
			homes = append(homes, filepath.Dir(filepath.Dir(java)))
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
		// A project on PATH could otherwise have a link lead to a store of private keys.
		if path, found := find(path); found && filepath.Base(path) == "cacerts" && !slices.Contains(stores, path) {
			stores = append(stores, path)
		}
	}
	if s.Image != nil {
		return s.inImage(stores)
	}
	return onHost(stores)
}
