package pod

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/enclosed"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// setup is the supervisor's first message.
type setup struct {
	Limits      policy.Limits
	Confinement guest.Confinement
	User        files.Owner
}

// IsInit reports whether this process was started as a workload's first.
func IsInit() bool {
	return len(os.Args) == 2 && (os.Args[1] == InitArgument || os.Args[1] == innerArgument) && os.Getpid() == 1
}

// Init is the whole life of the workload's container. The caller must exit when it returns.
func Init() (err error) {
	defer func() {
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}()
	if os.Args[1] == innerArgument {
		conn, err := net.FileConn(os.Stdin)
		if err != nil {
			return err
		}
		return serve(conn, setup.carryOutOnGVisor)
	}
	conn, err := greet()
	switch {
	case err != nil:
		return err
	case IsGVisor():
		return keepInner(conn)
	}
	return serve(conn, setup.carryOut)
}

func serve(conn net.Conn, carryOut func(setup) (remote.Ready, remote.Workings, error)) error {
	var s setup
	host, err := remote.Answer(conn, &s)
	if err != nil {
		return err
	}
	var ready remote.Ready
	var workings remote.Workings
	if err = cmp.Or(checkFiles(), os.Mkdir(hostview.BareHome, 0o755)); err == nil {
		ready, workings, err = carryOut(s)
	}
	if err != nil {
		host.Fail(err)
		return err
	}
	host.Serve(ready, workings)
	return nil
}

// greet waits for the supervisor, and tells it of the image.
func greet() (conn *net.UnixConn, err error) {
	const patience = 15 * time.Minute
	for began := time.Now(); conn == nil; time.Sleep(10 * time.Millisecond) {
		if conn, err = net.DialUnix("unix", nil, socket); err != nil && time.Since(began) > patience {
			return nil, fmt.Errorf("the supervisor has not come: %w", err)
		}
	}
	system := isolation.OwnSystem{Shell: "/bin/sh", Env: slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "KUBERNETES_") })}
	if files.Exists("/bin/bash") {
		system.Shell = "/bin/bash"
	}
	return conn, json.NewEncoder(conn).Encode(system)
}

func (s setup) carryOut() (ready remote.Ready, w remote.Workings, err error) {
	// Here a failure is no mere loss of the network, which the container does have.
	if w.Network, err = guest.NewFencedNetwork(); err == nil {
		err = w.Network.Undiverted
	}
	if err != nil {
		return ready, w, err
	}
	meter := enclosed.NewMeter(s.Limits)
	ready.Enforced, w.Meter = meter.Enforced(), meter
	meter.Confine(&s.Confinement)
	if w.Commands, err = guest.New(s.Confinement); err != nil {
		return ready, w, err
	}
	if ready.Status, err = enclosed.FirstCommandsStatus(nil); err != nil {
		return ready, w, err
	}
	startMeter(meter)
	return ready, w, nil
}

func startMeter(meter *enclosed.Meter) {
	// The kubelet gives each container that file, which lies on the node.
	meter.WatchDisk(func() []string { return append(Writable(), "/dev/termination-log") })
	meter.Start()
}

// checkFiles notices what an admission controller may have changed.
func checkFiles() error {
	for _, path := range append(Given(), "/", isolation.OwnFolder) {
		var system unix.Statfs_t
		if err := unix.Statfs(path, &system); err != nil || system.Flags&unix.ST_RDONLY == 0 {
			return fmt.Errorf("%s is not read-only", path)
		}
	}
	if files.Exists("/var/run/secrets/kubernetes.io/serviceaccount/token") {
		return errors.New("it has a service account's token")
	}
	return nil
}
