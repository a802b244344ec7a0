package changes

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// step turns one path of the host's From one entry To another.
type step struct {
	// Change is its index in the Set, or -1 for a folder that had to be made again, or opened.
	Change int         `json:"change"`
	Root   int         `json:"root,omitempty"`
	Path   text.Raw    `json:"path"`
	From   Entry       `json:"from,omitzero"`
	To     Entry       `json:"to,omitzero"`
	Owner  files.Owner `json:"owner"`
	// Idle means that the host had it that way already.
	Idle bool `json:"idle,omitempty"`
	// Forced means that the apply overrode a conflict.
	Forced bool `json:"forced,omitempty"`
	// Saved is the checksum of the file that the apply has saved for undo. Early releases noted none.
	Saved string `json:"saved,omitempty"`

	// Seen identifies the host's file at the time of the check.
	Seen stamp `json:"seen,omitzero"`
	// Temp is where the new entry waits, in a folder that stays.
	Temp text.Raw `json:"temp,omitempty"`
	// Skipped is why the step was given up.
	Skipped string `json:"skipped,omitempty"`
}

// stamp leaves out the time of the last status change, which removing another link to the file would move.
type stamp struct {
	Inode    uint64 `json:"inode"`
	Modified int64  `json:"modified"`
}

func stampOf(info fs.FileInfo) stamp {
	if info == nil || info.IsDir() {
		return stamp{}
	}
	return stamp{files.Stat(info).Ino, info.ModTime().UnixNano()}
}

// planner checks steps against the host. It has changed nothing yet.
type planner struct {
	*transaction
	conflicts []Conflict
	// folders caches, for the host's folders, their status, or nil if there is no real folder.
	folders map[place]fs.FileInfo
	// planned maps a path to its index among the steps.
	planned map[place]int
}

type place struct {
	root int
	path string
}

func (p place) parent() place { return place{p.root, filepath.Dir(p.path)} }
func (s step) place() place   { return place{s.Root, string(s.Path)} }

func (t *transaction) newPlanner() *planner {
	return &planner{transaction: t, folders: map[place]fs.FileInfo{}, planned: map[place]int{}}
}

// look describes a path without following a link on the way to it.
func (p *planner) look(at place) (Entry, fs.FileInfo, error) {
	if at.path != "." && p.folder(at.parent()) == nil {
		return Entry{}, nil, nil
	}
	return Describe(p.host[at.root], at.path)
}

func (p *planner) folder(at place) fs.FileInfo {
	info, known := p.folders[at]
	if !known {
		if entry, found, _ := p.look(at); entry.Kind == Folder {
			info = found
		}
		p.folders[at] = info
	}
	return info
}

// holds reports whether the host's entry is the wanted one, whose contents are in a file of ours.
func (t *transaction) holds(at place, current, wanted Entry, contents string) bool {
	if current != wanted || current.Kind != File {
		return current == wanted
	}
	same, _ := SameContents(t.host[at.root], at.path, contents)
	return same
}

func (p *planner) conflict(at place, reason string) {
	p.conflicts = append(p.conflicts, Conflict{p.kept.Name(Change{Root: at.root, Path: text.Raw(at.path)}), reason})
}

func (t *transaction) planApply(chosen []int, force bool) error {
	p := t.newPlanner()
	for _, i := range chosen {
		c := t.kept.Changes[i]
		s := step{Change: i, Root: c.Root, Path: c.Path, To: c.New}
		// If our copy has been damaged, undo must still know what the apply wrote.
		if ours, err := os.Lstat(t.kept.newPath(c)); err == nil && c.New.Kind == File {
			s.To.Size = ours.Size()
		}
		current, info, err := p.look(s.place())
		if err != nil {
			return err
		}
		s.Idle = p.holds(s.place(), current, c.New, t.kept.newPath(c))
		// By contents where they were kept, so that a file which was changed and changed back is no conflict.
		untouched := p.holds(s.place(), current, c.Old, t.kept.basePath(i))
		if !untouched && current == c.Old && !files.Exists(t.kept.basePath(i)) {
			untouched = !files.ChangedSince(info, t.kept.Started)
		}
		s.Forced = c.Stale || !untouched
		switch {
		case s.Idle:
		case current.Kind == Special:
			p.conflict(s.place(), "the host has a socket, pipe or device there")
		case !force && s.Forced:
			p.conflict(s.place(), hostEdit(c, current))
		}
		p.add(s, current, info, force)
	}
	p.checkFolders(force)
	return p.verdict()
}

func hostEdit(c Change, current Entry) string {
	switch {
	case current.Kind == None:
		return "deleted on the host, changed in the sandbox"
	case c.New.Kind == None:
		return "changed on the host, deleted in the sandbox"
	}
	return "changed on both sides"
}

func (t *transaction) planUndo(applied batch) error {
	p := t.newPlanner()
	for _, done := range applied.Steps {
		if done.Idle {
			continue
		}
		s := step{Change: done.Change, Root: done.Root, Path: done.Path, To: done.From, Forced: done.Forced}
		current, info, err := p.look(s.place())
		if err != nil {
			return err
		}
		if saved := t.kept.undoPath(t.Number, done.Change); done.Saved != "" && checksum(saved) != done.Saved {
			if s.Idle = current.Kind == File && checksum(t.hostPath(s.Root, string(s.Path))) == done.Saved; !s.Idle {
				return fmt.Errorf("the saved copy of %s is damaged; nothing was changed, so put the file back as it was, from git or a backup, and undo again", text.Path(string(s.Path)))
			}
		} else if s.Idle = p.holds(s.place(), current, done.From, saved); !s.Idle && !p.holds(s.place(), current, done.To, t.kept.newPath(Change{Root: s.Root, Path: s.Path})) {
			p.conflict(s.place(), "edited since the apply")
		}
		p.add(s, current, info, true)
		t.Batch.Steps[len(t.Batch.Steps)-1].Owner = done.Owner
	}
	p.checkFolders(true)
	for _, move := range slices.Backward(applied.Moves) {
		back := move.Reverse()
		obstacles, err := t.git.Obstacles(back)
		if err == nil {
			err = back.Locked()
		}
		if err != nil {
			return fmt.Errorf("%w; nothing was changed", err)
		}
		for _, name := range obstacles {
			p.conflicts = append(p.conflicts, Conflict{name, "moved or checked out since the apply"})
		}
		t.Batch.Moves = append(t.Batch.Moves, back)
	}
	return p.verdict()
}

// add completes a step and appends it. With remake, it first adds folders that the host has lost.
func (p *planner) add(s step, current Entry, info fs.FileInfo, remake bool) {
	at := s.place()
	s.From, s.Seen = current, stampOf(info)
	creates := !s.Idle && s.To.Kind != None && (s.To.Kind != Folder || current.Kind != Folder)
	if _, coming := p.planned[at.parent()]; creates && !coming && p.folder(at.parent()) == nil {
		if above, _, _ := p.look(at.parent()); remake && above.Kind == None {
			p.add(step{Change: -1, Root: s.Root, Path: text.Raw(at.parent().path), To: Entry{Kind: Folder, Mode: 0o755}}, Entry{}, nil, true)
		} else {
			p.conflict(at, "its folder is no longer on the host")
		}
	}
	readOnly := func(folder place) bool { return p.folder(folder) != nil && p.folder(folder).Mode()&0o200 == 0 }
	if i, coming := p.planned[at.parent()]; !s.Idle && at.path != "." && readOnly(at.parent()) && (!coming || p.Batch.Steps[i].Idle) {
		// A step that keeps the mode has the folder opened for the time being.
		mode, status, _ := p.look(at.parent())
		p.add(step{Change: -1, Root: s.Root, Path: text.Raw(at.parent().path), To: mode}, mode, status, false)
	}
	anchor := at.parent()
	for (p.folder(anchor) == nil || readOnly(anchor)) && anchor.path != "." {
		anchor = anchor.parent()
	}
	if creates {
		s.Temp = text.Raw(filepath.Join(anchor.path, ".paddock-"+rand.Text()))
	}
	if info == nil {
		info = p.folder(anchor)
	}
	if info != nil {
		s.Owner = files.OwnerOf(info)
	}
	p.planned[at] = len(p.Batch.Steps)
	p.Batch.Steps = append(p.Batch.Steps, s)
}

// checkFolders makes sure that each folder which is to go will be empty by then. If lenient,
// one that will not be just stays, unless something must take its place.
func (p *planner) checkFolders(lenient bool) {
	steps := p.Batch.Steps
	for i := len(steps) - 1; i >= 0; i-- {
		s := &steps[i]
		if s.From.Kind != Folder || s.To.Kind == Folder {
			continue
		}
		entries, err := files.SortedNames(p.host[s.Root], string(s.Path))
		if err != nil {
			p.conflict(s.place(), "it cannot be read")
		}
		for _, name := range entries {
			child := place{s.Root, filepath.Join(string(s.Path), name)}
			if j, ok := p.planned[child]; ok && steps[j].To.Kind == None && !steps[j].Idle {
				continue
			}
			if s.Idle = lenient && s.To.Kind == None; !s.Idle {
				p.conflict(child, "it is in a folder that would be removed")
			}
		}
	}
}

func (p *planner) verdict() error {
	if len(p.conflicts) > 0 {
		return &ConflictError{p.conflicts}
	}
	return nil
}
