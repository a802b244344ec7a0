package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// The limits of one project's history with one agent. The oldest files give way.
const (
	largestHistoryFile = 64 << 20
	largestHistory     = 256 << 20
	mostHistoryFiles   = 5000
	// mostNames bounds the search of a guest's folder.
	mostNames = 100_000
)

// stamp tells whether a file has changed.
type stamp struct {
	Size    int64 `json:"size"`
	Written int64 `json:"written"`
}

func stampOf(info os.FileInfo) stamp { return stamp{info.Size(), written(info).UnixNano()} }

type historyFile struct {
	name string
	stamp
}

type search struct {
	folder string
	names  int
	found  []historyFile
}

// findHistory gives the regular files that match, newest first: those within the limits, and the rest.
func findHistory(folder string, patterns []string) (within, beyond []historyFile) {
	s := search{folder: folder}
	for _, pattern := range patterns {
		s.match(".", strings.Split(pattern, "/"))
	}
	slices.SortFunc(s.found, func(a, b historyFile) int {
		return cmp.Or(cmp.Compare(b.Written, a.Written), cmp.Compare(a.name, b.name))
	})
	var total int64
	for _, file := range slices.Compact(s.found) {
		if file.Size > largestHistoryFile || total+file.Size > largestHistory || len(within) == mostHistoryFiles {
			beyond = append(beyond, file)
		} else {
			within, total = append(within, file), total+file.Size
		}
	}
	return within, beyond
}

func (s *search) match(parent string, pattern []string) {
	folder, err := openBelow(s.folder, parent, unix.O_DIRECTORY)
	if err != nil {
		return
	}
	defer folder.Close()
	if s.names >= mostNames {
		return
	}
	names, _ := folder.Readdirnames(mostNames - s.names)
	s.names += len(names)
	for _, name := range names {
		if matches, _ := path.Match(pattern[0], name); !matches || !utf8.ValidString(name) {
			continue
		}
		if len(pattern) > 1 {
			s.match(path.Join(parent, name), pattern[1:])
		} else if info, err := os.Lstat(files.ByDescriptor(int(folder.Fd())) + "/" + name); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			s.found = append(s.found, historyFile{path.Join(parent, name), stampOf(info)})
		}
	}
}

func (f *Folder) giveHistory() error {
	stored, _ := findHistory(f.kept.History, f.kept.Patterns)
	for _, file := range stored {
		from, err := files.Open(filepath.Join(f.kept.History, file.name))
		if err != nil {
			return err
		}
		// Agents tell the latest session by its time.
		if err := cmp.Or(f.give(file.name, from, time.Unix(0, file.Written)), from.Close()); err != nil {
			return err
		}
		f.kept.Given[file.name] = file.stamp
	}
	return nil
}

func (f *Folder) saveHistory() (notes []string, err error) {
	within, beyond := findHistory(f.Path(), f.kept.Patterns)
	unchanged := func(file historyFile) bool { return file.stamp == f.kept.Given[file.name] }
	if beyond = slices.DeleteFunc(beyond, unchanged); len(beyond) > 0 {
		notes = append(notes, fmt.Sprintf("%s of its history not kept, such as %s: the limits are %s a file, and %s in %d files",
			text.Count(len(beyond), "file"), text.Path(beyond[0].name), text.Size(largestHistoryFile), text.Size(largestHistory), mostHistoryFiles))
	}
	for _, file := range slices.DeleteFunc(within, unchanged) {
		err = cmp.Or(err, f.saveHistoryFile(file))
	}
	_, old := findHistory(f.kept.History, f.kept.Patterns)
	for _, file := range old {
		err = cmp.Or(err, os.Remove(filepath.Join(f.kept.History, file.name)))
	}
	return notes, err
}

// saveHistoryFile replaces the stored file. If another sandbox has added lines to it meanwhile, it adds this one's after them.
func (f *Folder) saveHistoryFile(file historyFile) error {
	guest, err := f.open(file.name)
	if errors.Is(err, errNotRegular) {
		return nil
	}
	if err != nil {
		return err
	}
	defer guest.Close()
	target, given := filepath.Join(f.kept.History, file.name), f.kept.Given[file.name]
	contents := io.LimitReader(guest, file.Size)
	if stored, err := files.Open(target); err == nil {
		defer stored.Close()
		info, err := stored.Stat()
		switch {
		case err != nil || stampOf(info) == file.stamp:
			return err
		case stampOf(info) != given && strings.HasSuffix(file.name, ".jsonl") && file.Size >= given.Size && info.Size()+file.Size-given.Size <= largestHistoryFile:
			contents = io.MultiReader(stored, io.NewSectionReader(guest, given.Size, file.Size-given.Size))
		}
	}
	temp := filepath.Join(f.live, "new")
	if err := cmp.Or(files.Copy(temp, contents, 0o600), os.Chtimes(temp, time.Time{}, time.Unix(0, file.Written)), os.MkdirAll(filepath.Dir(target), 0o700)); err != nil {
		return err
	}
	return os.Rename(temp, target)
}
