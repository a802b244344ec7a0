package changes

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/commits"
	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/scan"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	// ScanTime is how long a review may scan. What it does not reach is held, and the next one goes on from there.
	ScanTime = 2 * time.Minute
	// mostInWork is the most findings of one weight that are kept for a repository's commits.
	mostInWork = 1000
)

// Scan looks at the pending commits and at the pending changes that a filter picks, unless that
// was done before. From then on, those with serious findings are held.
func (k *Kept) Scan(f Filter, limit time.Duration) {
	if k.found.NoSecrets != "" {
		k.found = newFindings()
	}
	maps.DeleteFunc(k.found.Changes, isUnfinished)
	maps.DeleteFunc(k.found.Work, isUnfinished)
	var secrets scan.Companion
	defer secrets.Close()
	s := scanning{k, scan.New(&secrets), time.Now().Add(limit)}
	before := len(k.found.Changes) + len(k.found.Work)
	for i, isPending := range k.pending() {
		c := k.Changes[i]
		if _, done := k.found.Changes[i]; isPending && !done && (c.New.Kind == File || c.New.Kind == Link) && k.picks(f, c) {
			k.found.Changes[i] = s.change(i)
		}
	}
	for i, work := range k.PendingWork() {
		if _, done := k.found.Work[i]; !done {
			k.found.Work[i] = s.work(work)
		}
	}
	// Inside a sandbox, secrets are left to the review of that sandbox's own changes.
	if secrets.Absent != nil && !companion.IsInside() {
		k.found.NoSecrets = "secrets were NOT scanned, because " + secrets.Absent.Error() + "; " + companion.Fix
	}
	if len(k.found.Changes)+len(k.found.Work) > before {
		// A full disk costs only the time to scan again.
		_ = files.SaveJSON(filepath.Join(k.folder, findingsFile), k.found, files.Unsynced)
	}
}

// isUnfinished reports whether another try could tell more.
func isUnfinished(_ int, found []scan.Finding) bool {
	return slices.ContainsFunc(found, func(f scan.Finding) bool { return f.Kind == scan.Unscanned && f.Serious })
}

type scanning struct {
	*Kept
	scanner  *scan.Scanner
	deadline time.Time
}

func (s scanning) late() bool { return time.Now().After(s.deadline) }

func (s scanning) failure(path, in string, err error) scan.Finding {
	detail := "not scanned in the time allowed; `paddock diff` goes on with it"
	if !s.late() {
		detail = "not scanned: " + text.Line(err.Error())
	}
	return scan.Finding{Kind: scan.Unscanned, Serious: true, Path: text.Raw(path), In: in, Detail: detail}
}

func (s scanning) change(i int) []scan.Finding {
	c := s.Changes[i]
	file := scan.File{Path: s.Name(c), Built: c.Ignored}
	err := os.ErrDeadlineExceeded
	if !s.late() {
		file.New, err = s.version(c.New, s.newPath(c))
	}
	if err != nil {
		return []scan.Finding{s.failure(file.Path, "", err)}
	}
	if c.Old.Kind == File || c.Old.Kind == Link {
		// Where the base was not kept, every line counts as added.
		old, _ := s.version(c.Old, s.basePath(i))
		file.Old = &old
	}
	return s.scanner.File(file)
}

// version reads a file in the sandbox's folder, through no link.
func (s scanning) version(e Entry, path string) (scan.Version, error) {
	v := scan.Version{Link: e.Kind == Link, Executable: e.Mode&0o111 != 0}
	if v.Link {
		return v, nil
	}
	folder, err := os.Open(s.folder)
	if err != nil {
		return v, err
	}
	defer folder.Close()
	below, _ := files.Below(s.folder, path)
	fd, err := unix.Openat2(int(folder.Fd()), below, &unix.OpenHow{Flags: uint64(files.ReadFlags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return v, err
	}
	file, err := files.Regular(os.NewFile(uintptr(fd), below), nil)
	if err != nil {
		return v, err
	}
	defer file.Close()
	v.Size, v.Data = e.Size, make([]byte, scan.Wanted(e.Size))
	_, err = io.ReadFull(file, v.Data)
	return v, err
}

func (s scanning) work(work commits.Work) []scan.Finding {
	if work.Pack == "" && len(work.Index) == 0 {
		return nil
	}
	var found []scan.Finding
	counts := map[bool]int{}
	prefix, _ := filepath.Rel(s.Roots[0], work.Repo.WorkTree)
	err := commits.Reader{Project: s.Roots[0], Scratch: s.folder, Deadline: s.deadline}.Work(work, s.folder, func(content commits.Content) {
		if content.Path != "" {
			content.Path = filepath.Join(prefix, content.Path)
		}
		for _, f := range s.scanner.File(content.File) {
			// A message may talk about code, and nothing runs it.
			if f.In = content.In; counts[f.Serious] < mostInWork && (!content.Message || f.Kind != scan.Encoded) {
				found = append(found, f)
				counts[f.Serious]++
			}
		}
	})
	if err != nil {
		found = append(found, s.failure("", "the commits", err))
	}
	return found
}
