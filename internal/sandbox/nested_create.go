package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// nest is what a nested sandbox has beyond its Options.
type nest struct {
	parent *Sandbox
	// scratch takes its writes. It lies in the parent's, and so counts against that one's disk limit.
	scratch string
	trees   []isolation.Mount
}

// sight is what a sandbox sees of the host, which bounds what those nested in it do.
type sight struct {
	request hostview.Request
	mounts  []isolation.Mount
	hidden  []string
}

// scratch gives the folder below which the guest writes.
func (s *Sandbox) scratch() string {
	if s.options.nest != nil {
		return s.options.nest.scratch
	}
	return s.manager.folders(s.ID).Scratch
}

func (s *Sandbox) nestedOptions(name string, request nestRequest) (Options, []string, error) {
	if err := s.checkTrees(request); err != nil {
		return Options{}, nil, err
	}
	if len(request.Args) == 0 {
		return Options{}, nil, errors.New("no command came")
	}
	wish, err := request.Wish.Resolve()
	if err != nil {
		return Options{}, nil, err
	}
	// In the project, the copy shows and hides what it should.
	inProject := func(path policy.Path) bool { return files.Within(request.Wish.Project, path.Path) }
	wish.Read, wish.Hide = slices.DeleteFunc(wish.Read, inProject), slices.DeleteFunc(wish.Hide, inProject)
	nested, cuts := s.options.Policy.Nest(wish, s.shows)
	return Options{
		Place: Place{Folder: request.Wish.Folder, Project: request.Wish.Project}, Policy: nested, Name: name,
		Command: text.Convert[string](request.Args), nest: &nest{parent: s, scratch: filepath.Join(s.scratch(), "nested-"+name)},
	}, cuts, nil
}

// shows reports whether a path below one that the policy reads is in view, with no link on the way.
func (s *Sandbox) shows(read, path string) bool {
	rest, _ := files.Below(read, path)
	source := filepath.Join(files.Resolve(read), rest)
	if resolved, _ := filepath.EvalSymlinks(source); resolved != source || files.WithinAny(s.sight.hidden, source) {
		return false
	}
	// A guest may be able to write to the project, and so to make a link after this check.
	top, _ := s.outermost()
	return !files.WithinAny(top.Workspace.Roots, source)
}

// placeIn completes a nested sandbox's spec. Whoever clears up after a parent first waits for its children.
func (n *nest) placeIn(spec *isolation.Spec) {
	spec.Parent = n.parent.guest
	for outer := n.parent; outer != nil; outer = outer.parent() {
		spec.Trail = io.MultiWriter(spec.Trail, outer.claim)
	}
}

// stored gives the record to save. A nested sandbox's project is a folder in its parent, not the host's.
func (s *Sandbox) stored() state.Record {
	record := s.Record
	if parent := s.parent(); parent != nil {
		record.Project = parent.ID + ":" + record.Project
	}
	return record
}

// prepareNested is prepare for a nested sandbox. It reads nothing in the trees that were lent.
func (s *Sandbox) prepareNested(plain bool) (isolation.Filesystem, error) {
	n, owner := s.options.nest, s.boundary.Identity().Outside
	outer := n.parent.sight
	request := outer.request
	request.Policy, request.Agent, request.Plain, request.ForeignFiles = s.options.Policy, hostview.Program{}, plain || request.Plain, true
	view, err := s.manager.Host.Build(request)
	if err != nil {
		return isolation.Filesystem{}, err
	}
	inTree := func(path string) bool {
		return slices.ContainsFunc(n.trees, func(tree isolation.Mount) bool { return files.Within(tree.Target, path) })
	}
	// The host may have changed since the parent started. And a link in a tree could lead a mount astray.
	view.Mounts = slices.DeleteFunc(view.Mounts, func(m isolation.Mount) bool {
		return inTree(m.Target) || !slices.ContainsFunc(outer.mounts, func(seen isolation.Mount) bool { return files.Within(seen.Source, m.Source) })
	})
	view.Hidden = append(view.Hidden, outer.hidden...)
	s.sight = sight{request, view.Mounts, view.Hidden}
	s.addHelp(&view)
	s.dropSecrets(&view)
	if err := cmp.Or(files.RemoveAll(n.scratch), owner.Mkdir(n.scratch, 0o700), os.Mkdir(s.manager.folders(s.ID).Scratch, 0o700)); err != nil {
		return isolation.Filesystem{}, err
	}
	certificates, err := s.stores.Create(n.scratch)
	if err != nil {
		return isolation.Filesystem{}, err
	}
	var filled []string
	for _, tree := range n.trees {
		filled = append(filled, tree.Source)
	}
	// With no roots, nothing on the host looks for changes.
	s.Workspace.Mode, s.Workspace.Ready = policy.Copy, s.Workspace.Started
	s.env = hostview.SetEnv(view.Env, append(s.networkEnv(), "PADDOCK_SANDBOX="+s.ID)...)
	s.disk = limits.NewDisk([]string{n.scratch}, filled)
	view.Mounts = slices.Concat(view.Mounts, n.trees, certificates)
	return view.Filesystem, nil
}

// dropSecrets is conceal for a sandbox that does not even get the placeholders.
func (s *Sandbox) dropSecrets(view *hostview.View) {
	top, _ := s.outermost()
	top.conceal(view)
	for _, secret := range top.gateway.Secrets {
		for _, generated := range []map[string]string{view.Files, view.HomeFiles} {
			for path, contents := range generated {
				generated[path] = strings.ReplaceAll(contents, secret.Placeholder, "")
			}
		}
	}
}

// nestQueue has each request wait in the parent's queue, which has the ways to a person.
func (s *Sandbox) nestQueue() error {
	outer := s.parent().queue
	s.log.Add(audit.Event{Kind: audit.Nested, Name: s.Name, Reason: "it runs inside " + s.parent().ID})
	s.queue.Remember = func(string) error { return nil }
	if own := s.queue.Policy.Timeout; own == 0 || own == outer.Policy.Timeout {
		// The parent's time runs out first, and says so.
		s.queue.Policy.Timeout = cmp.Or(outer.Policy.Timeout, approval.UsualTimeout) + time.Minute
	}
	s.queue.AskAlso(func(ctx context.Context, r approval.Request) (approval.Answer, error) {
		return outer.Ask(ctx, policy.Verdict{
			Action: policy.Ask, Rule: r.Rule, Reason: "in the nested sandbox " + s.Name + ": " + r.Reason, Scope: r.Scope,
			Fixed: !slices.Contains(r.Choices, approval.Always),
		}, r), nil
	})
	return nil
}

// serveNestedControl only stops the sandbox. Its requests are listed by the outermost one.
func (s *Sandbox) serveNestedControl() {
	for {
		conn, err := s.control.AcceptUnix()
		if err != nil {
			return
		}
		go func() {
			client := channel.FromConn(conn)
			defer client.Close()
			var request controlRequest
			switch err := channel.Take(client, &request); {
			case err != nil:
			case request.Stop:
				s.Stop(state.Stopped, unix.SIGTERM)
			case request.Command != nil:
				_ = client.Send(channel.Started{Failure: &channel.Failure{Reason: "a nested sandbox takes no further commands"}})
			case request.Queue != nil && request.Queue.Answer != nil:
				_ = client.Send(queueReply{Error: "a nested sandbox's requests wait with its parent; `paddock requests` lists them"})
			}
		}()
	}
}
