package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// InsideState is Paddock's state folder in a sandbox.
const InsideState = guestTemp + "/.paddock"

// Nested is a nested sandbox as the run that asked for it holds it. All of this runs in the
// parent, with the parent's rights, so the host never reads a tree that a guest wrote.
type Nested struct {
	state.Record
	// Notes say what was cut or hidden.
	Notes []string

	manager    *Manager
	claim      *state.Claim
	supervisor channel.Conversation
}

// CreateNested copies the project, and asks the host for a sandbox around the copy. o.Policy is the wish, resolved.
func (m *Manager) CreateNested(o Options, wish policy.Wish) (*Nested, error) {
	if !utf8.ValidString(o.Folder) {
		return nil, fmt.Errorf("the path %s is not UTF-8; rename the folder", text.Path(o.Folder))
	}
	// Before the copy is made. And a channel of bytes could not carry the claim that comes with the request itself.
	if answer, err := askSupervisor[nestAnswer](insideRequest{MayNest: true}); err != nil {
		return nil, err
	} else if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	claim, err := m.Store.Create()
	if err != nil {
		return nil, err
	}
	n := &Nested{manager: m, claim: claim, Record: state.Record{
		ID: claim.ID, Name: o.Name, Project: o.Project, Isolation: policy.Container, Command: text.Convert[text.Raw](o.Command),
	}}
	if o.Name != "" {
		err = m.Store.TakeName(o.Name, n.ID, m.needsName)
	}
	var trees []lentTree
	if err == nil {
		trees, err = n.copyProject(o.Policy)
	}
	if err == nil {
		err = n.ask(nestRequest{Wish: wish, Args: n.Command, Trees: trees})
	}
	if err != nil {
		if n.supervisor != nil {
			_ = n.supervisor.Close()
		}
		return nil, errors.Join(err, m.Store.Remove(n.ID, n.Name), claim.Release())
	}
	return n, nil
}

func (n *Nested) copyProject(p policy.Policy) (trees []lentTree, err error) {
	m, started := n.manager, time.Now()
	outside := func(path policy.Path) bool { return !files.Within(n.Project, path.Path) }
	p.Workspace, p.Read, p.Hide = policy.Copy, slices.DeleteFunc(slices.Clone(p.Read), outside), slices.DeleteFunc(slices.Clone(p.Hide), outside)
	repos, err := gitrepo.Open(n.Project)
	if err != nil {
		return nil, err
	}
	git := m.Host.GitUser().Settings(append(repos, gitrepo.Repo{})[0])
	// Only for the credentials that it finds in the project.
	view, err := m.Host.Build(hostview.Request{Policy: p, Project: n.Project, Repos: repos, Git: git})
	if err := cmp.Or(err, os.Mkdir(m.folders(n.ID).Scratch, 0o700)); err != nil {
		return nil, err
	}
	search := &workspace.Search{Project: n.Project, Cache: m.Store.Project(n.Project).SearchCache()}
	search.Confirm()
	space, err := workspace.Prepare(workspace.Request{
		Folders: m.folders(n.ID), Policy: p, Project: n.Project, Repos: repos, User: m.Host.GitUser(), Included: git.Included,
		Hidden: view.Hidden, Guest: files.Self(), Started: started, Search: search,
	})
	if err != nil {
		return nil, err
	}
	n.Workspace, n.Notes = space.Layout, view.Warnings
	for _, mount := range space.Mounts {
		trees = append(trees, lentTree{mount.Source, mount.Target})
	}
	files.AwaitClock(n.Workspace.Ready)
	return trees, nil
}

func (n *Nested) ask(request nestRequest) (err error) {
	if n.supervisor, err = DialInside(); err != nil {
		return err
	}
	claim, err := unix.FcntlInt(n.claim.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("dup", err)
	}
	var answer nestAnswer
	if err := cmp.Or(n.supervisor.Send(insideRequest{Nest: &request}), n.supervisor.Send(struct{}{}, os.NewFile(uintptr(claim), "claim"))); err != nil {
		return fmt.Errorf("cannot ask for a nested sandbox: %w", err)
	}
	if err := channel.Take(n.supervisor, &answer); err != nil {
		return fmt.Errorf("the sandbox's supervisor did not answer: %w", err)
	}
	if answer.Error != "" {
		return errors.New(answer.Error)
	}
	store := n.manager.Store
	if n.Notes = append(n.Notes, answer.Cuts...); n.Name == "" {
		n.Name = answer.Name
	}
	// The host's name for it works here too.
	return cmp.Or(store.TakeName(answer.Name, n.ID, n.manager.needsName), store.SaveNested(n.Record))
}

// keptOpen outlives a command, since the outcome follows.
type keptOpen struct{ channel.Conversation }

func (keptOpen) Close() error { return nil }

// Start runs the sandbox's one command.
func (n *Nested) Start(command channel.Command) (*channel.Process, error) {
	return channel.Start(keptOpen{n.supervisor}, command)
}

// Close keeps the changes, once the command has ended or failed to start.
func (n *Nested) Close() (NestedOutcome, error) {
	defer n.supervisor.Close()
	var outcome NestedOutcome
	err := channel.Take(n.supervisor, &outcome)
	if err != nil {
		outcome.End = state.End{Time: time.Now(), Cause: state.Failed, Status: channel.StatusSetupFailed}
		// The copy may not be back yet, so a later command collects it.
		return outcome, release(n.claim, fmt.Errorf("the sandbox's supervisor did not say how %s ended: %w", n.Name, err))
	}
	return outcome, release(n.claim, n.manager.finish(n.Record, outcome.End, func() {}))
}
