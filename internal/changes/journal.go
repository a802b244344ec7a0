package changes

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/files"
)

// An apply or an undo goes through three phases, and the journal says which:
//
//	staging   New entries are written under temporary names beside their places, and the old
//	          contents are saved. All that needs disk space happens here. Interrupted: roll back.
//	moving    Git's refs and index change. Interrupted: go on. If git refuses: roll back.
//	placing   Renames and removals put the entries in place. Interrupted: go on.
//
// Git comes before the files, so that it never runs on attributes or settings of this apply.
type phase string

const (
	staging phase = "staging"
	moving  phase = "moving"
	placing phase = "placing"
)

type journal struct {
	Version int   `json:"version"`
	Phase   phase `json:"phase"`
	Undo    bool  `json:"undo,omitempty"`
	// Number is that of the apply which is made or taken back, from 1.
	Number int   `json:"number"`
	Batch  batch `json:"batch"`
}

type transaction struct {
	journal
	kept *Kept
	host roots
	git  commits.Host
}

func journalPath(folder string) string { return filepath.Join(folder, journalFile) }

func (k *Kept) begin(j journal, lock *os.File) (*transaction, error) {
	host, err := openRoots(k.Roots)
	if err != nil {
		return nil, fmt.Errorf("cannot open the project: %w", err)
	}
	j.Version = version
	return &transaction{journal: j, kept: k, host: host, git: commits.Host{Project: k.Roots[0], Lock: lock}}, nil
}

func (t *transaction) enter(next phase) error {
	t.Phase = next
	return files.SaveJSON(journalPath(t.kept.folder), t.journal, files.Synced)
}

func (t *transaction) run() (Result, error) {
	next := placing
	if len(t.Batch.Moves) > 0 {
		next = moving
	}
	err := t.enter(staging)
	if err == nil {
		err = t.stage()
	}
	if err == nil {
		err = t.enter(next)
	}
	if err != nil {
		return Result{}, t.abandon(err)
	}
	return t.commit()
}

func (t *transaction) abandon(cause error) error {
	if errors.Is(cause, unix.ENOSPC) || errors.Is(cause, unix.EDQUOT) {
		cause = fmt.Errorf("%w; free some space and try again", cause)
	}
	return errors.Join(fmt.Errorf("%w; nothing was changed", cause), t.rollBack())
}

func (t *transaction) hostPath(root int, path string) string {
	return filepath.Join(t.kept.Roots[root], path)
}

func (t *transaction) stage() error {
	staged, saved := map[string]bool{}, []string{}
	for i, s := range t.Batch.Steps {
		if !t.Undo && !s.Idle && s.From.Kind == File {
			path := t.kept.undoPath(t.Number, s.Change)
			if err := copyOut(t.host[s.Root], string(s.Path), path); err != nil {
				return fmt.Errorf("cannot save %s for undo: %w", s.Path, err)
			}
			saved, t.Batch.Steps[i].Saved = append(saved, path), checksum(path)
		}
		if s.Temp == "" {
			continue
		}
		if err := t.writeTemp(s); err != nil {
			var failed *fs.PathError
			if errors.As(err, &failed) {
				err = failed.Err
			}
			return fmt.Errorf("cannot write %s: %w", s.Path, err)
		}
		staged[t.hostPath(s.Root, filepath.Dir(string(s.Temp)))] = true
		if s.To.Kind == File {
			staged[t.hostPath(s.Root, string(s.Temp))] = true
		}
	}
	if len(saved) > 0 {
		saved = append(saved, t.kept.undoFolder(t.Number), filepath.Dir(t.kept.undoFolder(t.Number)))
	}
	return errors.Join(files.SyncAll(t.kept.Roots[0], slices.Collect(maps.Keys(staged))), files.SyncAll(t.kept.folder, saved))
}

// checksum tells of damage, not of tampering. It is empty if the file cannot be read.
func checksum(path string) string {
	file, err := files.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, file); err != nil {
		return ""
	}
	return fmt.Sprintf("%08x", sum.Sum32())
}

func (t *transaction) writeTemp(s step) error {
	root, temp := t.host[s.Root], string(s.Temp)
	var err error
	switch s.To.Kind {
	case Folder:
		err = root.Mkdir(temp, 0o700)
	case Link:
		err = root.Symlink(string(s.To.Target), temp)
	default:
		err = t.writeContents(s)
	}
	if err != nil {
		return err
	}
	// An ordinary user can keep the group at most.
	if err := root.Lchown(temp, s.Owner.UID, s.Owner.GID); err != nil && os.Geteuid() == 0 {
		return err
	}
	if s.To.Kind != File {
		return nil
	}
	// After the chown, which clears the setuid bit.
	return root.Chmod(temp, fileMode(s.To.Mode))
}

// contents gives our file that has what a step writes.
func (t *transaction) contents(s step) string {
	if t.Undo {
		return t.kept.undoPath(t.Number, s.Change)
	}
	return t.kept.newPath(Change{Root: s.Root, Path: s.Path})
}

func (t *transaction) writeContents(s step) error {
	from, err := files.Open(t.contents(s))
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := t.host[s.Root].OpenFile(string(s.Temp), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

func fileMode(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits & 0o777)
	for bit, flag := range map[uint32]fs.FileMode{unix.S_ISUID: fs.ModeSetuid, unix.S_ISGID: fs.ModeSetgid, unix.S_ISVTX: fs.ModeSticky} {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

// rollBack needs no free space.
func (t *transaction) rollBack() error {
	for _, s := range t.Batch.Steps {
		if s.Temp == "" {
			continue
		}
		if err := t.host[s.Root].Remove(string(s.Temp)); err != nil && files.Exists(t.hostPath(s.Root, string(s.Temp))) {
			return err
		}
	}
	if !t.Undo {
		if err := files.RemoveAll(t.kept.undoFolder(t.Number)); err != nil {
			return err
		}
	}
	return files.RemoveAll(journalPath(t.kept.folder))
}

func (t *transaction) commit() (Result, error) {
	if t.Phase == moving {
		for i, move := range t.Batch.Moves {
			if err := t.git.Do(move); err != nil {
				reversed := true
				for _, done := range slices.Backward(t.Batch.Moves[:i+1]) {
					reversed = t.git.Do(done.Reverse()) == nil && reversed
				}
				// From here on a crash must roll back too, since temporary files are about to go.
				if failed := t.enter(staging); failed != nil {
					return Result{}, unfinished(errors.Join(err, failed))
				}
				if !reversed {
					return Result{}, errors.Join(fmt.Errorf("%w; no file was changed, but branches or the index may have been: see `git status`", err), t.rollBack())
				}
				return Result{}, t.abandon(err)
			}
		}
		if err := t.enter(placing); err != nil {
			return Result{}, unfinished(err)
		}
	}
	if err := t.place(); err != nil {
		return Result{}, unfinished(err)
	}
	result, err := t.record()
	if err != nil {
		return Result{}, unfinished(err)
	}
	return result, nil
}

func unfinished(err error) error {
	return fmt.Errorf("%w; nothing is lost: when that is mended, the next paddock command completes the work", err)
}

// record notes the outcome in the history. Done twice, it has the same effect.
func (t *transaction) record() (Result, error) {
	var result Result
	done := t.Batch
	done.Steps = nil
	for _, s := range t.Batch.Steps {
		if s.Skipped != "" {
			result.Skipped = append(result.Skipped, Conflict{t.kept.Name(Change{Root: s.Root, Path: s.Path}), s.Skipped})
			continue
		}
		if s.Change < 0 && s.From == s.To {
			continue
		}
		if s.Change >= 0 && !s.Idle && !t.kept.Changes[s.Change].implied() {
			result.Files++
		}
		s.Seen, s.Temp = stamp{}, ""
		done.Steps = append(done.Steps, s)
	}
	remains := done
	if t.Undo {
		remains = t.notUndone()
	}
	if t.kept.history.Applies = t.kept.history.Applies[:t.Number-1]; !t.Undo || len(remains.Steps) > 0 {
		t.kept.history.Applies = append(t.kept.history.Applies, remains)
	}
	if err := t.kept.saveHistory(); err != nil {
		return Result{}, err
	}
	if err := errors.Join(os.Remove(journalPath(t.kept.folder)), files.Sync(t.kept.folder)); err != nil {
		return Result{}, err
	}
	if !t.Undo {
		return result, nil
	}
	// The files that came back have new times, so the next apply must know them by their contents.
	_ = os.Mkdir(filepath.Dir(t.kept.basePath(0)), 0o700)
	for _, s := range done.Steps {
		if s.To.Kind == File && !s.Forced {
			_ = os.Link(t.kept.undoPath(t.Number, s.Change), t.kept.basePath(s.Change))
		}
	}
	if len(remains.Steps) > 0 {
		return result, nil
	}
	return result, files.RemoveAll(t.kept.undoFolder(t.Number))
}

// notUndone gives the part of an apply that an undo has skipped. It stays for the next undo, since what it saved may be the only copy of what the host had.
func (t *transaction) notUndone() (remains batch) {
	skipped := map[place]bool{}
	for _, s := range t.Batch.Steps {
		skipped[s.place()] = s.Skipped != ""
	}
	for _, applied := range t.kept.history.Applies[t.Number-1:] {
		remains.Time, remains.Steps = applied.Time, slices.DeleteFunc(slices.Clone(applied.Steps), func(s step) bool { return !skipped[s.place()] })
	}
	return remains
}
