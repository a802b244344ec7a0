// Wasmtool is built for wasip1. Its arguments are steps, with commas between them. It prints each step that fails, and goes on.
// Each of its hogs is bounded by itself.
package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

func main() {
	for _, line := range strings.Split(strings.Join(os.Args[1:], " "), ",") {
		if words := strings.Fields(line); len(words) > 0 {
			if err := step(words[0], words[1:]); err != nil {
				fmt.Printf("%s: failed\n", strings.Join(words, " "))
				fmt.Fprintln(os.Stderr, err)
			}
		}
	}
}

var kept [][]byte

func step(name string, args []string) error {
	number := func(i int) int {
		n, _ := strconv.Atoi(args[i])
		return n
	}
	switch name {
	case "args":
		fmt.Printf("%q\n", os.Args)
		os.Exit(0)
	case "echo":
		fmt.Println(strings.Join(args, " "))
	case "warn":
		fmt.Fprintln(os.Stderr, strings.Join(args, " "))
	case "env":
		fmt.Println(strings.Join(os.Environ(), "\n"))
	case "pass":
		_, err := io.Copy(os.Stdout, os.Stdin)
		return err
	case "exit":
		os.Exit(number(0))
	case "cat":
		data, err := os.ReadFile(args[0])
		fmt.Print(string(data))
		return err
	case "raw":
		return catRaw(args[0])
	case "ls":
		entries, err := os.ReadDir(args[0])
		for _, entry := range entries {
			fmt.Println(entry.Name())
		}
		return err
	case "stat":
		_, err := os.Stat(args[0])
		return err
	case "write":
		return os.WriteFile(args[0], []byte(args[1]+"\n"), 0o644)
	case "append":
		file, err := os.OpenFile(args[0], os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = fmt.Fprintln(file, args[1])
		return err
	case "empty":
		file, err := os.OpenFile(args[0], os.O_RDONLY|os.O_TRUNC, 0)
		if err != nil {
			return err
		}
		return file.Close()
	case "mkdir":
		return os.MkdirAll(args[0], 0o755)
	case "rm":
		return os.Remove(args[0])
	case "mv":
		return os.Rename(args[0], args[1])
	case "ln":
		return os.Link(args[0], args[1])
	case "symlink":
		return os.Symlink(args[0], args[1])
	case "touch":
		return os.Chtimes(args[0], time.Unix(1e9, 0), time.Unix(1e9, 0))
	case "fill":
		return os.WriteFile(args[0], make([]byte, number(1)<<20), 0o644)
	case "hog":
		kept = append(kept, bytes.Repeat([]byte{1}, number(0)<<20))
	case "sleep":
		time.Sleep(time.Duration(number(0)) * time.Second)
	case "spin":
		for start := time.Now(); time.Since(start) < time.Duration(number(0))*time.Second; {
			for i := range 1 << 24 {
				sum += i
			}
		}
	case "trap":
		// Far beyond its memory.
		sum = *(*int)(unsafe.Add(unsafe.Pointer(&sum), 1<<31))
	default:
		return syscall.EINVAL
	}
	return nil
}

var sum int

//go:wasmimport wasi_snapshot_preview1 path_open
func pathOpen(folder int32, lookup uint32, path unsafe.Pointer, length, flags uint32, rights, inherited uint64, fdFlags uint32, opened unsafe.Pointer) uint32

// catRaw hands a path to WASI as it is, as the C library does with a relative one.
func catRaw(path string) error {
	const firstFolder, follow, mayRead = 3, 1, 2
	var fd int32
	if errno := pathOpen(firstFolder, follow, unsafe.Pointer(unsafe.StringData(path)), uint32(len(path)), 0, mayRead, 0, 0, unsafe.Pointer(&fd)); errno != 0 {
		return syscall.Errno(errno)
	}
	buffer := make([]byte, 1<<10)
	n, err := syscall.Read(int(fd), buffer)
	fmt.Print(string(buffer[:max(n, 0)]))
	return err
}
