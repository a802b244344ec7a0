package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/interpreter"
	"github.com/paddock-sandbox/paddock/internal/job"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// readyPatience is how long a template's ready command may keep failing, and missingPatience how long for want of a program.
const readyPatience, missingPatience = 2 * time.Minute, 3 * time.Second

// Root is the other user that a client can name.
const Root = "root"

// Setup is what a template says beyond its files.
type Setup struct {
	Env map[string]string `json:"env,omitempty"`
	// Dir and User are for commands that name none.
	Dir  string `json:"dir,omitempty"`
	User string `json:"user,omitempty"`
	// Start runs whenever a sandbox boots, and Ready until it succeeds.
	Start string `json:"start,omitempty"`
	Ready string `json:"ready,omitempty"`
	// Kernel has Python's kernel started before it is asked for.
	Kernel bool `json:"kernel,omitempty"`
}

// Size is a sandbox's share of the machine. Zero is the most that the key has.
type Size struct {
	CPUs     int64 `json:"cpus,omitempty"`
	MemoryMB int64 `json:"memory_mb,omitempty"`
}

// Origin is all that a sandbox boots from.
type Origin struct {
	Template string `json:"template"`
	Alias    string `json:"alias,omitempty"`
	Files    Files  `json:"files"`
	Setup    Setup  `json:"setup"`
	Size     Size   `json:"size"`
	// resumes says that the files are a paused sandbox's.
	resumes bool
}

// Run is one boot of a sandbox. A pause without memory ends it, and the sandbox goes on in another.
type Run struct {
	*sandbox.Sandbox
	Interpreter *interpreter.Interpreter
	// Attached is for the front end's own tables, which end with the run.
	Attached sync.Map

	origin Files
	booted time.Time
	// ended is closed when the record is sealed, and outcome is set.
	ended   chan struct{}
	outcome sandbox.Outcome

	// mutex guards the fields below.
	mutex sync.Mutex
	setup Setup
	// unowned says that no client has had it, so that its record is of no use. release frees the owner's place.
	unowned bool
	release func()
}

// Within gives a ceiling with a client's size, or refuses that.
func Within(p policy.Policy, size Size) (policy.Policy, error) {
	switch limits := &p.Limits; {
	case size.CPUs < 0 || size.CPUs > 1<<12 || size.MemoryMB < 0 || size.MemoryMB > 1<<30 || size.MemoryMB != 0 && size.MemoryMB < 32:
		return p, Invalid("cpuCount is 1 or more, and memoryMB 32 or more")
	case limits.MilliCPUs != 0 && size.CPUs*1000 > limits.MilliCPUs+999:
		return p, forbidden("cpuCount is %d, and this key's sandboxes can have %d", size.CPUs, (limits.MilliCPUs+999)/1000)
	case limits.Memory != 0 && size.MemoryMB<<20 > limits.Memory:
		return p, forbidden("memoryMB is %d, and this key's sandboxes can have %d", size.MemoryMB, limits.Memory>>20)
	default:
		if size.CPUs != 0 {
			limits.MilliCPUs = min(size.CPUs*1000, cmp.Or(limits.MilliCPUs, size.CPUs*1000))
		}
		limits.Memory = cmp.Or(size.MemoryMB<<20, limits.Memory)
	}
	return p, nil
}

// boot gives a run that is ready for its first command. With no egress it has all that the ceiling allows.
func (t *Tenant) boot(ctx context.Context, terms *terms, name string, origin Origin, egress *policy.Egress, forClient bool) (*Run, error) {
	f := t.fleet
	p, err := terms.usable()
	if err == nil {
		p, err = Within(p, origin.Size)
	}
	if p.Image = origin.Files.Image; err == nil && p.Image == "" && !terms.key.Host {
		err = forbidden("these files lie on the host's toolchains, which this key may not use")
	}
	if err == nil {
		err = f.admit(forClient)
	}
	if err != nil {
		return nil, err
	}
	var box *sandbox.Sandbox
	select {
	case f.booting <- struct{}{}:
		options := sandbox.Options{Policy: p, Name: name, Command: []string{"serve", origin.Template}, Bare: &sandbox.Bare{Client: "key " + terms.key.Name}}
		if f.Single != nil {
			// Then its requests and its record have ids that no other Pod's can have.
			options.ID, options.Name = name, ""
		}
		box, err = f.Manager.Create(options)
		<-f.booting
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		f.leave()
		return nil, err
	}
	box.Narrow(egress)
	r := &Run{Sandbox: box, origin: origin.Files, setup: origin.Setup, booted: time.Now(), ended: make(chan struct{}), unowned: true}
	r.setup.Env = merged(map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": name, "E2B_TEMPLATE_ID": origin.Template}, r.setup.Env)
	r.Interpreter = interpreter.New(box, cmp.Or(r.setup.Dir, hostview.BareHome), r.setup.Env)
	go f.supervise(r)
	if err := t.furnish(ctx, r, origin.resumes); err != nil {
		r.end(state.Failed)
		return nil, err
	}
	return r, nil
}

func merged(base, top map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, top)
	return all
}

func (t *Tenant) furnish(ctx context.Context, r *Run, resumes bool) error {
	if r.origin.Archive {
		packed, err := os.Open(t.archive(r.origin.ID))
		if err != nil {
			return conflict("the files to start from have just been deleted")
		}
		defer packed.Close()
		if err := r.Restore(ctx, packed); err != nil {
			return conflict("cannot restore the sandbox's files: %v", err)
		}
	}
	err := r.startServices(ctx)
	if err != nil && resumes && ctx.Err() == nil && !r.IsGone() {
		// A stale lock among the files must not put all of them out of reach.
		t.fleet.Log.Warn("a sandbox is resumed without its start command", "sandbox", r.Name, "error", err)
		return nil
	}
	return err
}

// startServices starts the template's start command, and waits until its ready command succeeds.
func (r *Run) startServices(ctx context.Context) error {
	setup := r.Setup()
	ctx, cancel := context.WithTimeout(ctx, readyPatience)
	defer cancel()
	// ended is set only when said has all of the start command's output.
	var ended atomic.Pointer[job.Job]
	var said tail
	if setup.Start != "" {
		started, feed, err := r.shell("", setup.Start)
		if err != nil {
			return err
		}
		go func() {
			_ = feed.Drain(context.Background(), said.take)
			ended.Store(started)
		}()
	}
	for pause, began := 10*time.Millisecond, time.Now(); setup.Ready != ""; pause = min(2*pause, time.Second) {
		var complaint tail
		check, feed, err := r.shell("", setup.Ready)
		if err == nil {
			err = feed.Drain(ctx, complaint.take)
		}
		switch service := ended.Load(); {
		case service != nil && service.Exited.Status != 0:
			return conflict("the template's start command ended with status %d: %s", service.Exited.Status, said.String())
		case errors.Is(err, context.DeadlineExceeded):
			return conflict("the template's ready command did not succeed in %v; its start command said: %s", readyPatience, said.String())
		case err != nil || check.Exited.Status == 0:
			return err
		case strings.Contains(complaint.String(), "command not found") && time.Since(began) > missingPatience:
			return conflict("the template's ready command needs a program that the template lacks: %s", complaint.String())
		}
		time.Sleep(pause)
	}
	return nil
}

// tail keeps the end of some output.
type tail struct {
	mutex sync.Mutex
	last  []byte
}

func (t *tail) take(output job.Output) {
	const longest = 1000
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.last = append(t.last, output.Data...)
	t.last = t.last[max(0, len(t.last)-longest):]
}

func (t *tail) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return text.Block(strings.TrimSpace(string(t.last)))
}

func (r *Run) shell(user, script string) (*job.Job, *job.Feed, error) {
	return r.Exec(context.Background(), user, job.Spec{Args: []string{r.Shell(), "-l", "-c", script}})
}

// Pack is the sandbox's, and tells the interpreter.
func (r *Run) Pack(ctx context.Context, to io.Writer) error {
	r.Interpreter.Stopped.Store(true)
	return r.Sandbox.Pack(ctx, to)
}

// Thaw is the sandbox's, and tells the interpreter.
func (r *Run) Thaw() error {
	defer r.Interpreter.Stopped.Store(false)
	return r.Sandbox.Thaw()
}

// Setup gives what its commands get, the client's variables included.
func (r *Run) Setup() Setup {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.setup
}

// own hands the run to a client. It is never handed to another.
func (r *Run) own(env map[string]string, release func()) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.IsGone() || !r.unowned || !r.RestartClock() {
		return false
	}
	r.setup.Env, r.unowned, r.release = merged(r.setup.Env, env), false, release
	r.Interpreter.SetEnv(r.setup.Env)
	return true
}

// User gives whom a name stands for. No name is the template's user.
func (r *Run) User(name string) (string, error) {
	return checkUser(cmp.Or(name, r.Setup().User, hostview.BareUser))
}

func checkUser(name string) (string, error) {
	if name != hostview.BareUser && name != Root {
		return "", Refuse(http.StatusUnauthorized, "there is no user %.40q; a sandbox has %s and %s", name, hostview.BareUser, Root)
	}
	return name, nil
}

// Resolve makes a client's path absolute. None is the template's folder, and a relative one starts at the user's home.
func (r *Run) Resolve(user, typed string) string {
	home := hostview.BareHome
	if user == Root && r.Layered() {
		home = "/root"
	}
	if typed = cmp.Or(typed, r.Setup().Dir); typed == "~" || strings.HasPrefix(typed, "~/") {
		typed = "." + typed[1:]
	}
	if path.IsAbs(typed) {
		return path.Clean(typed)
	}
	return path.Join(home, typed)
}

// Exec starts a command as a user. Its variables are added to the sandbox's.
func (r *Run) Exec(ctx context.Context, user string, spec job.Spec) (*job.Job, *job.Feed, error) {
	user, err := r.User(user)
	if err != nil {
		return nil, nil, err
	}
	var env []string
	for name, value := range r.Setup().Env {
		env = append(env, name+"="+value)
	}
	if spec.Env, spec.Dir = append(env, spec.Env...), r.Resolve(user, spec.Dir); user == Root {
		spec.Args = append([]string{hostview.Sudo, "--"}, spec.Args...)
	}
	started, feed, err := job.Start(r, spec)
	var failure *channel.Failure
	if !errors.As(err, &failure) {
		return started, feed, err
	}
	if failure.Status == channel.StatusSetupFailed {
		if _, err := r.Errands().Stat(ctx, spec.Dir); errors.Is(err, unix.ENOENT) {
			return nil, nil, Invalid("the folder %s does not exist", text.Path(spec.Dir))
		}
	}
	return nil, nil, Invalid("%s", failure)
}

// supervise closes the sandbox when its guest has died, of whatever cause.
func (f *Fleet) supervise(r *Run) {
	<-r.Gone()
	outcome, err := r.Close(channel.Exited{}, errors.New("its first process died"))
	r.mutex.Lock()
	unowned, release := r.unowned, r.release
	r.mutex.Unlock()
	if err == nil {
		err = f.retire(r.Record, !unowned)
	}
	if err != nil {
		f.Log.Error("cannot clear a sandbox away", "sandbox", r.Name, "error", err)
	}
	if r.outcome = outcome; release != nil {
		release()
	}
	f.leave()
	close(r.ended)
}

// retire removes a sandbox that has ended, and perhaps keeps its record.
func (f *Fleet) retire(record state.Record, keepRecord bool) error {
	if keepRecord {
		if _, err := f.Manager.Store.Archive(record.ID); err != nil {
			return fmt.Errorf("cannot keep its record: %w", err)
		}
	}
	return f.Manager.Store.Remove(record.ID, record.Name)
}

// end kills all in the run, and waits until it has been cleared away.
func (r *Run) end(cause state.Cause) {
	r.Abort(cause)
	<-r.ended
}
