package main

import (
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func cStrings(args []string) []*byte {
	pointers, _ := syscall.SlicePtrFromStrings(args)
	return pointers
}

// execFromThread execs from a thread that is not the process's first.
func execFromThread(args []string) error {
	runtime.LockOSThread()
	if unix.Gettid() != os.Getpid() {
		return syscall.Exec(args[0], args, nil)
	}
	failed := make(chan error)
	go func() { failed <- execFromThread(args) }()
	return <-failed
}

// execByDescriptor names no path, and gives the program a false name.
func execByDescriptor(args []string) error {
	fd, err := unix.Open(args[0], unix.O_PATH, 0)
	if err != nil {
		return err
	}
	argv := cStrings(append([]string{"other"}, args[1:]...))
	_, _, errno := unix.Syscall6(unix.SYS_EXECVEAT, uintptr(fd), uintptr(unsafe.Pointer(new(byte))), uintptr(unsafe.Pointer(&argv[0])), 0, unix.AT_EMPTY_PATH, 0)
	return errno
}

// execSwapping runs a program with one argument, which another thread keeps swapping for a second.
func execSwapping(program, one, other string) error {
	argv, choices := cStrings([]string{program, one}), cStrings([]string{one, other})
	swapping := make(chan struct{})
	go func() {
		close(swapping)
		for i := 0; ; i++ {
			argv[1] = choices[i/64%2]
		}
	}()
	<-swapping
	_, _, errno := unix.Syscall(unix.SYS_EXECVE, uintptr(unsafe.Pointer(argv[0])), uintptr(unsafe.Pointer(&argv[0])), 0)
	return errno
}
