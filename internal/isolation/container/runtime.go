package container

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	// GuestRoot is where a runtime finds the Filesystem of its Spec.
	GuestRoot = "/guest"
	// runtimeRoot is where the runtime's own root is built, inside the guest's. The two then change places.
	runtimeRoot = "/.runtime"
)

// Runtime is a program that makes a boundary of its own, such as a virtual machine's monitor. It runs as
// the command of a container, so whoever breaks out of it has gained only what a container's guest has.
// Its root has the host's system folders, /proc, /sys, /dev and GuestRoot.
type Runtime struct {
	// Mounts are its own, and its guest does not see them.
	Mounts []isolation.Mount
	// Devices are names in /dev.
	Devices []string
	// ReadOnly keeps it from writing below GuestRoot.
	ReadOnly bool
	// Linger is how long it may go on when the supervisor has died.
	Linger time.Duration
}

// Show adds one of the host's programs, and gives its path for the runtime. One from outside the system's folders comes alone.
func (r *Runtime) Show(program string) string {
	source := files.Resolve(program)
	if hostview.IsSystem(source) {
		return source
	}
	target := "/programs/" + filepath.Base(program)
	r.Mounts = append(r.Mounts, isolation.Mount{Kind: isolation.Shared, Source: source, Target: target})
	return target
}

// around adds the runtime's root to a guest's Filesystem.
func (r *Runtime) around(filesystem isolation.Filesystem) isolation.Filesystem {
	mounts, links := hostview.System()
	mounts = append(mounts, r.Mounts...)
	for i := range mounts {
		mounts[i].Target = runtimeRoot + mounts[i].Target
	}
	all := map[string]string{}
	maps.Copy(all, filesystem.Links)
	for path, target := range links {
		all[runtimeRoot+path] = target
	}
	filesystem.Mounts, filesystem.Links = slices.Concat(filesystem.Mounts, mounts), all
	return filesystem
}

// turnInsideOut makes the runtime's root the only one, with the guest's below it. writable says that the guest's is to stay so.
func (l runtimeLayout) turnInsideOut(writable bool) error {
	for _, path := range []string{"/proc", "/sys", "/dev"} {
		if !files.Exists(path) {
			continue
		}
		tree, err := cloneTree(unix.AT_FDCWD, path)
		if err == nil {
			err = attach(tree, runtimeRoot+path)
		}
		if err != nil {
			return err
		}
		// Through /proc, a guest could read its runtime's memory.
		if err := unix.Unmount(path, unix.MNT_DETACH); err != nil && path != "/dev" {
			return during("unmount "+path, err)
		}
	}
	if err := makePlace(runtimeRoot+GuestRoot, true); err != nil {
		return err
	}
	if err := cmp.Or(unix.PivotRoot(runtimeRoot, runtimeRoot+GuestRoot), unix.Chdir("/")); err != nil {
		return during("change to the runtime's root", err)
	}
	_ = unix.Rmdir(GuestRoot + runtimeRoot)
	if l.ReadOnly {
		return setAttributes(unix.AT_FDCWD, GuestRoot, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	}
	if writable {
		return nil
	}
	return makeReadOnly(GuestRoot)
}

// Jail is the container of a Runtime.
type Jail struct {
	isolation.Guest
	// Findings are read back from the kernel, and tell how the runtime is confined.
	Findings []control.Finding

	// mutex guards said.
	mutex sync.Mutex
	said  []byte
	ended chan struct{}
}

// StartJail is Start for a runtime, which Run then starts. Its own execs are neither judged nor recorded.
func (c *Container) StartJail(spec isolation.Spec, runtime Runtime) (*Jail, error) {
	spec.Gate = channel.Gate{}
	r, err := c.start(spec, &runtime)
	if err != nil {
		return nil, err
	}
	j := &Jail{Guest: r, ended: make(chan struct{})}
	if j.Findings, err = r.ReadBack(); err != nil {
		return nil, errors.Join(err, r.Destroy())
	}
	go func() {
		for {
			conversation, err := r.socket.Accept()
			if err != nil {
				return
			}
			var purpose channel.Purpose
			if _ = channel.Take(conversation, &purpose); purpose == channel.ForExecs {
				go allowExecs(conversation)
			} else {
				_ = conversation.Close()
			}
		}
	}()
	return j, nil
}

func allowExecs(conversation channel.Conversation) {
	defer conversation.Close()
	for {
		var exec channel.Exec
		if channel.Take(conversation, &exec) != nil || exec.Waits && conversation.Send(channel.Ruling{Allow: true}) != nil {
			return
		}
	}
}

// Run starts the runtime, once, and gives its standard input and output.
func (j *Jail) Run(args, env []string) (io.ReadWriteCloser, error) {
	conversation, err := j.Channel().Open()
	if err != nil {
		return nil, err
	}
	process, err := channel.Start(conversation, channel.Command{
		Args: text.Convert[text.Raw](args), Env: text.Convert[text.Raw](env), Dir: "/",
		Stdio: [3]channel.Wire{channel.ToPipe, channel.ToPipe, channel.ToPipe},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %s", filepath.Base(args[0]), err.Error())
	}
	go func() {
		defer close(j.ended)
		defer process.Streams[2].Close()
		_, _ = io.Copy(lastWords{j}, process.Streams[2])
		_, _ = process.Wait()
	}()
	return channel.Duplex{WriteCloser: process.Streams[0], ReadCloser: process.Streams[1]}, nil
}

type lastWords struct{ *Jail }

func (w lastWords) Write(data []byte) (int, error) {
	const most = 1500
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.said = append(w.said, data...)
	w.said = w.said[max(0, len(w.said)-most):]
	return len(data), nil
}

// AwaitEnd gives the runtime some time to end by itself.
func (j *Jail) AwaitEnd(patience time.Duration) {
	select {
	case <-j.ended:
	case <-time.After(patience):
	}
}

// Explain kills a runtime that has failed, and adds the end of its standard error, which a guest may have written.
func (j *Jail) Explain(err error) error {
	j.Kill()
	<-j.ended
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if said := strings.TrimSpace(strings.ReplaceAll(string(j.said), "\r", "")); said != "" {
		return fmt.Errorf("%w; it said:\n%s", err, text.Block(said))
	}
	return err
}

// openDevices is for root, whose guest could not open the host's own nodes. Each tree is a node in a private tmpfs.
func (i ids) openDevices(names []string) (trees []*os.File, err error) {
	for _, name := range names {
		var status unix.Stat_t
		if err := unix.Stat("/dev/"+name, &status); err != nil {
			return trees, &os.PathError{Op: "stat", Path: "/dev/" + name, Err: err}
		}
		folder, err := newFilesystem("tmpfs", 0, "mode=755")
		if err != nil {
			return trees, during("mount a tmpfs", err)
		}
		trees = append(trees, os.NewFile(uintptr(folder), name))
		if err := cmp.Or(unix.Mknodat(folder, name, unix.S_IFCHR|0o600, int(status.Rdev)), unix.Fchownat(folder, name, i.Outside.UID, i.Outside.GID, 0)); err != nil {
			return trees, during("make /dev/"+name, err)
		}
	}
	return trees, nil
}

// runtimeLayout is a Runtime's part of a layout. Each of Devices comes from the staging folder if it was attached, and else from the host.
type runtimeLayout struct {
	Devices  []string
	ReadOnly bool
}

func (l runtimeLayout) prepare(attached []*os.File) error {
	if err := cmp.Or(makePlace(newRoot+runtimeRoot, true), mountMemory(newRoot+runtimeRoot)); err != nil {
		return err
	}
	for i, name := range l.Devices {
		source := "/dev/" + name
		if len(attached) > 0 {
			source = name + "/" + name
			tree, err := unix.FcntlInt(attached[i].Fd(), unix.F_DUPFD_CLOEXEC, 0)
			if err := cmp.Or(err, attached[i].Close(), attach(tree, name)); err != nil {
				return err
			}
		}
		if err := bindSystem(systemMount{Source: source, Target: "/dev/" + name}); err != nil {
			return err
		}
	}
	return nil
}
