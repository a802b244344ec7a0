package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	version = 1
	// loginPause is how often a running sandbox's login is compared with the stored one. A refreshed
	// token ends the old one, which other sandboxes hold.
	loginPause = time.Second
)

// Request describes the folder of one sandbox's agent.
type Request struct {
	Agent            *policy.Agent
	Sandbox, Project string
	// Env and Note are the sandbox's.
	Note  string
	Env   []string
	Owner files.Owner
	// Store is the profile's place in the state folder, and History the project's place for this profile.
	Store, History string
	// Unsettled reports whether the files of a sandbox that has ended may still come back.
	Unsettled func(sandbox string) bool
}

// Folder is an agent's own folder in one sandbox. The guest gets copies, and only named files are copied back.
//
//	lock                held while anything below, or a history, is read or written
//	login/              the stored login
//	live/ID/lock        held by the supervisor; free after a crash
//	live/ID/home/       what the guest sees
//	live/ID/base/       the login as both sides last had it
//	live/ID/kept.json   what is to be copied back
type Folder struct {
	store, live string
	kept        kept
	claim       *os.File
	stop, done  chan struct{}
}

// kept is all that another process needs to close a folder after a crash.
type kept struct {
	Version int         `json:"version"`
	Owner   files.Owner `json:"owner"`
	// Login maps each file to the fields that persist; none means all of it.
	Login    map[string][]string `json:"login"`
	History  string              `json:"history"`
	Patterns []string            `json:"patterns"`
	Given    map[string]stamp    `json:"given"`
}

// OpenFolder makes the folder, after it has saved what killed sandboxes left in theirs.
func OpenFolder(r Request) (*Folder, error) {
	f := &Folder{store: r.Store, live: filepath.Join(r.Store, "live", r.Sandbox), stop: make(chan struct{}), done: make(chan struct{})}
	f.kept = kept{Version: version, Owner: r.Owner, Login: map[string][]string{}, History: r.History, Given: map[string]stamp{}}
	if r.Agent.Persists {
		f.kept.Patterns = r.Agent.History
	}
	if r.Agent.Persists && r.Agent.LogsIn {
		for _, name := range r.Agent.Login.Files {
			f.kept.Login[name] = nil
		}
		for name, fields := range r.Agent.Login.Fields {
			if len(fields) > 0 {
				f.kept.Login[name] = fields
			}
		}
	}
	if err := f.locked(func() error { f.catchUp(r.Unsettled); return f.fill(r) }); err != nil {
		if f.claim != nil {
			defer f.claim.Close()
		}
		return nil, errors.Join(err, files.RemoveAll(f.live))
	}
	go f.followLogin()
	return f, nil
}

// Path gives the folder to mount.
func (f *Folder) Path() string { return filepath.Join(f.live, "home") }

func (f *Folder) locked(work func() error) error {
	if err := os.MkdirAll(f.store, 0o700); err != nil {
		return err
	}
	lock, err := files.Lock(filepath.Join(f.store, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	return work()
}

func (f *Folder) fill(r Request) (err error) {
	if err := os.MkdirAll(f.live, 0o700); err != nil {
		return err
	}
	if f.claim, err = files.Lock(filepath.Join(f.live, "lock")); err != nil {
		return err
	}
	if err := r.Owner.Mkdir(f.Path(), 0o700); err != nil {
		return err
	}
	contents := firstRunFiles(r)
	if err := cmp.Or(f.addLogin(contents), f.giveHistory()); err != nil {
		return err
	}
	for name, data := range contents {
		if err := f.giveBytes(name, data); err != nil {
			return err
		}
	}
	return files.SaveJSON(filepath.Join(f.live, "kept.json"), f.kept, files.Unsynced)
}

// catchUp takes the newest login from the sandboxes that run, and closes the folders of those that were killed.
// What fails stays for the next time.
func (f *Folder) catchUp(unsettled func(string) bool) {
	for _, id := range files.List(filepath.Dir(f.live)) {
		other := &Folder{store: f.store, live: filepath.Join(filepath.Dir(f.live), id)}
		unread := files.LoadJSON(filepath.Join(other.live, "kept.json"), version, &other.kept)
		claim, err := files.TryLock(filepath.Join(other.live, "lock"))
		switch {
		case err != nil || unsettled(id):
			if unread == nil {
				_, _ = other.syncLogin()
			}
		case unread == nil || files.Missing(unread):
			_, _ = other.save()
		}
		if err == nil {
			_ = claim.Close()
		}
	}
}

func (f *Folder) followLogin() {
	defer close(f.done)
	if len(f.kept.Login) == 0 {
		return
	}
	for ticker := time.NewTicker(loginPause); ; {
		select {
		case <-f.stop:
			return
		case <-ticker.C:
			// Close tries again, and tells of a failure.
			_ = f.locked(func() error { _, err := f.syncLogin(); return err })
		}
	}
}

// Leave is Close for a folder that the guest's files have not come back to yet. The agent's next run saves it.
func (f *Folder) Leave() {
	close(f.stop)
	<-f.done
	_ = f.claim.Close()
}

// Close saves what persists and removes the rest. The guest must have ended. It gives notes for the user.
func (f *Folder) Close() (notes []string) {
	close(f.stop)
	<-f.done
	defer f.claim.Close()
	err := f.locked(func() (err error) {
		notes, err = f.save()
		return err
	})
	if err != nil {
		notes = append(notes, fmt.Sprintf("cannot save its login and history yet: %v; its next run tries again", err))
	}
	return notes
}

func (f *Folder) save() ([]string, error) {
	notes, loginErr := f.syncLogin()
	more, err := f.saveHistory()
	if err = cmp.Or(loginErr, err); err == nil {
		// First, so that a half-removed folder is not taken for a log-out.
		if err = os.Remove(filepath.Join(f.live, "kept.json")); err == nil || files.Missing(err) {
			err = files.RemoveAll(f.live)
		}
	}
	return append(notes, more...), err
}
