package workspace

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// repoint is for a guest that works on the copies where they lie. The files that tie a work tree to a git folder
// elsewhere would lead it to the host's. They are masked like files with credentials, so that they never come back.
func (w *Workspace) repoint(request Request, m masks) {
	copied := func(path string) string {
		for root, folder := range w.Roots {
			if rest, ok := files.Below(folder, path); ok {
				return filepath.Join(request.written(root), rest)
			}
		}
		return path
	}
	rewrite := func(path string, change func(old string) string) {
		if masked, ok := m.redacted[path]; ok {
			m.redacted[path] = change(masked)
			return
		}
		m.redact(path, func(old string) (string, bool) { return change(old), true })
	}
	replace := func(path, contents string) { rewrite(path, func(string) string { return contents + "\n" }) }
	for _, repo := range w.Repos {
		dotGit := filepath.Join(repo.WorkTree, ".git")
		if repo.GitDir == dotGit {
			continue
		}
		replace(dotGit, "gitdir: "+copied(repo.GitDir))
		if repo.GitDir != repo.CommonDir {
			replace(filepath.Join(repo.GitDir, "gitdir"), copied(dotGit))
			replace(filepath.Join(repo.GitDir, "commondir"), copied(repo.CommonDir))
		} else if len(w.Roots) > 1 {
			// Within one root, git's own relative path still holds.
			setting := gitrepo.Config{{Section: "core", Key: "worktree", Value: copied(repo.WorkTree)}}
			rewrite(filepath.Join(repo.GitDir, "config"), func(old string) string { return old + "\n" + setting.String() })
		}
	}
	w.Redacted = text.Convert[text.Raw](slices.Sorted(maps.Keys(m.redacted)))
}
