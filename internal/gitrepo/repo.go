// Package gitrepo reads a git repository's layout, configuration, index and ignore rules.
//
// It never runs git. A start of git costs as much as a third of a sandbox, and would act on
// configuration that an earlier guest may have written.
package gitrepo

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

const maxSmallFile = 16 << 20

// Repo is a work tree and its git folders, all with links resolved.
type Repo struct {
	WorkTree string `json:"work_tree"`
	// GitDir holds HEAD and the index. CommonDir holds the refs and the objects; they differ
	// in a linked work tree.
	GitDir    string `json:"git_dir"`
	CommonDir string `json:"common_dir"`
}

// FindTop gives the top of the work tree that holds a folder.
func FindTop(folder string) (string, bool) {
	start, err := os.Stat(folder)
	if err != nil {
		return "", false
	}
	for {
		dotGit := filepath.Join(folder, ".git")
		if info, err := os.Stat(dotGit); err == nil && (info.Mode().IsRegular() || isGitDir(dotGit)) {
			// Anybody can put a .git in /tmp.
			return folder, slices.Contains([]int{0, os.Geteuid(), files.OwnerOf(start).UID}, files.OwnerOf(info).UID)
		}
		if folder == "/" {
			return "", false
		}
		folder = filepath.Dir(folder)
	}
}

func isGitDir(folder string) bool { return files.Exists(filepath.Join(folder, "HEAD")) }

// readPointer resolves a file that holds a path, relative to the file's own folder.
func readPointer(file, prefix string) string {
	data, _ := files.Read(file, maxSmallFile)
	path, ok := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	if !ok || path == "" {
		return ""
	}
	return resolve(filepath.Dir(file), path)
}

func resolve(base, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	if !files.Exists(path) {
		return ""
	}
	return files.Resolve(filepath.Clean(path))
}

// Open gives the repository of a work tree, followed by its submodules. It gives none if
// there is no repository.
func Open(top string) ([]Repo, error) {
	dotGit := filepath.Join(top, ".git")
	info, err := os.Stat(dotGit)
	if err != nil {
		return nil, nil //nolint:nilerr // Not every project uses git.
	}
	repo := Repo{WorkTree: top, GitDir: resolve(top, ".git")}
	if !info.IsDir() {
		repo.GitDir = readPointer(dotGit, "gitdir: ")
	}
	if repo.GitDir == "" || !isGitDir(repo.GitDir) {
		return nil, nil
	}
	repo.CommonDir = repo.GitDir
	if common := readPointer(filepath.Join(repo.GitDir, "commondir"), ""); common != "" {
		repo.CommonDir = common
	}
	if err := repo.checkOwnership(); err != nil {
		return nil, err
	}
	repos := []Repo{repo}
	for _, gitDir := range moduleDirs(filepath.Join(repo.GitDir, "modules"), 0) {
		if workTree := configuredWorkTree(gitDir); files.Within(top, workTree) {
			repos = append(repos, Repo{WorkTree: workTree, GitDir: gitDir, CommonDir: gitDir})
		}
	}
	return repos, nil
}

// checkOwnership makes sure that a git folder outside the work tree points back at it.
// Otherwise a file in a downloaded project could bring any repository into the sandbox.
func (r Repo) checkOwnership() error {
	linked := filepath.Dir(r.GitDir) == filepath.Join(r.CommonDir, "worktrees")
	switch {
	case files.Within(r.WorkTree, r.GitDir) && files.Within(r.WorkTree, r.CommonDir):
	case linked && readPointer(filepath.Join(r.GitDir, "gitdir"), "") == filepath.Join(r.WorkTree, ".git"):
	case linked:
		return fmt.Errorf("%s does not know %s as its work tree; if it is one, run: git worktree repair", r.CommonDir, r.WorkTree)
	case r.GitDir != r.CommonDir || configuredWorkTree(r.GitDir) != r.WorkTree:
		return fmt.Errorf("the project's .git leads to %s, which does not point back; if that is its repository, run: git config core.worktree %q",
			r.CommonDir, r.WorkTree)
	}
	return nil
}

func configuredWorkTree(gitDir string) string {
	if path := readConfig(filepath.Join(gitDir, "config")).Get("core.worktree"); path != "" {
		return resolve(gitDir, path)
	}
	return ""
}

// moduleDirs finds the git folders of submodules, whose names may have slashes in them.
func moduleDirs(folder string, depth int) []string {
	const deepest = 32
	// A link here could lead to any repository of the user's.
	if !files.Exists(folder) || files.Resolve(folder) != folder {
		return nil
	}
	var found []string
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if !entry.IsDir() || depth > deepest {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		if isGitDir(path) {
			found, path = append(found, path), filepath.Join(path, "modules")
		}
		found = append(found, moduleDirs(path, depth+1)...)
	}
	return found
}

// GitDirsIn lists a git folder with those of its linked work trees and of all their submodules.
func GitDirsIn(commonDir string) []string {
	return slices.Concat([]string{commonDir}, moduleDirs(filepath.Join(commonDir, "worktrees"), 0), moduleDirs(filepath.Join(commonDir, "modules"), 0))
}

// Alternates lists the other repositories' object folders that this one borrows from.
func (r Repo) Alternates() []string {
	var found []string
	for queue := []string{filepath.Join(r.CommonDir, "objects")}; len(queue) > 0; queue = queue[1:] {
		list, _ := files.Read(filepath.Join(queue[0], "info", "alternates"), maxSmallFile)
		for line := range strings.Lines(string(list)) {
			if path := resolve(queue[0], strings.TrimSpace(line)); filepath.Base(path) == "objects" && path != queue[0] && !slices.Contains(found, path) {
				found, queue = append(found, path), append(queue, path)
			}
		}
	}
	return found
}

// StatePaths lists the files and folders that say what is checked out and where each ref
// points, in the order in which to read them while git may be writing.
func (r Repo) StatePaths() []string {
	paths := []string{
		filepath.Join(r.CommonDir, "refs"), filepath.Join(r.CommonDir, "packed-refs"), filepath.Join(r.CommonDir, "reftable"),
		filepath.Join(r.GitDir, "HEAD"), filepath.Join(r.GitDir, "index"),
	}
	if r.GitDir != r.CommonDir {
		paths = append(paths, filepath.Join(r.GitDir, "reftable"))
	}
	return paths
}

// Unfinished names the operation that a git folder is in the middle of, or gives "".
func Unfinished(gitDir string) string {
	for _, mark := range [][2]string{
		{"rebase-merge", "a rebase"}, {"rebase-apply", "a rebase"}, {"MERGE_HEAD", "a merge"}, {"CHERRY_PICK_HEAD", "a cherry-pick"}, {"REVERT_HEAD", "a revert"},
	} {
		// Not a device: in an overlay's upper layer that marks a deletion.
		if info, err := os.Lstat(filepath.Join(gitDir, mark[0])); err == nil && info.Mode()&os.ModeDevice == 0 {
			return mark[1]
		}
	}
	return ""
}

// SharedIndexes lists the files in a git folder that hold most of a split index.
func SharedIndexes(gitDir string) []string {
	var paths []string
	for _, name := range files.List(gitDir) {
		if IsSharedIndex(name) {
			paths = append(paths, filepath.Join(gitDir, name))
		}
	}
	return paths
}

// IsSharedIndex reports whether a name in a git folder is that of a part of a split index.
func IsSharedIndex(name string) bool { return strings.HasPrefix(name, "sharedindex.") }

// Manages reports whether a name in a git folder is git's own bookkeeping: objects, refs, the
// index, logs, locks and notes of a command in progress. All else may be something that git obeys.
func Manages(name string) bool {
	return slices.Contains([]string{
		"HEAD", "index", "refs", "packed-refs", "reftable", "objects", "logs", "rr-cache", "rebase-merge", "rebase-apply", "sequencer",
		"gc.log", "gc.pid", "gitk.cache", "AUTO_MERGE", "MERGE_MODE", "MERGE_RR", "MERGE_AUTOSTASH",
	}, name) || IsSharedIndex(name) ||
		slices.ContainsFunc([]string{"_HEAD", "MSG", ".lock"}, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) ||
		strings.HasPrefix(name, "BISECT_") || strings.HasPrefix(name, "index.stash.")
}
