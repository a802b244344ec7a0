package changes

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/files"
)

// Kept is a stored Set with what has since been applied or discarded.
type Kept struct {
	Set
	folder  string
	history history
	found   findings
}

type history struct {
	Version int     `json:"version"`
	Applies []batch `json:"applies"`
	// Discarded holds indexes of changes.
	Discarded     []int `json:"discarded,omitempty"`
	WorkDiscarded bool  `json:"work_discarded,omitempty"`
}

// batch is one apply.
type batch struct {
	Time  time.Time      `json:"time"`
	Steps []step         `json:"steps"`
	Moves []commits.Move `json:"moves,omitempty"`
	// Whole means that the apply brought in the commits, and not just named paths.
	Whole bool `json:"whole,omitempty"`
}

// Open reads what is kept in a sandbox's folder. That may be nothing.
func Open(folder string) (*Kept, error) {
	k := &Kept{folder: folder, found: newFindings()}
	if err := files.LoadJSON(filepath.Join(folder, setFile), version, &k.Set); err != nil {
		if files.Missing(err) {
			return k, nil
		}
		return nil, err
	}
	if err := files.LoadJSON(filepath.Join(folder, historyFile), version, &k.history); err != nil && !files.Missing(err) {
		return nil, err
	}
	if !k.isConsistent() {
		return nil, fmt.Errorf("%s or %s is damaged, since they do not agree; restore them, or give the sandbox up with `paddock discard`", filepath.Join(folder, setFile), historyFile)
	}
	k.found = loadFindings(folder)
	return k, nil
}

// isConsistent reports whether each index has something to stand for.
func (k *Kept) isConsistent() bool {
	outside := func(index, count int) bool { return index < 0 || index >= count }
	strayStep := func(s step) bool { return s.Change >= len(k.Changes) || outside(s.Root, len(k.Roots)) }
	return !slices.ContainsFunc(k.Changes, func(c Change) bool { return outside(c.Root, len(k.Roots)) }) &&
		!slices.ContainsFunc(k.history.Discarded, func(i int) bool { return outside(i, len(k.Changes)) }) &&
		!slices.ContainsFunc(k.history.Applies, func(b batch) bool { return slices.ContainsFunc(b.Steps, strayStep) })
}

func (k *Kept) saveHistory() error {
	k.history.Version = version
	return files.SaveJSON(filepath.Join(k.folder, historyFile), k.history, files.Synced)
}

func (k *Kept) newPath(c Change) string {
	return filepath.Join(FilesFolder(k.folder, c.Root), string(c.Path))
}

func (k *Kept) basePath(change int) string {
	return filepath.Join(k.folder, "base", strconv.Itoa(change))
}

func (k *Kept) undoFolder(apply int) string {
	return filepath.Join(k.folder, "undo", strconv.Itoa(apply))
}

func (k *Kept) undoPath(apply, change int) string {
	return filepath.Join(k.undoFolder(apply), strconv.Itoa(change))
}

// pending tells for each change whether it is neither applied nor discarded.
func (k *Kept) pending() []bool {
	pending := slices.Repeat([]bool{true}, len(k.Changes))
	for _, apply := range k.history.Applies {
		for _, s := range apply.Steps {
			if s.Change >= 0 {
				pending[s.Change] = false
			}
		}
	}
	for _, i := range k.history.Discarded {
		pending[i] = false
	}
	return pending
}

// PendingWork gives the commits and staged changes that have not been brought in.
func (k *Kept) PendingWork() []commits.Work {
	if k.history.WorkDiscarded || slices.ContainsFunc(k.history.Applies, func(b batch) bool { return b.Whole }) {
		return nil
	}
	work := slices.Clone(k.Work)
	for i := range work {
		work[i].Held = cmp.Or(work[i].Held, k.barred(i))
	}
	return work
}

// LastApply gives the time of the apply that undo would take back, or zero.
func (k *Kept) LastApply() time.Time {
	if len(k.history.Applies) == 0 {
		return time.Time{}
	}
	return k.history.Applies[len(k.history.Applies)-1].Time
}

// Revision changes with each apply, undo and discard.
func (k *Kept) Revision() string {
	return fmt.Sprint(len(k.Changes), len(k.Work), len(k.history.Applies), k.LastApply().UnixMicro(), len(k.history.Discarded), k.history.WorkDiscarded)
}

// Summary counts what is pending. Held files count among the added, modified and deleted too.
type Summary struct {
	Added    int `json:"added"`
	Modified int `json:"modified"`
	Deleted  int `json:"deleted"`
	Held     int `json:"held"`
	Ignored  int `json:"ignored"`
	Commits  int `json:"commits"`
	// Git means that a ref, HEAD or the index changed, with or without new commits.
	Git bool `json:"git"`
}

// Empty reports whether nothing is pending.
func (s Summary) Empty() bool { return s == Summary{} }

// Summary counts what is pending.
func (k *Kept) Summary() Summary {
	var s Summary
	counts := map[byte]*int{'A': &s.Added, 'M': &s.Modified, 'D': &s.Deleted}
	for _, line := range k.Status(Filter{Ignored: true}) {
		if line.Ignored {
			s.Ignored++
			continue
		}
		*counts[line.Letter]++
		if line.Held != "" {
			s.Held++
		}
	}
	s.Git = k.Stranded && !k.history.WorkDiscarded
	for _, work := range k.PendingWork() {
		most := 0
		for _, ref := range work.Refs {
			most = max(most, ref.Added)
		}
		s.Commits, s.Git = s.Commits+most, true
	}
	return s
}

// Filter picks changes.
type Filter struct {
	// Paths are absolute. With none, every path is picked.
	Paths []string
	// Exact leaves out what is below the paths, which must then be sorted.
	Exact   bool
	Ignored bool
}

func (k *Kept) named(f Filter, c Change) bool {
	if f.Exact {
		_, found := slices.BinarySearch(f.Paths, k.HostPath(c))
		return found
	}
	return len(f.Paths) == 0 || files.WithinAny(f.Paths, k.HostPath(c))
}

func (k *Kept) picks(f Filter, c Change) bool { return (f.Ignored || !c.Ignored) && k.named(f, c) }

// Line is a pending change as `diff --name-status` lists it.
type Line struct {
	Change
	// Letter is A, M or D.
	Letter byte
	// Name is the path from the project's top; a folder's ends in a slash.
	Name  string
	index int
}

// Status lists the pending changes. A folder is listed only if no line of its contents implies it.
func (k *Kept) Status(f Filter) []Line {
	var lines []Line
	for i, isPending := range k.pending() {
		c := k.Changes[i]
		if !isPending || !k.picks(f, c) {
			continue
		}
		c.Held = k.held(i)
		add := func(letter byte, e Entry) {
			switch {
			case e.Kind == Folder && (letter == 'M' || !c.HasChildren):
				lines = append(lines, Line{c, letter, k.Name(c) + "/", i})
			case e.Kind != Folder && e.Kind != None:
				lines = append(lines, Line{c, letter, k.Name(c), i})
			}
		}
		if c.Old.Kind != None && c.New.Kind != None && (c.Old.Kind == Folder) == (c.New.Kind == Folder) {
			add('M', c.New)
		} else {
			add('D', c.Old)
			add('A', c.New)
		}
	}
	return lines
}

// Discard drops all that is pending. What was applied can still be undone.
func (k *Kept) Discard() error {
	if len(k.history.Applies) == 0 {
		return k.removeAll()
	}
	var dropped []int
	for i, isPending := range k.pending() {
		// An undo may make the folders pending again, and needs them then.
		if isPending && !k.Changes[i].implied() {
			dropped = append(dropped, i)
		}
	}
	k.history.Discarded = append(k.history.Discarded, dropped...)
	k.history.WorkDiscarded = k.history.WorkDiscarded || k.Summary().Git
	if err := k.saveHistory(); err != nil {
		return err
	}
	for _, i := range dropped {
		if k.Changes[i].New.Kind == File {
			_ = os.Remove(k.newPath(k.Changes[i]))
		}
		_ = os.Remove(k.basePath(i))
	}
	return nil
}

func (k *Kept) removeAll() error {
	// The set goes first: without it the rest means nothing.
	names := []string{setFile, historyFile, findingsFile, "base", "undo"}
	for root := range k.Roots {
		names = append(names, FilesFolder("", root))
	}
	for _, work := range k.Work {
		if work.Pack != "" {
			names = append(names, work.Pack)
		}
	}
	var errs []error
	for _, name := range names {
		errs = append(errs, files.RemoveAll(filepath.Join(k.folder, name)))
	}
	*k = Kept{folder: k.folder, found: newFindings()}
	return errors.Join(errs...)
}
