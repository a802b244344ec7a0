package changes

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	heldGit    = "git obeys or runs it"
	heldPolicy = "it is Paddock's policy"
	heldShell  = "a shell may run it on entering the folder"
	heldEditor = "an editor may run it"
	heldAgent  = "an agent obeys it"
	heldSetID  = "it is setuid or setgid"
	heldLink   = "it links out of the project"
	heldOwn    = "Paddock runs it"
	heldClosed = "the next sandbox could not be kept from the keys in a folder that you cannot list"
	heldMasked = "it replaces what was hidden from the sandbox"
)

// trustedNames are files and folders, at any depth, that act on the host without being asked to.
var trustedNames = map[string][]string{
	heldGit: {
		".git", ".gitmodules", ".lfsconfig", ".githooks", ".husky", ".pre-commit-config.yaml",
		"lefthook.yml", ".lefthook.yml", "lefthook-local.yml", ".lefthook", ".hg", ".jj",
	},
	heldPolicy: {policy.ProjectFile},
	heldShell:  {".envrc", ".direnv", "mise.toml", ".mise.toml", "mise.local.toml"},
	heldEditor: {
		".vscode", ".idea", ".run", ".zed", ".helix", ".devcontainer", ".devcontainer.json",
		".exrc", ".vimrc", ".lvimrc", ".nvimrc", ".nvim.lua", ".dir-locals.el",
	},
	heldAgent: {
		".claude", ".codex", ".gemini", ".cursor", ".windsurf", ".continue", ".kiro", ".opencode", "opencode.json",
		".mcp.json", ".aider.conf.yml",
	},
}

// HeldByName reports whether a path is held in any project, whatever it contains.
func HeldByName(path string) bool {
	for _, names := range trustedNames {
		if slices.ContainsFunc(strings.Split(strings.ToLower(path), "/"), func(name string) bool { return slices.Contains(names, name) }) {
			return true
		}
	}
	return false
}

type classifier struct {
	*Set
	// reasons maps a name in lower case to why it is held.
	reasons map[string]string
	// gitTrusted are the paths that git is set up to run or to read as configuration.
	gitTrusted []string
	// linked maps what the host's links with trusted names lead to, the policy's files and the companions' places to the reason.
	linked map[string]string
	// heads holds the folders in which the guest put a file named HEAD.
	heads map[string]bool
}

// Classify marks the changes that git ignores and those that must be held, by the host's rules.
// folder has the new contents, hidden are the paths that the guest did not see, and obeyed the policy's files.
func (s *Set) Classify(folder string, repos []gitrepo.Repo, user gitrepo.User, hidden, obeyed []string) error {
	parents := s.parents()
	for _, parent := range parents {
		if parent >= 0 {
			s.Changes[parent].HasChildren = true
		}
	}
	if err := s.markIgnored(folder, repos, user); err != nil {
		return err
	}
	c := newClassifier(s, repos, user)
	for _, path := range obeyed {
		c.linked[path] = heldPolicy
		c.follow(path, heldPolicy)
	}
	displaced := make([]bool, len(s.Changes))
	for i := range s.Changes {
		change := &s.Changes[i]
		// A folder that makes way for a file takes its contents with it, so the diff must show them.
		if parent := parents[i]; parent >= 0 {
			above := s.Changes[parent]
			displaced[i] = displaced[parent] || !above.Ignored && (above.New.Kind == File || above.New.Kind == Link)
			change.Ignored = change.Ignored && !displaced[i]
		}
		change.Held = c.reason(*change)
		// What lies in a new folder cannot come without it.
		if parent := parents[i]; parent >= 0 && s.Changes[parent].Old.Kind != Folder {
			change.Held = cmp.Or(change.Held, s.Changes[parent].Held)
		}
	}
	// A folder cannot make way for a file while something in it stays.
	for i, change := range slices.Backward(s.Changes) {
		if parent := parents[i]; parent >= 0 && s.Changes[parent].New.Kind != Folder {
			s.Changes[parent].Held = cmp.Or(s.Changes[parent].Held, change.Held)
		}
	}
	c.classifyStaged(folder, hidden)
	return nil
}

func newClassifier(s *Set, repos []gitrepo.Repo, user gitrepo.User) classifier {
	c := classifier{Set: s, reasons: map[string]string{}, linked: map[string]string{}, heads: map[string]bool{}}
	for reason, names := range trustedNames {
		for _, name := range names {
			c.reasons[name] = reason
			c.follow(filepath.Join(s.Roots[0], name), reason)
		}
	}
	for _, program := range []string{companion.Name, companion.Server} {
		if path, err := companion.Path(program); err == nil {
			c.linked[path] = heldOwn
		}
	}
	for _, repo := range repos {
		hooks := user.Hooks(repo)
		c.gitTrusted = append(c.gitTrusted, repo.CommonDir)
		for _, included := range user.Settings(repo).Included {
			c.gitTrusted = append(c.gitTrusted, included)
			c.follow(included, heldGit)
		}
		if !files.Within(hooks, repo.WorkTree) {
			c.gitTrusted = append(c.gitTrusted, hooks)
		}
		c.follow(hooks, heldGit)
		entries, _ := os.ReadDir(hooks)
		for _, entry := range entries {
			if entry.Type()&os.ModeSymlink != 0 {
				c.follow(filepath.Join(hooks, entry.Name()), heldGit)
			}
		}
	}
	for _, change := range s.Changes {
		if path := s.HostPath(change); filepath.Base(path) == "HEAD" && change.New.Kind != None {
			c.heads[filepath.Dir(path)] = true
		}
	}
	return c
}

// follow notes each place that a trusted path leads through or to, also one where nothing is yet.
func (c classifier) follow(trusted, reason string) {
	const mostLinks = 40
	path := trusted
	for range mostLinks {
		resolved := filepath.Join(files.Resolve(filepath.Dir(path)), filepath.Base(path))
		for _, place := range []string{path, resolved} {
			if place != trusted && place != c.Roots[0] {
				c.linked[place] = reason
			}
		}
		target, err := os.Readlink(resolved)
		if err != nil {
			return
		}
		if path = filepath.Clean(target); !filepath.IsAbs(target) {
			path = filepath.Join(filepath.Dir(resolved), target)
		}
	}
}

func (c classifier) reason(change Change) string {
	path := c.HostPath(change)
	if change.Masked {
		return heldMasked
	}
	for name := range strings.SplitSeq(strings.ToLower(string(change.Path)), "/") {
		if reason, ok := c.reasons[name]; ok {
			return reason
		}
	}
	// A link in the place of a folder above a trusted path decides what that path is.
	redirects := func(trusted string) bool { return change.New.Kind == Link && files.Within(path, trusted) }
	for target, reason := range c.linked {
		if files.Within(target, path) || redirects(target) {
			return reason
		}
	}
	switch {
	case files.WithinAny(c.gitTrusted, path), slices.ContainsFunc(c.gitTrusted, redirects), c.makesBareRepository(path):
		return heldGit
	case strings.HasSuffix(strings.ToLower(path), ".code-workspace"):
		return heldEditor
	case change.New.Kind == File && change.New.Mode&0o6000 != 0:
		return heldSetID
	case change.Old.Kind == Folder && change.New.Kind == Folder && change.Old.Mode&^change.New.Mode&0o500 != 0:
		return heldClosed
	case change.New.Kind == Link && !c.staysInside(path, string(change.New.Target)):
		return heldLink
	}
	return ""
}

// makesBareRepository catches a git folder under any name: git, and so a shell's prompt, obeys
// the configuration of any folder that has a HEAD in it.
func (c classifier) makesBareRepository(path string) bool {
	folder, name := filepath.Dir(path), filepath.Base(path)
	return name == "HEAD" && (files.Exists(filepath.Join(folder, "config")) || files.Exists(filepath.Join(folder, "commondir"))) ||
		(name == "config" || name == "commondir") && (c.heads[folder] || files.Exists(filepath.Join(folder, "HEAD")))
}

// staysInside reports whether a link is sure to lead to a place in the project.
func (c classifier) staysInside(link, target string) bool {
	// After a name, ".." goes wherever that name has led, which may be through another link.
	named := false
	for part := range strings.SplitSeq(target, "/") {
		if part == ".." && named {
			return false
		}
		named = named || part != ".." && part != "." && part != ""
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(filepath.Dir(link), target)
	}
	// The way may also pass through a link that the host already has.
	for path := filepath.Clean(target); files.Within(c.Roots[0], path); path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			return files.Within(c.Roots[0], resolved)
		}
		if files.Exists(path) && path != link {
			return false
		}
	}
	return false
}
