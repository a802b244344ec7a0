package changes

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
)

// selfIgnoring are the folders that Python's tools make with a .gitignore of their own, and that
// projects therefore do not list. No other ignore rule of the guest's counts.
var selfIgnoring = []string{".venv", "venv", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".nox"}

func (s *Set) markIgnored(folder string, repos []gitrepo.Repo, user gitrepo.User) error {
	ignore := gitrepo.NewIgnore(repos, user)
	var known, toolFolders []string
	for _, c := range s.Changes {
		if len(repos) > 0 && s.ignoresToolFolder(folder, c) {
			toolFolders = append(toolFolders, filepath.Dir(s.HostPath(c)))
		}
	}
	for i := range s.Changes {
		c := &s.Changes[i]
		path := s.HostPath(*c)
		// Patterns do not reach into a git folder; it is ignored only with the folder that holds it.
		subject, _, inGit := strings.Cut(path+"/", "/.git/")
		if !inGit {
			subject = path
		}
		c.Ignored = c.Root == 0 && (files.WithinAny(toolFolders, path) || ignore.Matches(subject, inGit || cmp.Or(c.New.Kind, c.Old.Kind) == Folder))
		if c.Ignored && c.Old.Kind != None {
			known = append(known, path)
		}
	}
	tracked, err := gitrepo.Tracked(repos, known, gitrepo.CurrentIndex)
	// What the guest added by force is tracked once its commit is in.
	staged := map[string]bool{}
	for _, work := range s.Work {
		for _, change := range work.Index {
			staged[filepath.Join(work.Repo.WorkTree, string(change.Path))] = true
		}
	}
	for i, c := range s.Changes {
		s.Changes[i].Ignored = c.Ignored && tracked[s.HostPath(c)] == "" && !staged[s.HostPath(c)]
	}
	return err
}

// ignoresToolFolder reports whether a change is the .gitignore by which a tool's new folder ignores all of itself.
func (s *Set) ignoresToolFolder(folder string, c Change) bool {
	const largest = 4 << 10
	tool := filepath.Dir(s.HostPath(c))
	if c.New.Kind != File || filepath.Base(string(c.Path)) != ".gitignore" || !slices.Contains(selfIgnoring, filepath.Base(tool)) || files.Exists(tool) {
		return false
	}
	rules, _ := files.Read(filepath.Join(FilesFolder(folder, c.Root), string(c.Path)), largest)
	return slices.Contains(strings.Split(string(rules), "\n"), "*")
}
