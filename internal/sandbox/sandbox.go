package sandbox

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/agent"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gateway"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
	"github.com/paddock-sandbox/paddock/internal/trust"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Grace is how long commands get to end by themselves when a sandbox is stopped.
const Grace = 3 * time.Second

// Sandbox is a live sandbox, held by its supervisor.
type Sandbox struct {
	state.Record
	Grades control.Grades
	// Secrets are the project's files that were hidden because of their names.
	Secrets  []string
	Warnings []string

	manager  *Manager
	options  Options
	claim    *state.Claim
	boundary isolation.Isolation
	guest    isolation.Guest
	disk     *limits.Disk
	watcher  *limits.Watcher
	gateway  *gateway.Gateway
	stores   *trust.Stores
	control  *net.UnixListener
	env      []string
	search   *workspace.Search
	agent    *agent.Folder
	sight    sight
	family   family
	// concealed are the paths that the guest does not see, and given those that Paddock has put there.
	concealed, given []string
	egress           atomic.Pointer[policy.Egress]
	gone             chan struct{}
	guards
	recording

	// mutex guards the fields below.
	mutex     sync.Mutex
	processes map[*channel.Process]bool
	stoppedBy state.Cause
	signal    unix.Signal
}

// Start runs a command. Its Env is added to the sandbox's. Its Dir is used if it lies in the project, or if there is none. Without Args it is a shell.
func (s *Sandbox) Start(command channel.Command) (*channel.Process, error) {
	if command.Dir == "" || s.options.Bare == nil && !files.Within(s.Project, string(command.Dir)) {
		command.Dir = text.Raw(s.options.Folder)
	}
	if len(command.Args) == 0 {
		command.Args = []text.Raw{text.Raw(s.Shell())}
	}
	env := hostview.SetEnv(s.env, append(text.Convert[string](command.Env), "PWD="+string(command.Dir))...)
	if s.options.Bare != nil {
		env = hostview.SetEnv(env, hostview.PathVariable+"="+hostview.Getenv(env, "PATH"))
	}
	command.Env = text.Convert[text.Raw](env)
	conversation, err := s.guest.Channel().Open()
	if err != nil {
		return nil, err
	}
	// Before anything runs.
	s.watcher.CommandBegins()
	process, err := channel.Start(conversation, command)
	if err != nil {
		s.watcher.CommandEnded()
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.processes == nil {
		s.processes = map[*channel.Process]bool{}
	}
	s.processes[process] = true
	if s.stoppedBy != "" {
		process.Control(channel.Control{Signal: s.signal})
	}
	return process, nil
}

// Wait waits for a command of Start. The error says that the sandbox ended first.
func (s *Sandbox) Wait(process *channel.Process) (channel.Exited, error) {
	exited, err := process.Wait()
	s.watcher.CommandEnded()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.processes, process)
	return exited, err
}

// Stop sends a signal to the commands, and ends the sandbox after Grace, or at a second call.
func (s *Sandbox) Stop(cause state.Cause, signal unix.Signal) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.stoppedBy != "" {
		s.guest.Kill()
		return
	}
	s.stoppedBy, s.signal = cause, signal
	time.AfterFunc(Grace, s.guest.Kill)
	for process := range s.processes {
		process.Control(channel.Control{Signal: signal})
	}
}

// Abort is Stop without the grace.
func (s *Sandbox) Abort(cause state.Cause) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.IsGone() {
		return
	}
	if s.stoppedBy == "" {
		s.stoppedBy, s.signal = cause, unix.SIGKILL
	}
	s.guest.Kill()
}

// Gone is closed when the guest has died, of whatever cause. Close must still follow.
func (s *Sandbox) Gone() <-chan struct{} { return s.gone }

// IsGone reports whether Gone is closed.
func (s *Sandbox) IsGone() bool {
	select {
	case <-s.gone:
		return true
	default:
		return false
	}
}

// EndsSoon is IsGone after a failure that may have been the first sign of the guest's death.
func (s *Sandbox) EndsSoon() bool {
	select {
	case <-s.gone:
		return true
	case <-time.After(300 * time.Millisecond):
		return false
	}
}

// Policy is as the sandbox runs it.
func (s *Sandbox) Policy() policy.Policy { return s.options.Policy }

// WhilePaused keeps all commands stopped during a call, as when the supervisor is suspended.
func (s *Sandbox) WhilePaused(call func()) {
	s.guest.Meter().Pause()
	defer s.guest.Meter().Resume()
	call()
}

// Outcome is how a sandbox ended.
type Outcome struct {
	state.End
	Strikes []limits.Strike
	Recorded
}

// Close ends every process, and keeps the changes. exited and failure are what became of the
// command for whose sake the sandbox ran.
func (s *Sandbox) Close(exited channel.Exited, failure error) (Outcome, error) {
	s.closeControl()
	if _, asked := s.options.Policy.Asked(policy.LimitKey(control.Disk)); asked && exited.Status == 128+int(unix.SIGXFSZ) {
		s.watcher.Strike(control.Disk)
	}
	// The last look needs the processes that are left, and the cgroup.
	outcome := Outcome{Strikes: s.watcher.Finish(), End: state.End{Time: time.Now(), Grades: s.Grades}}
	outcome.Cause, outcome.Status = s.conclude(exited, failure, outcome.Strikes)
	// Before the channel is closed, in which a last connection may wait.
	s.guest.Kill()
	s.endNested()
	s.disconnect(&outcome.End)
	destroyed := s.guest.Destroy()
	if errors.Is(destroyed, isolation.ErrStranded) {
		if s.agent != nil {
			s.agent.Leave()
		}
		s.dropRecord()
		// Or else it would pass for running, and later for crashed.
		_ = s.manager.Store.SaveEnd(s.ID, outcome.End)
		s.claim.Abandon()
		return outcome, fmt.Errorf("%s: %w; it is safe, and each paddock command tries again", s.Name, destroyed)
	}
	s.closeAgentFolder()
	if err := errors.Join(destroyed, s.finish(&outcome)); err != nil {
		s.claim.Abandon()
		return outcome, err
	}
	return outcome, s.claim.Release()
}

func (s *Sandbox) conclude(exited channel.Exited, failure error, strikes []limits.Strike) (state.Cause, int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var refused *channel.Failure
	switch last := len(strikes) - 1; {
	case last >= 0 && strikes[last].Fatal:
		return state.Cause(strikes[last].Limit), strikes[last].Status()
	case s.stoppedBy != "":
		// Whatever the command made of the signal, its work was cut short.
		return s.stoppedBy, 128 + int(s.signal)
	case errors.As(failure, &refused):
		return state.Failed, refused.Status
	case failure != nil:
		return state.Failed, channel.StatusSetupFailed
	case exited.Signal != 0:
		return state.Signalled, exited.Status
	}
	return state.Exited, exited.Status
}
