package workspace

import "github.com/paddock-sandbox/paddock/internal/policy"

// BaseCommit gives the commit that the guest finds checked out, or "". The workspace must be prepared.
func (l Layout) BaseCommit(folders Folders) string {
	if len(l.Repos) == 0 {
		return ""
	}
	repo := l.Repos[0]
	if c := (&capture{Layout: l, Folders: folders}); l.Mode != policy.Direct {
		repo.GitDir, repo.CommonDir = c.pinned(repo.GitDir), c.pinned(repo.CommonDir)
	}
	return repo.Head()
}
