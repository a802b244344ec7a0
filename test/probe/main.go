// Probe does, inside a sandbox, what a shell cannot. Each of its hogs is bounded by itself.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	if err := probe(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func number(s string) int {
	n, _ := strconv.ParseInt(s, 0, 64)
	return int(n)
}

func probe(name string, args []string) error {
	switch name {
	case "dial":
		conn, err := net.DialTimeout(args[0], args[1], 5*time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	case "listen-and-dial":
		if _, err := net.Listen(args[0], args[1]); err != nil {
			return err
		}
		return probe("dial", args)
	case "websocket":
		return talkWebSocket(args[0], args[1], args[2:])
	case "duplex":
		return talkDuplex(args[0], args[1:])
	case "get":
		reply, err := http.Get(args[0])
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		_, err = io.Copy(os.Stdout, reply.Body)
		return err
	case "hog":
		// MEBIBYTES SECONDS
		memory := bytes.Repeat([]byte{1}, number(args[0])<<20)
		time.Sleep(time.Duration(number(args[1])) * time.Second)
		runtime.KeepAlive(memory)
		return nil
	case "spin":
		// It prints the milliseconds of processor time that it got in so many milliseconds.
		// gVisor's own count runs on while the host has it stopped, so this goes by the gaps in the clock.
		var used time.Duration
		for start, last := time.Now(), time.Duration(0); last < time.Duration(number(args[0]))*time.Millisecond; {
			now := time.Since(start)
			used, last = used+min(now-last, 100*time.Microsecond), now
		}
		fmt.Println(used.Milliseconds())
		return nil
	case "no-new-privileges":
		set, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
		fmt.Println(set)
		return err
	case "trace":
		_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(number(args[0])), 0, 0, 0, 0)
		return asError(errno)
	case "attach":
		_, err := unix.SysvShmAttach(number(args[0]), 0, unix.SHM_RDONLY)
		return err
	case "trace-child":
		runtime.LockOSThread()
		pid, err := syscall.ForkExec("/bin/sleep", []string{"sleep", "1"}, nil)
		if err != nil {
			return err
		}
		return probe("trace", []string{strconv.Itoa(pid)})
	case "exec-from-thread":
		return execFromThread(args)
	case "exec-by-descriptor":
		return execByDescriptor(args)
	case "exec-swapping":
		return execSwapping(args[0], args[1], args[2])
	case "socket":
		_, err := unix.Socket(number(args[0]), unix.SOCK_DGRAM, 0)
		return err
	case "call":
		return call(args[0])
	case "rename":
		return unix.Rename(args[0], args[1])
	case "exchange":
		return unix.Renameat2(unix.AT_FDCWD, args[0], unix.AT_FDCWD, args[1], unix.RENAME_EXCHANGE)
	}
	return errors.New("no such probe")
}

// call makes a system call with arguments that can do nothing, even if it is let through.
func call(name string) error {
	numbers := map[string]uintptr{
		"getpid": unix.SYS_GETPID, "keyctl": unix.SYS_KEYCTL, "bpf": unix.SYS_BPF, "io_uring_setup": unix.SYS_IO_URING_SETUP,
		"perf_event_open": unix.SYS_PERF_EVENT_OPEN, "mount": unix.SYS_MOUNT, "unshare": unix.SYS_UNSHARE, "setns": unix.SYS_SETNS,
		"clone3": unix.SYS_CLONE3, "open_by_handle_at": unix.SYS_OPEN_BY_HANDLE_AT, "pidfd_getfd": unix.SYS_PIDFD_GETFD,
	}
	if name == "tiocsti" {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, ^uintptr(0), unix.TIOCSTI, 0)
		return asError(errno)
	}
	trap, known := numbers[name]
	if !known {
		return errors.New("no such call")
	}
	_, _, errno := unix.Syscall6(trap, ^uintptr(0), 0, 0, 0, 0, 0)
	return asError(errno)
}

func asError(errno syscall.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}
