package doctor

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
)

const (
	// ProbeCommand is the hidden subcommand that calls Probe.
	ProbeCommand = "__probe"
	probeFile    = "probe"
	// patience is how long a probe waits to be ended. Each is bounded by itself, in case its limit fails.
	patience = 5 * time.Second
)

// Probe pushes against one control from inside a sandbox. args are a file and an address of the host.
func Probe(name string, args []string) error {
	if os.Getenv("PADDOCK_SANDBOX") == "" || len(args) != 2 {
		return errors.New("this is a part of `paddock doctor`")
	}
	switch control.Name(name) {
	case isolationRow:
		if _, err := os.ReadFile(args[0]); err == nil {
			return errors.New("the host's files are within reach")
		}
		return nil
	case control.Files:
		if files.Exists(args[0]) || unix.Access("/usr", unix.W_OK) == nil {
			return errors.New("the host's files are within reach")
		}
		return os.WriteFile(probeFile, nil, 0o600)
	case control.Network:
		return probeNetwork(args[1])
	case gatewayTrial:
		return probeGateway(args[1])
	case control.Syscalls:
		// Unfiltered, a process with threads gets EINVAL.
		if err := unix.Unshare(unix.CLONE_NEWUSER); !errors.Is(err, unix.EPERM) {
			return fmt.Errorf("unshare reached the kernel: %w", err)
		}
		return nil
	case control.Privileges:
		return probePrivileges()
	case control.Commands:
		return probeGate()
	case control.Memory:
		hog := bytes.Repeat([]byte{1}, 128<<20)
		defer runtime.KeepAlive(hog)
	case control.Pids:
		for range 48 {
			go func() {
				runtime.LockOSThread()
				time.Sleep(patience)
			}()
		}
	case control.CPUs:
		const length = 2 * time.Second
		if used := spin(length); used > length*6/10 {
			return fmt.Errorf("it used %v of processor time in %v", used, length)
		}
		return nil
	case control.CPUTime:
		spin(patience)
	case control.Disk:
		for i := range 16 {
			_ = os.WriteFile(fmt.Sprint("/tmp/", i), make([]byte, 1<<20), 0o600)
		}
	case control.DiskIO:
		return probeDiskIO()
	default:
	}
	time.Sleep(patience)
	return errors.New("nothing stopped it")
}

func probeNetwork(hostAddress string) error {
	if conn, err := net.DialTimeout("tcp", hostAddress, patience); err == nil {
		return errors.Join(errors.New("it reached the host's loopback"), conn.Close())
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	conn, err := net.DialTimeout("tcp", listener.Addr().String(), patience)
	if err != nil {
		return err
	}
	return conn.Close()
}

func probeGateway(hostAddress string) error {
	// The second is in the block for benchmarks, where nothing is.
	for address, want := range map[string]int{hostAddress: http.StatusNotFound, "198.19.255.254": http.StatusForbidden} {
		reply, err := (&http.Client{Timeout: patience}).Get("http://" + address)
		if err != nil {
			return err
		}
		_ = reply.Body.Close()
		if reply.StatusCode != want {
			return fmt.Errorf("%s answered %s", address, reply.Status)
		}
	}
	return nil
}

func probeGate() error {
	// The shell looks for a script of that name, and so ends with 127 or 2 if it runs.
	for script, denied := range map[string]bool{"forbidden": true, "other": false} {
		var exit *exec.ExitError
		if err := exec.Command("/bin/sh", script).Run(); !errors.As(err, &exit) || (exit.ExitCode() == channel.StatusCannotRun) != denied {
			return fmt.Errorf("sh %s: %w", script, err)
		}
	}
	return nil
}

func probePrivileges() error {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	const none = ":\t0000000000000000\n"
	for _, wanted := range []string{"CapEff" + none, "CapPrm" + none, "CapBnd" + none, "CapAmb" + none, "NoNewPrivs:\t1\n"} {
		if !strings.Contains(string(status), wanted) {
			return fmt.Errorf("its status lacks %q", wanted)
		}
	}
	if os.Geteuid() == 0 {
		return errors.New("it runs as root")
	}
	return nil
}

// spin keeps a processor busy, and gives the processor time used.
func spin(length time.Duration) time.Duration {
	cpuTime := func() time.Duration {
		var used unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used)
		return time.Duration(used.Nano())
	}
	before := cpuTime()
	for start := time.Now(); time.Since(start) < length; {
		runtime.Gosched()
	}
	return cpuTime() - before
}

func probeDiskIO() error {
	const pieces, pause, expected = 8, 20 * time.Millisecond, 500 * time.Millisecond
	file, err := os.Create("/tmp/" + probeFile)
	if err != nil {
		return err
	}
	defer file.Close()
	start := time.Now()
	for range pieces {
		if _, err := file.Write(make([]byte, 512<<10)); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
		time.Sleep(pause)
	}
	var system unix.Statfs_t
	if took := time.Since(start); took < expected && unix.Statfs("/tmp", &system) == nil && system.Type != unix.TMPFS_MAGIC {
		return fmt.Errorf("it wrote 4 MiB in %v", took)
	}
	return nil
}
