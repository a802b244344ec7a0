package guest

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// mostArgumentBytes is more than the kernel takes with the usual stack limit, and fits into a message.
const mostArgumentBytes = 3 << 20

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// readProc gives the start of a process's file. It takes two calls for a small one, since each exec pays for it.
func readProc(pid int, name string, most int) []byte {
	fd, err := unix.Open(procPath(pid, name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var data []byte
	for len(data) < most {
		data = slices.Grow(data, max(512, 2*len(data)))
		room := data[len(data):min(cap(data), most)]
		n, _ := unix.Read(fd, room)
		if data = data[:len(data)+max(n, 0)]; n < len(room) {
			break
		}
	}
	return data
}

func readLink(pid int, name string) text.Raw {
	target, _ := os.Readlink(procPath(pid, name))
	return text.Raw(strings.TrimSuffix(target, " (deleted)"))
}

func readStat(pid int) (parent int, born uint64) {
	parent, born, _ = readStatAndFork(pid)
	return parent, born
}

// readStatAndFork also reports whether a process has loaded no program since its fork. gVisor does not tell.
func readStatAndFork(pid int) (parent int, born uint64, isFork bool) {
	const parentField, flagsField, bornField, forkedWithoutExec = 1, 6, 19, 0x40
	stat := readProc(pid, "stat", 1<<10)
	// The name comes before these, and can hold anything.
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > bornField {
		parent, _ = strconv.Atoi(string(fields[parentField]))
		born, _ = strconv.ParseUint(string(fields[bornField]), 10, 64)
		flags, _ := strconv.ParseUint(string(fields[flagsField]), 10, 64)
		isFork = flags&forkedWithoutExec != 0
	}
	return parent, born, isFork
}

// callerAbove gives 0 unless a parent is a fork, such as a subshell, which is in no record.
func callerAbove(parent int) (caller int) {
	const mostForks = 16
	for range mostForks {
		above, _, isFork := readStatAndFork(parent)
		if !isFork || parent <= 1 {
			break
		}
		caller, parent = above, above
	}
	return caller
}

// readStatus gives nothing for a process that has gone.
func readStatus(pid int) map[string]string {
	status := map[string]string{}
	for line := range strings.Lines(string(readProc(pid, "status", 1<<16))) {
		name, value, _ := strings.Cut(line, ":")
		status[name] = strings.TrimSpace(value)
	}
	return status
}

func processOf(thread int) int {
	if unix.Tgkill(thread, thread, 0) == nil {
		return thread
	}
	process, _ := strconv.Atoi(readStatus(thread)["Tgid"])
	return process
}

// isEnding reports whether a process has died, or has been sent a signal that is meant to end it.
func isEnding(pid int) bool {
	status := readStatus(pid)
	mask := func(name string) uint64 {
		bits, _ := strconv.ParseUint(status[name], 16, 64)
		return bits
	}
	var ending uint64
	for _, signal := range []unix.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGKILL, unix.SIGALRM, unix.SIGTERM} {
		ending |= 1 << (signal - 1)
	}
	// These end a process too, but one that catches them means to go on.
	for _, signal := range []unix.Signal{unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGPIPE} {
		ending |= 1 << (signal - 1) &^ mask("SigCgt")
	}
	return len(status) == 0 || strings.HasPrefix(status["State"], "Z") || (mask("SigPnd")|mask("ShdPnd"))&^mask("SigIgn")&^mask("SigBlk")&ending != 0
}

// readTask also reports whether it got all the arguments.
func readTask(pid, mostBytes int) (task channel.Task, whole bool) {
	task = channel.Task{PID: pid, Program: readLink(pid, "exe"), Dir: readLink(pid, "cwd")}
	task.Parent, task.Born = readStat(pid)
	line := readProc(pid, "cmdline", mostBytes)
	for arg := range strings.SplitSeq(strings.TrimSuffix(string(line), "\x00"), "\x00") {
		task.Args = append(task.Args, text.Raw(arg))
	}
	return task, len(line) > 0 && len(line) < mostBytes
}

// loaded describes a process that is stopped at the end of its exec.
func loaded(pid int) channel.Exec {
	task, whole := readTask(pid, mostArgumentBytes)
	return channel.Exec{Task: task, Caller: callerAbove(task.Parent), Unread: !whole}
}

func lineageOf(pid int) (lineage channel.Lineage) {
	const mostTasks, mostBytes = 64, 4 << 10
	for pid > 1 && pid != os.Getpid() && len(lineage.Tasks) < mostTasks {
		task, _ := readTask(pid, mostBytes)
		lineage.Tasks, pid = append(lineage.Tasks, task), task.Parent
	}
	return lineage
}

// clientAt finds a process that has a TCP socket at a local port, or gives 0.
func clientAt(port uint16) int {
	const localField, inodeField = 1, 9
	var sockets []text.Raw
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		data, _ := files.ReadKernel(table)
		for line := range strings.Lines(string(data)) {
			if fields := strings.Fields(line); len(fields) > inodeField && strings.HasSuffix(fields[localField], fmt.Sprintf(":%04X", port)) {
				sockets = append(sockets, text.Raw("socket:["+fields[inodeField]+"]"))
			}
		}
	}
	for _, name := range files.List("/proc") {
		if pid, _ := strconv.Atoi(name); pid > 1 && slices.ContainsFunc(files.List(procPath(pid, "fd")), func(fd string) bool {
			return slices.Contains(sockets, readLink(pid, "fd/"+fd))
		}) {
			return pid
		}
	}
	return 0
}
