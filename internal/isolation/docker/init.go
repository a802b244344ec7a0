package docker

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/enclosed"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// How an engine starts Paddock's program.
const (
	programPath  = isolation.OwnFolder + "/paddock"
	initArgument = "be-the-containers-first-process"
)

// setup is the supervisor's first message.
type setup struct {
	// ExportOnly asks for a guest that runs no commands, on the volumes of one that did.
	ExportOnly   bool
	Layout       layout
	WritableRoot bool
	Limits       policy.Limits
	Confinement  guest.Confinement
}

// IsInit reports whether this process was started as a container's process 1.
func IsInit() bool { return len(os.Args) == 2 && os.Args[1] == initArgument && os.Getpid() == 1 }

// Init is the whole life of a container. The caller must exit when it returns.
func Init() error {
	go seccomp.Prepare()
	unix.Umask(0)
	var s setup
	bytes, err := takeStreams()
	var host *remote.Host
	if err == nil {
		host, err = remote.Answer(bytes, &s)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return err
	}
	ready, workings, err := s.carryOut()
	if err != nil {
		host.Fail(err)
		return err
	}
	host.Serve(ready, workings)
	return nil
}

// takeStreams gives the engine's streams as files whose Close ends a Read.
func takeStreams() (io.ReadWriteCloser, error) {
	var streams [2]*os.File
	for i := range streams {
		fd, err := unix.FcntlInt(uintptr(i), unix.F_DUPFD_CLOEXEC, 3)
		if err := cmp.Or(err, unix.SetNonblock(i, true)); err != nil {
			return nil, guest.During("take the standard streams", err)
		}
		streams[i] = os.NewFile(uintptr(fd), "channel")
	}
	return channel.Duplex{ReadCloser: streams[0], WriteCloser: streams[1]}, nil
}

func (s setup) carryOut() (ready remote.Ready, w remote.Workings, err error) {
	trees := &trees{layout: s.Layout}
	if w.Export = trees.export; s.ExportOnly {
		return ready, w, trees.reopen()
	}
	if w.Network, err = guest.NewNetwork(); err != nil {
		return ready, w, err
	}
	giveUp(unix.CAP_NET_ADMIN)
	meter := enclosed.NewMeter(s.Limits)
	ready.Enforced = meter.Enforced()
	meter.Confine(&s.Confinement)
	if w.Commands, err = guest.New(s.Confinement); err != nil {
		return ready, w, err
	}
	if ready.Status, err = enclosed.FirstCommandsStatus(s.Confinement.Capabilities); err != nil {
		return ready, w, err
	}
	w.Meter, w.Fill = meter, func(from io.Reader) error {
		reserved := meter.ReserveThreads()
		if err := trees.fill(from, *s.Confinement.User); err != nil {
			return err
		}
		counted := make(chan struct{})
		go func() {
			meter.WatchDisk(s.writable)
			close(counted)
		}()
		err := trees.remember()
		<-counted
		<-reserved
		meter.Start()
		return err
	}
	if s.Limits.Timeout != 0 {
		// An engine that has lost its client without a word would let the commands run for good.
		w.Meter = withDeadline(meter, s.Limits.Timeout+workPatience, func() { os.Exit(1) })
	}
	return ready, w, nil
}

// giveUp drops a capability that only set-up needs. Commands do not depend on that for their own.
func giveUp(capability uint) {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if unix.Capget(&header, &sets[0]) == nil {
		sets[0].Effective &^= 1 << capability
		sets[0].Permitted &^= 1 << capability
		sets[0].Inheritable &^= 1 << capability
		_, _, _ = syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets[0])), 0)
	}
}

// writable lists the folders that count against the disk limit.
func (s setup) writable() (folders []string) {
	if s.WritableRoot {
		for _, name := range files.List("/") {
			if !slices.Contains([]string{"proc", "sys", "dev"}, name) {
				folders = append(folders, "/"+name)
			}
		}
		return folders
	}
	for _, p := range s.Layout.Places {
		if p.Use != readOnly && !files.WithinAny(folders, string(p.Target)) {
			folders = append(folders, string(p.Target))
		}
	}
	return folders
}
