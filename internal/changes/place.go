package changes

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

var errEditedMeanwhile = errors.New("it, or its temporary copy, was changed meanwhile")

// place puts the staged entries where they belong. It may have been interrupted before, and
// the user may have worked on since, so each step looks at what is there.
func (t *transaction) place() error {
	steps := t.Batch.Steps
	for _, pass := range []struct {
		do       func(step) error
		backward bool
	}{{t.unlock, false}, {t.clear, true}, {t.put, false}, {t.setMode, true}} {
		for n := range steps {
			s := &steps[n]
			if pass.backward {
				s = &steps[len(steps)-1-n]
			}
			if s.Idle || s.Skipped != "" {
				continue
			}
			if err := t.skipOn(pass.do(*s), s); err != nil {
				return err
			}
		}
	}
	// Only when the journal knows of a skip may its file go, or a repeat would take the step for done.
	if slices.ContainsFunc(steps, func(s step) bool { return s.Skipped != "" }) {
		if err := t.enter(placing); err != nil {
			return err
		}
	}
	folders := map[string]bool{}
	for _, s := range steps {
		if s.Skipped != "" && s.Temp != "" {
			_ = t.host[s.Root].Remove(string(s.Temp))
		}
		if folder := t.hostPath(s.Root, filepath.Dir(string(s.Path))); !folders[folder] && !t.replacedAbove(s) {
			folders[folder] = true
		}
	}
	return files.SyncAll(t.kept.Roots[0], slices.Collect(maps.Keys(folders)))
}

// skipOn gives a step up if it failed for good. An error that may pass stops the whole run instead.
func (t *transaction) skipOn(err error, s *step) error {
	var errno syscall.Errno
	switch {
	case err == nil:
	case !errors.As(err, &errno):
		s.Skipped = err.Error()
	case slices.Contains([]syscall.Errno{unix.ENOSPC, unix.EDQUOT, unix.EIO, unix.EROFS, unix.ENOMEM, unix.EMFILE, unix.ENFILE}, errno):
		return err
	default:
		s.Skipped = errno.Error()
	}
	return nil
}

// staged reports whether the step's new entry still waits under its temporary name.
func (t *transaction) staged(s step) bool {
	_, err := t.host[s.Root].Lstat(string(s.Temp))
	return s.Temp != "" && err == nil
}

// unchanged reports whether the host has what the check saw. If it has nothing, info is nil.
func (t *transaction) unchanged(s step) (same bool, info fs.FileInfo, err error) {
	current, info, err := Describe(t.host[s.Root], string(s.Path))
	if current.Kind == Folder {
		return s.From.Kind == Folder, info, err
	}
	return current == s.From && stampOf(info) == s.Seen, info, err
}

// unlock lets us write in a read-only folder that is about to go or to get another mode.
func (t *transaction) unlock(s step) error {
	if same, _, _ := t.unchanged(s); same && s.From.Kind == Folder && s.From.Mode&0o700 != 0o700 {
		return t.host[s.Root].Chmod(string(s.Path), fileMode(s.From.Mode|0o700))
	}
	return nil
}

// clear removes what a rename cannot replace.
func (t *transaction) clear(s step) error {
	replaceable := s.To.Kind != None && (s.From.Kind == Folder) == (s.To.Kind == Folder)
	if s.From.Kind == None || replaceable || s.To.Kind != None && !t.staged(s) {
		return nil
	}
	// Once a folder above has become a link, this path names some other file.
	if t.replacedAbove(s) {
		return nil
	}
	switch same, info, err := t.unchanged(s); {
	case err != nil || info == nil:
		return err
	case !same:
		return errEditedMeanwhile
	}
	return t.host[s.Root].Remove(string(s.Path))
}

// replacedAbove reports whether some folder on the way to the step's path is no folder now.
func (t *transaction) replacedAbove(s step) bool {
	for path := filepath.Dir(string(s.Path)); path != "."; path = filepath.Dir(path) {
		if entry, _, _ := Describe(t.host[s.Root], path); entry.Kind != Folder {
			return true
		}
	}
	return false
}

func (t *transaction) put(s step) error {
	if s.Temp == "" {
		return nil
	}
	if !t.staged(s) {
		// Either it was placed before an interruption, or somebody has cleared it away since.
		current, _, err := Describe(t.host[s.Root], string(s.Path))
		if current.Kind == Folder && s.To.Kind == Folder || t.holds(s.place(), current, s.To, t.contents(s)) {
			return nil
		}
		return cmp.Or(err, errEditedMeanwhile)
	}
	switch same, info, err := t.unchanged(s); {
	case err != nil:
		return err
	case t.replacedAbove(s), info != nil && !same:
		return errEditedMeanwhile
	}
	return t.host[s.Root].Rename(string(s.Temp), string(s.Path))
}

func (t *transaction) setMode(s step) error {
	if s.To.Kind != Folder {
		return nil
	}
	current, info, err := Describe(t.host[s.Root], string(s.Path))
	if current.Kind != Folder || current == s.To {
		return err
	}
	return t.host[s.Root].Chmod(string(s.Path), fileMode(s.To.Mode)|info.Mode()&fs.ModeSetgid)
}
