package container

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

// A trail has one line for each thing that could outlive a supervisor:
//
//	lingering PID MILLISECONDS BIRTH
//	process PID BIRTH
//	cgroup FOLDER
//	owned QUOTED-FOLDER

func noteProcess(trail io.Writer, pid int) { fmt.Fprintf(trail, "process %d %s\n", pid, birth(pid)) }

func noteLingering(trail io.Writer, pid int, linger time.Duration) {
	fmt.Fprintf(trail, "lingering %d %d %s\n", pid, linger.Milliseconds(), birth(pid))
}

func noteCgroup(trail io.Writer, folder string) { fmt.Fprintf(trail, "cgroup %s\n", folder) }

func noteOwned(trail io.Writer, folder string) { fmt.Fprintf(trail, "owned %q\n", folder) }

// birth tells a process from any other that has had its id, before or after a reboot.
func birth(pid int) string {
	const startTime = 19
	stat, _ := files.ReadKernel("/proc/" + strconv.Itoa(pid) + "/stat")
	boot, _ := files.ReadKernel("/proc/sys/kernel/random/boot_id")
	if fields := limits.StatFields(stat); len(fields) > startTime {
		return fields[startTime] + "@" + strings.TrimSpace(string(boot))
	}
	return ""
}

// Sweep implements isolation.Isolation.
func (c *Container) Sweep(trail isolation.Trail) error {
	var errs []error
	var owned []string
	for lines := bufio.NewScanner(trail); lines.Scan(); {
		switch kind, rest, _ := strings.Cut(lines.Text(), " "); kind {
		case "lingering":
			var pid, millis int
			var born string
			_, _ = fmt.Sscan(rest, &pid, &millis, &born)
			_ = awaitEnd(pid, born, 0, millis)
		case "process":
			const patienceMillis = 30_000
			id, born, _ := strings.Cut(rest, " ")
			pid, _ := strconv.Atoi(id)
			errs = append(errs, awaitEnd(pid, born, unix.SIGKILL, patienceMillis))
		case "cgroup":
			errs = append(errs, cgroup.Remove(rest))
		case "owned":
			if folder, err := strconv.Unquote(rest); err == nil {
				owned = append(owned, folder)
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return c.sweepOwned(owned)
}

// awaitEnd makes sure that a guest has stopped writing before anybody reads its files.
func awaitEnd(pid int, born string, signal unix.Signal, patienceMillis int) error {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil // It has gone.
	}
	defer unix.Close(process)
	if born == "" || birth(pid) != born {
		return nil
	}
	_ = unix.PidfdSendSignal(process, signal, nil, 0)
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(process), Events: unix.POLLIN}}, patienceMillis)
		if ready > 0 {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return fmt.Errorf("process %d of the sandbox does not end; it may be waiting for a disk", pid)
		}
	}
}
