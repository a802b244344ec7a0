// Package state is Paddock's folder on the host:
//
//	sandboxes/ID/   one sandbox: sandbox.json, its record and receipt, its kept changes, and scratch/ while it runs
//	claims/ID       locked by whoever works on that sandbox; left unlocked by a crash
//	names/NAME      a link that reads ID
//	projects/HASH/  a project's lock, trusted policy and persistent folders
//	records/ID/     the record and receipt of a sandbox that has been removed
//	signing-key     signs every receipt
package state

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Store is the state folder.
type Store struct{ Folder string }

// Open makes the folder if needed, and makes sure that it is private.
func Open(folder string) (Store, error) {
	fail := func(err error) (Store, error) {
		return Store{}, fmt.Errorf("cannot use %s for Paddock's state: %w; set PADDOCK_HOME to a folder of your own", folder, err)
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return fail(err)
	}
	resolved, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return fail(err)
	}
	info, err := os.Stat(resolved)
	switch {
	case err != nil:
		return fail(err)
	case files.OwnerOf(info).UID != os.Geteuid():
		return fail(errors.New("it belongs to another user"))
	case info.Mode()&os.ModeSticky != 0:
		return fail(errors.New("it is shared with other users"))
	}
	s := Store{resolved}
	if files.Exists(s.path("claims")) && info.Mode().Perm() == 0o700 {
		return s, nil
	}
	err = os.Chmod(resolved, 0o700)
	for _, name := range []string{"sandboxes", "names", "projects", "claims"} {
		err = errors.Join(err, os.MkdirAll(s.path(name), 0o700))
	}
	if err != nil {
		return fail(err)
	}
	return s, nil
}

func (s Store) path(names ...string) string {
	return filepath.Join(s.Folder, filepath.Join(names...))
}

// Sandbox gives a sandbox's folder.
func (s Store) Sandbox(id string) string { return s.path("sandboxes", id) }

// SigningKey gives the file of the key that signs receipts.
func (s Store) SigningKey() string { return s.path("signing-key") }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// Project is what is stored for one project.
type Project struct{ Folder string }

// Project gives the stored part of the project at a path. Its folder may not exist yet.
func (s Store) Project(path string) Project { return Project{s.path("projects", digest(path))} }

// Projects lists the projects for which something is stored.
func (s Store) Projects() []Project {
	var projects []Project
	for _, name := range files.List(s.path("projects")) {
		projects = append(projects, Project{s.path("projects", name)})
	}
	return projects
}

func (p Project) file(name string) (string, error) {
	return filepath.Join(p.Folder, name), os.MkdirAll(p.Folder, 0o700)
}

// Lock keeps other applies out of the project until the file is closed.
func (p Project) Lock() (*os.File, error) {
	path, err := p.file("lock")
	if err != nil {
		return nil, err
	}
	return files.Lock(path)
}

// SearchCache gives the file that remembers where the project has .env files.
func (p Project) SearchCache() string { return filepath.Join(p.Folder, "search") }

type trust struct {
	Version int    `json:"version"`
	SHA256  string `json:"sha256"`
}

// Trust records that the user accepts the policy file with this digest, and no other.
func (p Project) Trust(digest string) error {
	path, err := p.file("trust.json")
	if err != nil {
		return err
	}
	return files.SaveJSON(path, trust{version, digest}, files.Synced)
}

// Trusts reports whether Trust was last called with this digest.
func (p Project) Trusts(digest string) bool {
	var stored trust
	return files.LoadJSON(filepath.Join(p.Folder, "trust.json"), version, &stored) == nil && stored.SHA256 == digest
}

// Persistent gives the folder that stands in for a guest's path in each of the project's sandboxes.
func (p Project) Persistent(path string, owner files.Owner) (string, error) {
	if err := os.MkdirAll(p.PersistentFolders(), 0o700); err != nil {
		return "", err
	}
	label := strings.TrimLeft(filepath.Base(path), ".")
	folder := filepath.Join(p.PersistentFolders(), digest(path)+"-"+label[:min(len(label), 64)])
	if err := owner.Mkdir(folder, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return folder, nil
}

// PersistentFolders gives the parent of the folders that Persistent makes.
func (p Project) PersistentFolders() string { return filepath.Join(p.Folder, "persist") }
