package workspace

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const maxRedactedFile = 64 << 20

// masks are the ways in which the guest's project differs from the host's. Paths are absolute.
type masks struct {
	hidden   []string
	redacted map[string]string
}

func (m masks) hides(path string) bool       { return files.WithinAny(m.hidden, path) }
func (m masks) reader(path string) io.Reader { return strings.NewReader(m.redacted[path]) }

// CheckHide refuses a rule that hides a file which git tracks.
func CheckHide(p policy.Policy, repos []gitrepo.Repo) error {
	tracked, err := gitrepo.Tracked(repos, resolveAll(policy.Paths(p.Hide)), gitrepo.CurrentIndex)
	for _, hide := range p.Hide {
		if path, _ := filepath.EvalSymlinks(hide.Path); tracked[path] != "" {
			return hide.Origin.Errorf("git tracks %s, so hiding it would not help: the history shows it; "+
				"remove the rule, or untrack the file and change the secret", hide.Path)
		}
	}
	return err
}

func (w *Workspace) findMasks(request Request) (masks, error) {
	if err := CheckHide(request.Policy, w.Repos); err != nil {
		return masks{}, err
	}
	found := request.Search.guess()
	shown := resolveAll(policy.Paths(request.Policy.Read))
	secrets := slices.DeleteFunc(resolveAll(found.secrets), func(path string) bool { return slices.Contains(shown, path) })
	candidates := slices.DeleteFunc(slices.Concat(request.Hidden, secrets), func(path string) bool {
		return !files.WithinAny(w.Roots, path) || slices.Contains(w.Roots, path) || !files.Exists(path)
	})
	tracked, err := gitrepo.Tracked(w.Repos, candidates, gitrepo.CurrentIndex)
	if err != nil {
		return masks{}, err
	}
	m := masks{redacted: map[string]string{}}
	// Sorted, a folder comes before what it holds.
	for _, path := range slices.Sorted(slices.Values(candidates)) {
		// An empty entry is what `git add -N` leaves, or a guest that saw only the cover of a hidden file.
		info, err := os.Lstat(path)
		isTracked := tracked[path] != "" && (!gitrepo.IsEmptyBlob(tracked[path]) || err == nil && (info.IsDir() || info.Size() == 0))
		if !isTracked && !m.hides(path) {
			m.hidden = append(m.hidden, path)
			if slices.Contains(secrets, path) {
				w.Secrets = append(w.Secrets, path)
			}
		}
	}
	gitDirs := found.gitDirs
	if len(w.Repos) > 0 {
		gitDirs = append(gitDirs, w.Repos[0].CommonDir)
	}
	for _, commonDir := range gitDirs {
		m.redactRepository(commonDir)
	}
	for _, path := range resolveAll(request.Included) {
		if files.WithinAny(w.Roots, path) {
			m.redact(path, gitrepo.RedactConfig)
		}
	}
	w.Hidden = text.Convert[text.Raw](m.hidden)
	w.Redacted = text.Convert[text.Raw](slices.Sorted(maps.Keys(m.redacted)))
	return m, nil
}

func resolveAll(paths []string) []string {
	var resolved []string
	for _, path := range paths {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			resolved = append(resolved, target)
		}
	}
	return resolved
}

func (m masks) redactRepository(commonDir string) {
	gitDirs, hadCredentials := gitrepo.GitDirsIn(commonDir), false
	for _, gitDir := range gitDirs {
		for _, name := range []string{"config", "config.worktree"} {
			hadCredentials = m.redact(filepath.Join(gitDir, name), gitrepo.RedactConfig) || hadCredentials
		}
	}
	redactURLs := func(source string) (string, bool) {
		clean := text.RedactURLs(source)
		return clean, clean != source
	}
	if !hadCredentials {
		return
	}
	// A clone or a pull may have written the same URL to the logs.
	for _, gitDir := range gitDirs {
		m.redact(filepath.Join(gitDir, "FETCH_HEAD"), redactURLs)
		_ = filepath.WalkDir(filepath.Join(gitDir, "logs"), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				m.redact(path, redactURLs)
			}
			return nil
		})
	}
}

func (m masks) redact(path string, clean func(string) (string, bool)) bool {
	data, err := files.Read(path, maxRedactedFile)
	if err != nil || m.hides(path) {
		return false
	}
	contents, changed := clean(string(data))
	// Through a link, what we read need not be in the project, and a copy would bring it in.
	if resolved, _ := filepath.EvalSymlinks(path); changed && resolved == path {
		m.redacted[path] = contents
	}
	return changed
}

func isConfig(path string, included []string) bool {
	return strings.HasPrefix(filepath.Base(path), "config") || slices.Contains(included, path)
}
