package commits

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
)

// Host is the project whose repositories are changed.
type Host struct {
	Project string
	// Lock is the project's lock, which git keeps held for as long as it runs.
	Lock *os.File
}

// hostRepo is one of the host's repositories, with its refs as they were when it was opened.
type hostRepo struct {
	git
	refs
	repo gitrepo.Repo
}

// open sets git up to work on the repository's own refs, index and objects, but with our
// configuration. The repository's may name programs to run, and an earlier guest with a direct
// workspace may have written it.
func (h Host) open(repo gitrepo.Repo) (*hostRepo, error) {
	r := &hostRepo{repo: repo, git: git{gitDir: repo.GitDir, workTree: repo.WorkTree, lock: h.Lock}}
	info, err := os.Stat(repo.GitDir)
	if err != nil {
		return nil, err
	}
	if !files.Exists(repo.WorkTree) {
		r.workTree = repo.GitDir
	}
	if owner := files.OwnerOf(info); os.Geteuid() == 0 && owner.UID != 0 && canReach(owner, repo.GitDir) {
		r.owner = &syscall.Credential{Uid: uint32(owner.UID), Gid: uint32(owner.GID)}
	}
	if r.program, err = findGit(h.Project); err != nil {
		return nil, err
	}
	if r.commonDir, err = r.makeCommonDir(); err != nil {
		return nil, err
	}
	config := strings.NewReader(storageConfig(repo, "core.sharedrepository", "core.ignorecase", "core.splitindex", "index.version"))
	err = cmp.Or(os.Chmod(r.commonDir, 0o755), files.Copy(filepath.Join(r.commonDir, "config"), config, 0o644))
	for _, name := range []string{"objects", "refs", "shallow"} {
		err = cmp.Or(err, os.Symlink(filepath.Join(repo.CommonDir, name), filepath.Join(r.commonDir, name)))
	}
	if err == nil {
		r.refs, err = r.readRefs()
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// makeCommonDir uses one folder beside the lock, so that what a kill leaves there is cleared next time.
func (r *hostRepo) makeCommonDir() (string, error) {
	if r.owner != nil {
		// Another user cannot read the state folder.
		return os.MkdirTemp("/tmp", "paddock-git-")
	}
	folder := filepath.Join(filepath.Dir(r.lock.Name()), "git")
	return folder, cmp.Or(files.RemoveAll(folder), os.Mkdir(folder, 0o700))
}

func (r *hostRepo) close() { _ = files.RemoveAll(r.commonDir) }

// canReach reports whether a user can get to a folder. If not, as with an archive that root has
// unpacked in its own home, that user has no say in it either.
func canReach(user files.Owner, folder string) bool {
	for ; folder != "/"; folder = filepath.Dir(folder) {
		if info, err := os.Stat(folder); err == nil && files.OwnerOf(info).UID != user.UID && info.Mode()&0o011 == 0 {
			return false
		}
	}
	return true
}

// branchesInUse gives the branches that some work tree has checked out, or is rebasing.
func (r *hostRepo) branchesInUse() (map[string]bool, error) {
	inUse := map[string]bool{r.head.Branch: true}
	gitDirs := []string{r.repo.CommonDir}
	for _, name := range files.List(filepath.Join(r.repo.CommonDir, "worktrees")) {
		gitDirs = append(gitDirs, filepath.Join(r.repo.CommonDir, "worktrees", name))
	}
	var errs []error
	for _, gitDir := range gitDirs {
		for _, name := range []string{"rebase-merge/head-name", "rebase-apply/head-name"} {
			branch, _ := files.Read(filepath.Join(gitDir, name), maxNoteFile)
			inUse[strings.TrimSpace(string(branch))] = true
		}
		if other := r.git; gitDir != r.gitDir && files.Exists(filepath.Join(gitDir, "HEAD")) {
			other.gitDir = gitDir
			branch, err := other.ask("symbolic-ref", "--quiet", "HEAD")
			inUse[branch], errs = true, append(errs, err)
		}
	}
	return inUse, errors.Join(errs...)
}

// contains reports whether the history of a commit has another in it.
func (r *hostRepo) contains(commit, other string) bool {
	if commit == "" || commit == other {
		return commit == other
	}
	_, err := r.run("merge-base", "--is-ancestor", other, commit)
	return err == nil
}
