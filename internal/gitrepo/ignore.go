package gitrepo

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Ignore applies the ignore rules that are on the host. It does not know what is tracked.
type Ignore struct {
	repos []Repo
	user  User
	// folders holds the rules that apply directly in each folder seen so far.
	folders map[string]*folderRules
}

type folderRules struct {
	ignored bool
	// rules are in rising order of precedence.
	rules []rule
}

type rule struct {
	base, pattern                 string
	anchored, folderOnly, negated bool
}

// NewIgnore reads the rules of a repository and its submodules as they are needed.
func NewIgnore(repos []Repo, user User) *Ignore {
	return &Ignore{repos: repos, user: user, folders: map[string]*folderRules{}}
}

// Matches reports whether the rules exclude an absolute path.
func (i *Ignore) Matches(path string, isFolder bool) bool {
	if _, _, ok := innermost(i.repos, path); !ok {
		return false
	}
	parent := i.folder(filepath.Dir(path))
	if parent.ignored {
		return true
	}
	for _, r := range slices.Backward(parent.rules) {
		subject := filepath.Base(path)
		if r.anchored {
			subject, _ = files.Below(r.base, path)
		}
		if (isFolder || !r.folderOnly) && doublestar.MatchUnvalidated(r.pattern, subject) {
			return !r.negated
		}
	}
	return false
}

func (i *Ignore) folder(path string) *folderRules {
	if known, ok := i.folders[path]; ok {
		return known
	}
	found := &folderRules{}
	if top := slices.IndexFunc(i.repos, func(r Repo) bool { return r.WorkTree == path }); top >= 0 {
		repo := i.repos[top]
		found.rules = append(readRules(path, i.user.Settings(repo).Excludes), readRules(path, filepath.Join(repo.CommonDir, "info", "exclude"))...)
	} else {
		found.ignored, found.rules = i.Matches(path, true), i.folder(filepath.Dir(path)).rules
	}
	// Git does not follow a link to a .gitignore.
	own := filepath.Join(path, ".gitignore")
	if !found.ignored {
		if info, err := os.Lstat(own); err == nil && info.Mode().IsRegular() {
			found.rules = slices.Concat(found.rules, readRules(path, own))
		}
	}
	i.folders[path] = found
	return found
}

func readRules(base, file string) []rule {
	data, _ := files.Read(file, maxSmallFile)
	var rules []rule
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		pattern := strings.TrimRight(line, " ")
		if strings.HasSuffix(pattern, `\`) && pattern != line {
			pattern += " "
		}
		if pattern == "" || pattern[0] == '#' {
			continue
		}
		r := rule{base: base}
		pattern, r.negated = strings.CutPrefix(pattern, "!")
		pattern, r.folderOnly = strings.CutSuffix(pattern, "/")
		r.anchored = strings.Contains(pattern, "/")
		r.pattern = translate(strings.TrimPrefix(pattern, "/"))
		rules = append(rules, r)
	}
	return rules
}

// translate turns a pattern of git's into one of doublestar's: braces mean nothing to git,
// and a final "/**" matches only what is inside.
func translate(pattern string) string {
	if strings.HasSuffix(pattern, "/**") {
		pattern += "/*"
	}
	return strings.NewReplacer(`\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`,
		"[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z", "[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9").Replace(pattern)
}

func matches(pattern, subject string) bool {
	return doublestar.MatchUnvalidated(translate(pattern), subject)
}
