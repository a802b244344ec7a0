package seccomp

import (
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Kept describes the further filter of a sandbox that has no namespaces. It refuses the calls that
// would reach the host past Landlock, or sends them to the listener, which makes them on the caller's behalf.
type Kept struct {
	// ScopedSignals says that Landlock keeps signals inside.
	ScopedSignals bool
	// Borrows says that the listener can take a caller's descriptor, as sockets with names and inotify need.
	Borrows bool
	// StandIns sends opens to the listener, which has files of its own for some paths.
	StandIns bool
}

// MarkLimit is the resource limit that such a sandbox's processes cannot change. Linux ignores it.
const MarkLimit = unix.RLIMIT_LOCKS

// Build gives a program that must be followed by the usual filter, to which it leaves all that it does not stop.
func (k Kept) Build() Program { return k.build(runtime.GOARCH) }

func (k Kept) build(goarch string) Program {
	list := k.checks()
	program := Program{load(abiOffset)}
	for _, abi := range abis(goarch) {
		section := Program{load(numberOffset)}
		for _, c := range list {
			if number := lookup(c.name).numbers[abi.column]; number >= 0 {
				section = append(append(section, jump(unix.BPF_JEQ, uint32(number), 0, len(c.code))), c.code...)
			}
		}
		program = slices.Concat(program, Program{jump(unix.BPF_JEQ, abi.audit, 1, 0), skip(len(section) + 1)}, section, Program{allow()})
	}
	for i := range program {
		if program[i] == allow() {
			program[i] = skip(len(program) - i - 1)
		}
	}
	return program
}

func skip(count int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(count)}
}

// A condition leaves a value in the accumulator, and ends with a jump that when completes.
type condition struct {
	loads Program
	test  uint16
	value uint32
}

func equals(arg, value uint32) condition {
	return condition{Program{loadArg(arg)}, unix.BPF_JEQ, value}
}

func hasBits(arg, bits uint32) condition {
	return condition{Program{loadArg(arg)}, unix.BPF_JSET, bits}
}

func masked(arg, mask, value uint32) condition {
	return condition{Program{loadArg(arg), {Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask}}, unix.BPF_JEQ, value}
}

// when runs then if a condition holds. Otherwise, and if then does not return, it goes on.
func when(c condition, then Program) Program {
	return slices.Concat(c.loads, Program{jump(c.test, c.value, 0, len(then))}, then)
}

func (k Kept) checks() []check {
	pass := Program{allow()}
	var list []check
	add := func(names string, code ...Program) {
		for name := range strings.FieldsSeq(names) {
			list = append(list, check{name, slices.Concat(code...)})
		}
	}

	// An access mode of 3 opens any device for ioctl alone, and Landlock asks no right for that.
	opening := func(flags uint32) Program {
		code := when(masked(flags, unix.O_ACCMODE, unix.O_ACCMODE), fail(unix.EACCES))
		if !k.StandIns {
			return slices.Concat(code, pass)
		}
		const unnamed = unix.O_TMPFILE &^ unix.O_DIRECTORY
		return slices.Concat(code, when(hasBits(flags, unnamed), notify()), when(hasBits(flags, unix.O_DIRECTORY|unix.O_PATH), pass), notify())
	}
	add("open", opening(1))
	add("openat", opening(2))
	if k.StandIns {
		add("link linkat unlink", notify())
		add("unlinkat", when(equals(0, unix.AT_FDCWD&0xffffffff), notify()), pass)
	}

	// Landlock does not guard a file's mode, owner, times or attributes.
	add(`chmod fchmod fchmodat fchmodat2 chown chown32 lchown lchown32 fchown fchown32 fchownat
		utime utimes futimesat utimensat utimensat_time64`, notify())
	add(`getxattr lgetxattr fgetxattr getxattrat setxattr lsetxattr fsetxattr setxattrat
		listxattr llistxattr flistxattr listxattrat removexattr lremovexattr fremovexattr removexattrat`, fail(unix.EOPNOTSUPP))
	// File systems have requests that change a file, or make one, through a descriptor that is only for reading.
	const typeBits, terminals, fiemap = 0xff00, 'T' << 8, 0xc020660b
	add("ioctl", when(masked(1, typeBits, terminals), pass), onlyValues(1, unix.ENOTTY, unix.FICLONE, unix.FICLONERANGE, unix.FS_IOC_GETFLAGS, fiemap))

	// A datagram names its own destination, behind a pointer.
	const kindBits = 0xf
	streams := slices.Concat(when(equals(0, unix.AF_UNIX), slices.Concat(
		when(masked(1, kindBits, unix.SOCK_STREAM), pass), when(masked(1, kindBits, unix.SOCK_SEQPACKET), pass), fail(unix.EACCES),
	)), fail(unix.EAFNOSUPPORT))
	add("socket socketpair", streams)
	if k.Borrows {
		add("connect listen inotify_add_watch", notify())
	} else {
		add("connect listen bind", fail(unix.EACCES))
		add("inotify_init inotify_init1 inotify_add_watch", fail(unix.ENOSYS))
	}
	// The first three hide their arguments. The fourth takes any folder of /proc for a process. The rest have names that the host shares.
	add(`openat2 socketcall ipc pidfd_send_signal
		shmget shmat shmctl semget semop semtimedop semtimedop_time64 semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink`, fail(unix.ENOSYS))

	// A lease would hold up the host's own opens.
	descriptors := when(equals(1, unix.F_SETLEASE), fail(unix.EACCES))
	if !k.ScopedSignals {
		// The caller's own process group has nobody else in it.
		add("kill", when(equals(0, 0), pass), notify())
		add("tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", notify())
		// A descriptor's owner is sent any signal that one likes.
		descriptors = slices.Concat(descriptors, when(equals(1, unix.F_SETOWN), notify()), when(equals(1, unix.F_SETOWN_EX), fail(unix.EPERM)))
	}
	add("fcntl fcntl64", descriptors, pass)

	const prioritiesOfProcess, ioOfProcess = 0, 1
	add("sched_setaffinity sched_setattr sched_setparam sched_setscheduler", when(equals(0, 0), pass), notify())
	add("setpriority", when(equals(0, prioritiesOfProcess), slices.Concat(when(equals(1, 0), pass), notify())), fail(unix.EPERM))
	add("ioprio_set", when(equals(0, ioOfProcess), slices.Concat(when(equals(1, 0), pass), notify())), fail(unix.EPERM))
	add("setrlimit", when(equals(0, MarkLimit), fail(unix.EPERM)), pass)
	upperHalf := condition{Program{load(argsOffset + 8*2 + 4)}, unix.BPF_JEQ, 0}
	onlyReads := when(equals(2, 0), when(upperHalf, pass))
	add("prlimit64", onlyReads, when(equals(1, MarkLimit), fail(unix.EPERM)), when(equals(0, 0), pass), notify())

	// The listener could not read an undumpable caller's arguments. Agents for keys ask for that, and give up if it is refused.
	add("prctl", when(equals(0, unix.PR_SET_DUMPABLE), fail(0)), pass)

	// Should our listener die, one of the caller's own could let all of the above proceed.
	add("seccomp", when(hasBits(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER), fail(unix.EBUSY)), pass)
	return list
}
