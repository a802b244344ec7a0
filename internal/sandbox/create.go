package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

var errGuessedWrong = errors.New("the project has other files to hide than it had")

// Options describe a sandbox to create.
type Options struct {
	Place
	Policy policy.Policy
	// Name is optional, and so is an ID in the place of a random one.
	Name, ID string
	// Command is what `ls` shows.
	Command []string
	// Agent is nil for a run without a profile.
	Agent *policy.Agent

	// UsualShell says that Command is only the host's shell, for which an image's own stands in.
	UsualShell bool
	// Step is set for a step of a build. It does not see the project, and Folder is a path in its image.
	Step *Step
	// Bare is set for a sandbox without a project. Place is then not used.
	Bare *Bare

	image *image.Image
	// nest is nil unless another sandbox has asked for this one.
	nest *nest
}

// Create starts a sandbox with nothing running in it. If any control cannot be had, it fails.
func (m *Manager) Create(o Options) (*Sandbox, error) {
	started := time.Now()
	if o.Bare != nil {
		o.Place = Place{Folder: hostview.BareHome, Project: NoProject}
	}
	if !utf8.ValidString(o.Folder) {
		return nil, fmt.Errorf("the path %s is not UTF-8; rename the folder", text.Path(o.Folder))
	}
	boundary, err := m.Isolation(o.Policy, o.Project)
	if err == nil {
		o.Policy, err = admit(o.Policy, boundary.Traits())
	}
	if err := cmp.Or(err, m.Host.CheckProject(o.Project), m.checkPersist(o.Project, o.Policy)); err != nil {
		return nil, err
	}
	if err := cmp.Or(checkRoot(o, boundary.Traits()), m.openImage(&o)); err != nil {
		o.image.Close()
		return nil, err
	}
	o.Policy = withKeysHidden(o.Policy)
	search := &workspace.Search{Project: o.Project, Cache: m.Store.Project(o.Project).SearchCache()}
	create := m.Store.Create
	if o.ID != "" {
		create = func() (*state.Claim, error) { return m.Store.CreateAs(o.ID) }
	}
	claim, err := create()
	if err != nil {
		o.image.Close()
		return nil, err
	}
	if o.Policy.Isolation != policy.Container {
		fmt.Fprintf(claim, isolationNote, o.Policy.Isolation)
	}
	s := &Sandbox{manager: m, options: o, claim: claim, boundary: boundary, search: search, gone: make(chan struct{}), Record: state.Record{
		ID: claim.ID, Name: cmp.Or(o.Name, claim.ID), Project: o.Project, Isolation: o.Policy.Isolation, Recorded: true,
		Command: text.Convert[text.Raw](o.Command), Workspace: workspace.Layout{Started: started},
	}}
	if o.Name != "" {
		err = m.Store.TakeName(o.Name, claim.ID, m.needsName)
	}
	steps, serve := []func() error{s.openGateway, s.startGuest, s.grade, s.recordControls, s.connect}, s.serveControl
	if o.nest != nil {
		steps, serve = slices.Concat(steps[:1], []func() error{s.nestGateway}, steps[1:], []func() error{s.nestQueue}), s.serveNestedControl
	}
	for _, step := range steps {
		if err == nil {
			err = step()
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.undoCreate())
	}
	files.AwaitClock(s.Workspace.Ready)
	if rooted, ok := s.guest.(isolation.Rooted); ok {
		s.disk.Usage = rooted.DiskUsage
	}
	s.watcher = limits.Watch(o.Policy.Limits, s.guest.Meter(), s.disk, s.guest.Kill, s.recordStrike)
	if o.Bare != nil {
		s.watcher.SpareOthers(s.sparesOthers())
		s.watcher.Rest()
	}
	s.keepUsage()
	go serve()
	return s, nil
}

func (s *Sandbox) undoCreate() error {
	var errs []error
	if s.guest != nil {
		errs = append(errs, s.guest.Destroy())
	}
	if s.gateway != nil {
		s.gateway.Close()
	}
	s.closeControl()
	s.dropRecord()
	s.closeAgentFolder()
	s.options.image.Close()
	return errors.Join(append(errs, s.manager.Store.Remove(s.ID, s.Name), s.claim.Release())...)
}

func (m *Manager) needsName(holder string) error {
	record, err := m.Store.Load(holder)
	if files.Missing(err) && !files.Exists(m.Store.Sandbox(holder)) {
		return nil
	}
	if err != nil || record.End == nil {
		return fmt.Errorf("a sandbox with that name is running (%s); stop it, or choose another name", holder)
	}
	if kept, err := changes.Open(m.Store.Sandbox(holder)); err != nil || !kept.Summary().Empty() {
		return fmt.Errorf("the sandbox named %s has changes that wait; apply or discard them, or choose another name", record.Name)
	}
	return nil
}

// startGuest falls back, aloud, from overlays that this machine cannot give. Each fallback
// holds the same boundary at a higher cost.
func (s *Sandbox) startGuest() error {
	_, modeChosen := s.options.Policy.Asked(policy.KeyWorkspace)
	for plain := s.boundary.Traits().Relocates; ; {
		err := s.tryGuest(plain)
		var refused *isolation.OverlayError
		switch {
		case errors.Is(err, errGuessedWrong):
			if err := s.guest.Destroy(); err != nil {
				return err
			}
			s.guest = nil
		case !errors.As(err, &refused):
			return err
		case refused.Kind == isolation.System:
			return fmt.Errorf("%w; --image and --root need overlays, and Paddock's state on a file system that can hold them, such as ext4 or XFS; PADDOCK_HOME moves it", err)
		case refused.Kind == isolation.Overlay && modeChosen:
			return fmt.Errorf("%w; use --workspace copy", err)
		case refused.Kind == isolation.Overlay:
			s.manager.say(fmt.Sprintf("%v; working on a copy of the project instead", err))
			s.options.Policy.Workspace, modeChosen = policy.Copy, true
		case !plain:
			s.manager.say(fmt.Sprintf("%v; going on without the host's build caches", err))
			plain = true
		default:
			return err
		}
		s.closeControl()
		folder := s.manager.Store.Sandbox(s.ID)
		if err := cmp.Or(s.manager.Store.Remove(s.ID, ""), os.Mkdir(folder, 0o700)); err != nil {
			return err
		}
	}
}

func (s *Sandbox) tryGuest(plain bool) error {
	p, folders := s.options.Policy, s.manager.folders(s.ID)
	prepared := sync.OnceValues(func() (isolation.Filesystem, error) { return s.prepare(plain) })
	confirmed := make(chan error, 1)
	go func() {
		_, err := prepared()
		if err == nil && s.options.nest == nil && s.options.Step == nil && s.options.Bare == nil && !s.search.Confirm() {
			err = errGuessedWrong
		}
		confirmed <- err
	}()
	// These are needed before the first command only, and a processor is free for them while the guest mounts.
	fill := func() error {
		return cmp.Or(s.stores.Fill(), s.listen(), s.openRecord(), s.manager.Store.SaveRecord(s.stored()))
	}
	spec := isolation.Spec{
		ID: s.ID, Limits: p.Limits, Disks: []string{folders.Sandbox, s.Project}, NestedNamespaces: p.NestedNamespaces,
		Scratch: s.scratch(), Trail: s.claim, Filesystem: prepared, Fill: fill, Gate: s.gateSettings(), SparesOthers: s.sparesOthers(),
	}
	if s.options.nest != nil {
		s.options.nest.placeIn(&spec)
	}
	// Only on request, because some runtimes make huge sparse files as a matter of course.
	if _, asked := p.Asked(policy.LimitKey(control.Disk)); asked {
		spec.LargestFile = p.Limits.Disk
	}
	guest, err := s.boundary.Start(spec)
	if err == nil {
		s.guest = guest
	}
	// Also after an error: nothing may be cleared while it is still being prepared.
	return cmp.Or(err, <-confirmed)
}

// prepare builds all that the guest will see.
func (s *Sandbox) prepare(plain bool) (isolation.Filesystem, error) {
	if s.stores.Image = s.options.image; s.options.nest != nil {
		return s.prepareNested(plain)
	}
	if s.options.Step != nil {
		return s.prepareStep()
	}
	if s.options.Bare != nil {
		return s.prepareBare(plain)
	}
	m, p, identity := s.manager, s.options.Policy, s.boundary.Identity()
	repos, err := gitrepo.Open(s.Project)
	if err != nil {
		return isolation.Filesystem{}, err
	}
	git := m.Host.GitUser().Settings(append(repos, gitrepo.Repo{})[0])
	request := hostview.Request{
		Policy: p, Project: s.Project, Repos: repos, Git: git, Identity: identity, Plain: plain, Agent: s.agentProgram(),
		Image: s.options.image, ForeignFiles: identity.Inside != files.Self() || p.Workspace == policy.Copy,
	}
	view, err := m.Host.Build(request)
	if err != nil {
		return isolation.Filesystem{}, err
	}
	shown := slices.Clone(view.Mounts)
	s.addHelp(&view)
	s.conceal(&view)
	private, err := s.makePrivateFolders()
	if err != nil {
		return isolation.Filesystem{}, err
	}
	certificates, err := s.stores.Create(m.folders(s.ID).Scratch)
	if err != nil {
		return isolation.Filesystem{}, err
	}
	space, err := workspace.Prepare(workspace.Request{
		Folders: m.folders(s.ID), Policy: p, Project: s.Project, Repos: repos, User: m.Host.GitUser(), Included: git.Included,
		Hidden: view.Hidden, Covered: policy.Paths(p.Persist), Guest: identity.Outside,
		Started: s.Workspace.Started, Search: s.search, Relocated: s.boundary.Traits().Relocates,
	})
	if err != nil {
		return isolation.Filesystem{}, err
	}
	s.Workspace, s.Secrets, s.Warnings = space.Layout, space.Secrets, view.Warnings
	s.env = hostview.SetEnv(view.Env, append(s.networkEnv(), "PADDOCK_SANDBOX="+s.ID)...)
	if private, err = s.addAgentFolder(private); err != nil {
		return isolation.Filesystem{}, err
	}
	s.disk = s.newDisk(private)
	view.Hidden = append(view.Hidden, text.Convert[string](space.Hidden)...)
	// The project may also lie in a folder that is shown, under another name or to a nested sandbox, and there it is the host's own.
	for _, path := range text.Convert[string](space.Redacted) {
		if slices.ContainsFunc(shown, func(m isolation.Mount) bool { return files.Within(m.Source, path) }) {
			view.Hidden = append(view.Hidden, path)
		}
	}
	s.sight = sight{request, shown, view.Hidden}
	view.Mounts = slices.Concat(view.Mounts, space.Mounts, private, certificates)
	s.concealed = view.Hidden
	return view.Filesystem, nil
}

// makePrivateFolders makes the scratch folder, and gives the mounts of the persistent ones.
func (s *Sandbox) makePrivateFolders() ([]isolation.Mount, error) {
	m, owner := s.manager, s.boundary.Identity().Outside
	if err := owner.Mkdir(m.folders(s.ID).Scratch, 0o700); err != nil {
		return nil, err
	}
	var mounts []isolation.Mount
	for _, path := range s.options.Policy.Persist {
		folder, err := m.Store.Project(s.Project).Persistent(path.Path, owner)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, isolation.Mount{Kind: isolation.Private, Source: folder, Target: path.Path})
	}
	return mounts, nil
}

func (m *Manager) checkPersist(project string, p policy.Policy) error {
	for _, path := range p.Persist {
		info, err := os.Stat(path.Path)
		switch {
		case files.Within(path.Path, project) || files.Within(path.Path, m.Host.GuestHome()),
			!files.WithinAny([]string{project, m.Host.GuestHome()}, path.Path), files.Within(filepath.Join(project, ".git"), path.Path):
			return path.Origin.Errorf("%s cannot persist; name a folder inside the home folder or the project, such as ~/.cache/tool", path.Path)
		case err == nil && !info.IsDir():
			return path.Origin.Errorf("%s is a file, and only folders persist; name the folder that holds it", path.Path)
		}
	}
	return nil
}

func (s *Sandbox) newDisk(private []isolation.Mount) *limits.Disk {
	fresh, filled := []string{s.manager.folders(s.ID).Scratch}, []string{}
	switch s.Workspace.Mode {
	case policy.Copy:
		fresh, filled = nil, fresh
	case policy.Direct:
		filled = append(filled, s.Workspace.Roots...)
	default:
	}
	for _, persistent := range private {
		filled = append(filled, persistent.Source)
	}
	return limits.NewDisk(fresh, filled)
}

// grade refuses, under a strict policy, a limit that the user asked for and that is only watched.
func (s *Sandbox) grade() error {
	p := s.options.Policy
	if err := s.readBack(); err != nil {
		return err
	}
	for _, name := range control.Limits() {
		if origin, asked := p.Asked(policy.LimitKey(name)); asked && p.Strict && s.Grades[name] == control.Watched {
			return origin.Errorf("this limit would only be watched, and a strict run refuses that: %w", s.WhyWatched(name))
		}
	}
	return nil
}

// WhyWatched says why the kernel does not enforce a limit, with the fix if there is one.
func (s *Sandbox) WhyWatched(name control.Name) error {
	if name == control.Disk || name == control.CPUTime {
		return errors.New("the kernel has no such limit for a group of processes; drop the limit or --strict")
	}
	return cmp.Or(s.guest.Lacking(), errors.New("the kernel does not offer it here"))
}
