// Package workspace sets up the project as a guest sees it, and finds out afterwards what
// the guest did to it.
package workspace

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Layout is all that Capture must know, also when it runs in another process after a crash.
type Layout struct {
	Mode policy.Workspace `json:"mode"`
	// Roots are the project and, if it lies outside, its git folder.
	Roots []string       `json:"roots"`
	Repos []gitrepo.Repo `json:"repos,omitempty"`
	// Started is before the guest could see any file; Ready is after the last one was copied.
	Started time.Time `json:"started"`
	Ready   time.Time `json:"ready"`
	// Hidden paths are left out, and Redacted files have their credentials removed.
	Hidden   []text.Raw `json:"hidden,omitempty"`
	Redacted []text.Raw `json:"redacted,omitempty"`
	// Covered paths have another mount on top.
	Covered []string `json:"covered,omitempty"`
	// Obeyed are the policy's files, in the project or not.
	Obeyed []text.Raw `json:"obeyed,omitempty"`
}

// Folders are where a workspace is stored.
type Folders struct {
	// Sandbox outlasts the run; Scratch is what the guest writes to.
	Sandbox, Scratch string
}

func (f Folders) layer(root int) string    { return filepath.Join(f.Sandbox, "start"+strconv.Itoa(root)) }
func (f Folders) manifest(root int) string { return f.layer(root) + ".manifest" }
func (f Folders) written(root int) string  { return changes.FilesFolder(f.Scratch, root) }

// Request describes the workspace to prepare.
type Request struct {
	Folders
	Policy  policy.Policy
	Project string
	Repos   []gitrepo.Repo
	User    gitrepo.User
	// Included are the files that git's configuration includes.
	Included []string
	// Hidden are the paths that the view of the host hides, in the project or not.
	Hidden []string
	// Covered are the places of other mounts.
	Covered []string
	// Guest is the guest's id on the host.
	Guest   files.Owner
	Started time.Time
	Search  *Search
	// Relocated says that the guest will see a copy at its own path, and not at the project's.
	Relocated bool
}

// Workspace is a prepared workspace.
type Workspace struct {
	Layout
	Mounts []isolation.Mount
	// Secrets are the files that were hidden because of their names.
	Secrets []string
}

func newWorkspace(request Request) *Workspace {
	w := &Workspace{Layout: Layout{
		Mode: request.Policy.Workspace, Roots: []string{request.Project}, Repos: request.Repos, Started: request.Started, Ready: request.Started,
		Obeyed: text.Convert[text.Raw](request.Policy.Obeyed()),
	}}
	if len(w.Repos) > 0 && !files.Within(request.Project, w.Repos[0].CommonDir) {
		w.Roots = append(w.Roots, w.Repos[0].CommonDir)
	}
	return w
}

// Concealed gives the paths that a workspace would hide, or show only without their credentials.
func Concealed(request Request) ([]text.Raw, error) {
	w := newWorkspace(request)
	request.Search.Confirm()
	_, err := w.findMasks(request)
	return slices.Concat(w.Hidden, w.Redacted), err
}

// Prepare builds the workspace. It writes nothing in the project.
func Prepare(request Request) (*Workspace, error) {
	w := newWorkspace(request)
	w.Covered = slices.DeleteFunc(slices.Clone(request.Covered), func(path string) bool { return !files.WithinAny(w.Roots, path) })
	masks, err := w.findMasks(request)
	if err != nil {
		return nil, err
	}
	if request.Relocated {
		w.repoint(request, masks)
	}
	for root := range w.Roots {
		switch w.Mode {
		case policy.Direct:
			err = w.prepareDirect(request, root, masks)
		case policy.Copy:
			err = w.prepareCopy(request, root, masks)
		default:
			err = w.prepareOverlay(request, root, masks)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot prepare the workspace: %w", err)
		}
	}
	return w, nil
}

func (w *Workspace) prepareOverlay(request Request, root int, masks masks) error {
	layer, err := w.buildLayer(request, root, masks)
	if err != nil {
		return err
	}
	mount := isolation.Mount{
		Kind: isolation.Overlay, Source: w.Roots[root], Target: w.Roots[root],
		Layer: layer.folder, Upper: request.written(root), Work: filepath.Join(request.Scratch, "work"+strconv.Itoa(root)),
	}
	w.Mounts = append(w.Mounts, mount)
	if err := cmp.Or(request.Guest.Mkdir(mount.Upper, layer.mode), request.Guest.Mkdir(mount.Work, 0o700)); err != nil {
		return err
	}
	// An overlay mounts without these attributes, and then fails in odd ways.
	if err := unix.Setxattr(mount.Work, "user.paddock", nil, 0); err != nil {
		return noOverlay(request.Sandbox, err)
	}
	return nil
}

func noOverlay(folder string, err error) error {
	return &isolation.OverlayError{Kind: isolation.Overlay, Err: fmt.Errorf("the file system of %s cannot hold an overlay (%w)", folder, err)}
}

func (w *Workspace) prepareDirect(request Request, root int, masks masks) error {
	through := func(kind isolation.MountKind, source, target string) {
		// Never through a link, which an earlier guest may have made.
		if resolved, _ := filepath.EvalSymlinks(target); resolved == target && files.Within(w.Roots[root], target) && !masks.hides(target) {
			w.Mounts = append(w.Mounts, isolation.Mount{Kind: kind, Source: source, Target: target})
		}
	}
	through(isolation.Direct, w.Roots[root], w.Roots[root])
	protected := slices.Concat([]string{filepath.Join(request.Project, policy.ProjectFile)}, request.Included, resolveAll(request.Policy.Obeyed()))
	for _, repo := range w.Repos {
		if repo.GitDir != filepath.Join(repo.WorkTree, ".git") {
			protected = append(protected, filepath.Join(repo.WorkTree, ".git"))
		}
		if hooks := request.User.Hooks(repo); !files.Within(hooks, repo.WorkTree) {
			protected = append(protected, hooks)
		}
	}
	if len(w.Repos) > 0 {
		for _, gitDir := range gitrepo.GitDirsIn(w.Repos[0].CommonDir) {
			// A mount point cannot be renamed, so the guest cannot swap the folder for one of its own.
			if gitDir != w.Roots[root] {
				through(isolation.Direct, gitDir, gitDir)
			}
			for _, name := range []string{"hooks", "config", "config.worktree", "commondir"} {
				protected = append(protected, filepath.Join(gitDir, name))
			}
		}
	}
	slices.Sort(protected)
	for _, path := range slices.Compact(protected) {
		if _, redacted := masks.redacted[path]; !redacted {
			through(isolation.Shared, path, path)
		}
	}
	for i, path := range text.Convert[string](w.Redacted) {
		standIn := filepath.Join(request.layer(root), strconv.Itoa(i))
		// Git must be able to append to its logs, so those get a copy that it can write.
		kind, owner := isolation.Shared, files.Self()
		if !isConfig(path, request.Included) {
			kind, owner = isolation.Private, request.Guest
		}
		if err := cmp.Or(files.Copy(standIn, masks.reader(path), 0o644), owner.Give(standIn)); err != nil {
			return err
		}
		through(kind, standIn, path)
	}
	return nil
}
