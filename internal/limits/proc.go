package limits

import (
	"bytes"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// process is one of a guest's, in that guest's own /proc.
type process struct {
	root string
	pid  int
}

func (p process) signal(signal unix.Signal) {
	if folder, err := unix.Open(p.path(""), unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.PidfdSendSignal(folder, signal, nil, 0)
		_ = unix.Close(folder)
	}
}

func (p process) path(name string) string {
	return p.root + "/proc/" + strconv.Itoa(p.pid) + "/" + name
}

func (p process) read(name string) []byte {
	data, _ := files.ReadKernel(p.path(name))
	return data
}

func (p process) status() []string { return StatFields(p.read("stat")) }

// living gives a thread that still has the process's memory and descriptors. The first may have left before the others.
func (p process) living() process {
	if status := p.status(); len(status) > 0 && status[0] == "Z" {
		for _, name := range files.List(p.path("task")) {
			if thread := int(number(name)); thread != p.pid {
				return process{p.root, thread}
			}
		}
	}
	return p
}

// StatFields splits /proc/PID/stat from the state on. The name before it may hold anything.
func StatFields(stat []byte) []string {
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}

func processesIn(roots ...string) (found []process) {
	for _, root := range roots {
		for _, name := range files.List(root + "/proc") {
			if pid, err := strconv.Atoi(name); err == nil {
				found = append(found, process{root, pid})
			}
		}
	}
	return found
}

func number(s string) int64 {
	n, _ := strconv.ParseInt(s, 10, 64)
	return n
}
