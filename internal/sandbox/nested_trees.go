package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// guestTemp is the one folder from which a guest can lend.
const guestTemp = "/tmp"

// lentTree is a folder that a sandbox hands to a nested one, and gets back afterwards.
type lentTree struct {
	// Source is in the lender's /tmp. Target is where the nested sandbox sees it.
	Source, Target string
}

func isBelowTemp(path string) bool {
	return filepath.Clean(path) == path && path != guestTemp && files.Within(guestTemp, path)
}

func (s *Sandbox) checkTrees(request nestRequest) error {
	trees, wish := request.Trees, request.Wish
	if len(trees) == 0 || len(trees) > 2 || trees[0].Target != wish.Project || !files.Within(wish.Project, filepath.Clean(wish.Folder)) ||
		len(trees) == 2 && (files.Within(trees[0].Target, trees[1].Target) || files.Within(trees[1].Target, trees[0].Target)) {
		return errors.New("a nested sandbox needs a copy of the project, and at most one of its git folder")
	}
	top, _ := s.outermost()
	for _, tree := range trees {
		if !isBelowTemp(tree.Source) {
			return fmt.Errorf("%s is not a folder in %s", text.Path(tree.Source), guestTemp)
		}
		if !isBelowTemp(tree.Target) && (filepath.Clean(tree.Target) != tree.Target || !files.WithinAny(top.Workspace.Roots, tree.Target)) {
			return fmt.Errorf("%s cannot be a nested sandbox's project; change to the project, or to a folder in %s", text.Path(tree.Target), guestTemp)
		}
	}
	return nil
}

// borrow moves the trees to where the guest cannot swap them for links. The caller must call
// giveBack, also after an error. A tree that cannot go back goes with the guest's scratch folder.
func (s *Sandbox) borrow(n *nest, trees []lentTree) (giveBack func(), err error) {
	var undo []func()
	giveBack = func() {
		for _, step := range undo {
			step()
		}
	}
	for i, tree := range trees {
		folder, err := s.openInTemp(filepath.Dir(tree.Source))
		name, held := filepath.Base(tree.Source), n.scratch+"-tree"+strconv.Itoa(i)
		if err == nil {
			undo = append(undo, func() {
				_ = unix.Renameat2(unix.AT_FDCWD, held, folder, name, unix.RENAME_NOREPLACE)
				unix.Close(folder)
			})
			err = unix.Renameat(folder, name, unix.AT_FDCWD, held)
		}
		// Only now, when it can no longer change.
		if info, statErr := os.Lstat(held); err == nil && (statErr != nil || !info.IsDir()) {
			err = unix.ENOTDIR
		}
		if err != nil {
			return giveBack, fmt.Errorf("cannot take the folder %s, which must be reached with no link: %w", text.Path(tree.Source), err)
		}
		n.trees = append(n.trees, isolation.Mount{Kind: isolation.Private, Source: held, Target: tree.Target})
	}
	return giveBack, nil
}

func (s *Sandbox) openInTemp(path string) (int, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	temp, err := unix.Open(filepath.Join(s.scratch(), isolation.TempFolder), flags|unix.O_NOFOLLOW, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(temp)
	rest, _ := files.Below(guestTemp, path)
	return unix.Openat2(temp, rest, &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV})
}
