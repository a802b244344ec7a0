// Sockets32 makes sockets of some families, and sends nothing out. Built for i386, it does so through socketcall.
package main

import (
	"cmp"
	"fmt"
	"sync"
	"syscall"
)

func try(family int) error {
	fd, err := syscall.Socket(family, syscall.SOCK_DGRAM, 0)
	if err == nil {
		err = syscall.Close(fd)
	}
	return err
}

func main() {
	fmt.Println("unix", try(syscall.AF_UNIX))
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		panic(err)
	}
	heard := make([]byte, 5)
	_, _ = syscall.Write(ends[0], []byte("hello"))
	_, _ = syscall.Read(ends[1], heard)
	fmt.Println("pair", string(heard))
	// From several threads at once, among the runtime's signals.
	errs := make([]error, 200)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { errs[i] = try(syscall.AF_INET) })
	}
	group.Wait()
	fmt.Println("inet", cmp.Or(errs...))
	// The kernel has this family, and would answer that it needs a capability.
	fmt.Println("other", try(syscall.AF_PACKET))
}
