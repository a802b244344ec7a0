package seccomp

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// NativeABI is the audit architecture of this machine's own programs.
func NativeABI() uint32 { return abis(runtime.GOARCH)[0].audit }

// BuildFollowed is Build for gVisor, which has no listeners and runs no 32-bit programs. What would go to a listener
// stops for the caller's tracer, and fails if it has none. So do forks, and the terminal's calls that need help.
// No child can be made that the tracer would not follow. With stopsStats, a stat with AT_NO_AUTOMOUNT stops too.
func BuildFollowed(options Options, stopsStats bool) Program {
	options.NestedNamespaces = false
	stop := verdict(unix.SECCOMP_RET_TRACE)
	// These may run off their ends, into the usual filter.
	special := []check{
		{"clone", Program{loadArg(0), jump(unix.BPF_JSET, newNamespaces|unix.CLONE_UNTRACED, 1, 0), stop, fail(unix.EPERM)[0]}},
		{"fork", Program{stop}},
		{"vfork", Program{stop}},
		{"ioctl", Program{loadArg(1), jump(unix.BPF_JEQ, unix.TIOCSPGRP, 1, 0), jump(unix.BPF_JEQ, unix.TCSETSF, 0, 1), stop}},
	}
	// gVisor spares process 1 no signal of its own user's.
	for _, name := range []string{"kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_open"} {
		special = append(special, check{name, Program{loadArg(0), jump(unix.BPF_JEQ, 1, 0, 1), fail(unix.EPERM)[0]}})
	}
	special = append(special, check{"prlimit64", ifSettingLimit(ifOfAnother(fail(unix.EPERM)))})
	if stopsStats {
		flagged := func(arg uint32) Program {
			return Program{loadArg(arg), jump(unix.BPF_JSET, unix.AT_NO_AUTOMOUNT, 0, 1), stop}
		}
		special = append(special, check{"statx", flagged(2)}, check{"newfstatat", flagged(3)})
	}
	program := append(guards(abis(runtime.GOARCH)[0], special), Build(options)...)
	for i := range program {
		if program[i] == notify()[0] {
			program[i] = stop
		}
	}
	return program
}
