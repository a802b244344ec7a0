package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// What Capture itself puts in the scratch folder, each followed by a number.
const (
	modesLog   = "modes"
	gitScratch = "git"
)

type capture struct {
	Layout
	Folders
	set     changes.Set
	gitDirs map[string]bool
	// reached maps each git folder that the guest wrote in to whether it saw only what is written.
	reached map[string]bool
	// doubtful are indexes of additions that may be files which the host has deleted.
	doubtful         []int
	special, tooLong int
}

// Capture keeps what the guest changed, if anything. The guest must have ended. After a crash
// it can be called again.
func Capture(layout Layout, folders Folders, user gitrepo.User) error {
	if layout.Mode == policy.Direct || changes.IsKept(folders.Sandbox) {
		return nil
	}
	c := &capture{Layout: layout, Folders: folders, gitDirs: map[string]bool{}, reached: map[string]bool{}}
	c.set = changes.Set{Roots: layout.Roots, Started: layout.Started}
	if len(layout.Repos) > 0 {
		for _, gitDir := range gitrepo.GitDirsIn(layout.Repos[0].CommonDir) {
			c.gitDirs[gitDir] = true
		}
	}
	for root := range layout.Roots {
		if err := c.captureRoot(root); err != nil {
			return err
		}
	}
	if c.special > 0 {
		c.note("%s cannot be brought back", text.Count(c.special, "socket or named pipe"))
	}
	if c.tooLong > 0 {
		c.note("%s longer than %d bytes cannot be brought back", text.Count(c.tooLong, "path"), MaxPath)
	}
	if len(c.set.Changes) == 0 && len(c.set.Work) == 0 && len(c.set.Notes) == 0 {
		return nil
	}
	if err := c.settleDoubts(); err != nil {
		return err
	}
	for root := range layout.Roots {
		if err := os.Rename(c.written(root), changes.FilesFolder(c.Sandbox, root)); err != nil && !files.Missing(err) {
			return err
		}
	}
	if err := c.set.Classify(c.Sandbox, layout.Repos, user, text.Convert[string](layout.Hidden), text.Convert[string](layout.Obeyed)); err != nil {
		return err
	}
	return c.set.Keep(c.Sandbox)
}

// ClearTemporary removes all in the scratch folder that Capture does not need.
func ClearTemporary(folders Folders) error {
	var paths []string
	for _, name := range files.List(folders.Scratch) {
		if kind := strings.TrimRight(strings.TrimSuffix(name, ".done"), "0123456789"); kind != "files" && kind != modesLog && kind != gitScratch {
			paths = append(paths, filepath.Join(folders.Scratch, name))
		}
	}
	return files.RemoveScratch(paths...)
}

// ClearLayers removes what only Capture needed. A Capture that follows finds nothing to do.
func ClearLayers(layout Layout, folders Folders) error {
	var paths []string
	for root := range layout.Roots {
		// By one rename, since half a copy would look like a guest that deleted the other half.
		if err := os.Rename(folders.written(root), folders.written(root)+".done"); err != nil && !files.Missing(err) {
			return err
		}
		paths = append(paths, folders.layer(root), folders.manifest(root))
	}
	return files.RemoveScratch(paths...)
}

func (c *capture) captureRoot(root int) error {
	folder := c.written(root)
	if moved := changes.FilesFolder(c.Sandbox, root); files.Exists(moved) {
		folder = moved
	}
	if !files.Exists(folder) {
		return nil
	}
	written, err := openWritten(folder, filepath.Join(c.Scratch, modesLog+strconv.Itoa(root)))
	if err != nil {
		return err
	}
	defer written.root.Close()
	host, err := os.OpenRoot(c.Roots[root])
	if err != nil {
		return fmt.Errorf("the project is no longer there (%w); put it back, and the changes can be reviewed", err)
	}
	defer host.Close()
	s := &scanner{capture: c, root: root, host: host, written: written}
	if c.Mode == policy.Copy {
		if s.copied, err = readManifest(c.manifest(root)); err != nil {
			return err
		}
	}
	if err := s.scanTop(); err != nil {
		return err
	}
	for i, repo := range c.Repos {
		if _, reached := c.reached[repo.CommonDir]; reached && files.Within(c.Roots[root], repo.CommonDir) {
			if err := s.captureCommits(repo, i); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *capture) note(format string, args ...any) {
	const mostNotes = 20
	if len(c.set.Notes) < mostNotes {
		c.set.Notes = append(c.set.Notes, text.Raw(fmt.Sprintf(format, args...)))
	}
}

// settleDoubts marks an addition as stale if git tracked that path at the start.
func (c *capture) settleDoubts() error {
	var paths []string
	for _, i := range c.doubtful {
		paths = append(paths, c.set.HostPath(c.set.Changes[i]))
	}
	tracked, err := gitrepo.Tracked(c.Repos, paths, func(repo gitrepo.Repo) string { return c.pinned(repo.GitDir) })
	for n, i := range c.doubtful {
		c.set.Changes[i].Stale = c.set.Changes[i].Stale || tracked[paths[n]] != ""
	}
	return err
}
