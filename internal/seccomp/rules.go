package seccomp

import (
	"strings"

	"golang.org/x/sys/unix"
)

// allowed lists the calls that pass with any arguments, unless a check below names them.
// It is Docker's default less what no build needs: the clock adjusters, file handles,
// fanotify, secret memory, mount listing and the local descriptor table.
const allowed = `
	read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek _llseek
	open openat openat2 creat close close_range dup dup2 dup3 fcntl fcntl64 flock ioctl pipe pipe2
	sendfile sendfile64 splice tee vmsplice copy_file_range readahead cachestat
	fadvise64 fadvise64_64 arm_fadvise64_64 fallocate truncate truncate64 ftruncate ftruncate64
	sync syncfs fsync fdatasync sync_file_range arm_sync_file_range
	io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents io_pgetevents_time64

	stat stat64 lstat lstat64 fstat fstat64 fstatat64 newfstatat statx statfs statfs64 fstatfs fstatfs64
	access faccessat faccessat2 getcwd chdir fchdir getdents getdents64 umask
	mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat readlink readlinkat unlink unlinkat
	rename renameat renameat2 chmod fchmod fchmodat fchmodat2
	chown chown32 lchown lchown32 fchown fchown32 fchownat utime utimes futimesat utimensat utimensat_time64
	getxattr lgetxattr fgetxattr getxattrat setxattr lsetxattr fsetxattr setxattrat
	listxattr llistxattr flistxattr listxattrat removexattr lremovexattr fremovexattr removexattrat

	poll ppoll ppoll_time64 select _newselect pselect6 pselect6_time64 eventfd eventfd2
	epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
	inotify_init inotify_init1 inotify_add_watch inotify_rm_watch

	brk mmap mmap2 mremap munmap mprotect mseal msync madvise mincore membarrier memfd_create map_shadow_stack
	mlock mlock2 mlockall munlock munlockall pkey_alloc pkey_free pkey_mprotect cacheflush

	fork vfork clone exit exit_group wait4 waitid waitpid pidfd_open
	getpid getppid gettid getpgid getpgrp setpgid getsid setsid prctl arch_prctl personality
	set_tid_address set_thread_area get_thread_area set_tls set_robust_list get_robust_list rseq
	futex futex_time64 futex_wait futex_waitv futex_wake futex_requeue
	getrlimit ugetrlimit setrlimit prlimit64 getrusage getpriority setpriority ioprio_get ioprio_set getcpu
	sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam
	sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min
	sched_rr_get_interval sched_rr_get_interval_time64
	ptrace process_vm_readv process_vm_writev breakpoint uretprobe
	seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self

	getuid getuid32 geteuid geteuid32 getresuid getresuid32 getgid getgid32 getegid getegid32 getresgid getresgid32
	setuid setuid32 setreuid setreuid32 setresuid setresuid32 setfsuid setfsuid32
	setgid setgid32 setregid setregid32 setresgid setresgid32 setfsgid setfsgid32
	getgroups getgroups32 setgroups setgroups32 capget capset

	kill tkill tgkill pidfd_send_signal pause restart_syscall sigaltstack signalfd signalfd4 sigprocmask sigreturn
	rt_sigaction rt_sigprocmask rt_sigpending rt_sigreturn rt_sigsuspend rt_sigqueueinfo rt_tgsigqueueinfo
	rt_sigtimedwait rt_sigtimedwait_time64

	time times gettimeofday clock_gettime clock_gettime64 clock_getres clock_getres_time64
	nanosleep clock_nanosleep clock_nanosleep_time64 alarm getitimer setitimer
	timer_create timer_delete timer_getoverrun timer_gettime timer_gettime64 timer_settime timer_settime64
	timerfd_create timerfd_gettime timerfd_gettime64 timerfd_settime timerfd_settime64
	uname sysinfo getrandom

	socket socketpair socketcall bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
	send sendto sendmsg sendmmsg recv recvfrom recvmsg recvmmsg recvmmsg_time64

	ipc shmget shmat shmdt shmctl semget semop semtimedop semtimedop_time64 semctl msgget msgsnd msgrcv msgctl
	mq_open mq_unlink mq_notify mq_getsetattr mq_timedsend mq_timedsend_time64 mq_timedreceive mq_timedreceive_time64
`

// nesting lists what a program needs to build a sandbox of its own.
const nesting = `
	unshare setns clone3 sethostname setdomainname chroot pivot_root mount umount umount2
	open_tree move_mount mount_setattr fsopen fsconfig fsmount fspick
`

// untraced lists the calls that programs make all the time, and that tell little. Each must pass with any
// arguments. A command also needs sendmsg to hand over the listener. A shell forks and makes pipes just as its
// children end, their signal would interrupt the wait for the listener, and dash does not try again.
const untraced = `
	read readv pread64 write writev pwrite64 lseek _llseek close dup dup2 dup3 fcntl fcntl64 getdents64 getcwd
	stat stat64 lstat lstat64 fstat fstat64 fstatat64 newfstatat statx access faccessat faccessat2 readlink readlinkat
	send sendto sendmsg recv recvfrom recvmsg poll ppoll select pselect6 epoll_ctl epoll_wait epoll_pwait wait4 waitid
	brk mmap mmap2 mremap munmap mprotect madvise futex sched_yield sched_getaffinity nanosleep clock_nanosleep clock_gettime gettimeofday
	rt_sigaction rt_sigprocmask rt_sigreturn sigreturn sigaltstack restart_syscall tgkill
	arch_prctl set_tid_address set_robust_list rseq prlimit64 getrandom exit exit_group
	getpid getppid gettid getuid geteuid getgid getegid fork vfork pipe pipe2
`

const newNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// checks gives the calls whose fate is more than a yes or no.
func checks(options Options) []check {
	const (
		socketcallSocket, socketcallSocketpair = 1, 8
		linux32, uname26, queryPersonality     = 0x8, 0x20000, 0xffffffff
	)
	// Other families are either rarely audited code or, like vsock, not bound by the network namespace.
	families := onlyValues(0, unix.EAFNOSUPPORT, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	list := []check{
		{"socket", families},
		{"socketpair", families},
		// Here the family is behind a pointer, which a filter cannot follow. The listener has the caller use the two above.
		{"socketcall", append(append(matchValues(0, []uint32{socketcallSocket, socketcallSocketpair}), allow()), notify()...)},
		{"personality", onlyValues(0, unix.EPERM, 0, linux32, uname26, uname26|linux32, queryPersonality)},
		// These two type into a terminal as if its user had.
		{"ioctl", exceptValues(1, unix.EPERM, unix.TIOCSTI, unix.TIOCLINUX)},
		// A process can have only the gate's listener. With this error, those that want one do without, as gVisor does.
		{"seccomp", append(Program{loadArg(1), jump(unix.BPF_JSET, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, 1, 0), allow()}, fail(unix.EINVAL)...)},
		{"execve", notify()},
		{"execveat", notify()},
		// A debugger must wait for the gate to let go of a process that has just exec'd.
		{"ptrace", append(append(matchValues(0, []uint32{unix.PTRACE_ATTACH, unix.PTRACE_SEIZE}), allow()), notify()...)},
	}
	if !options.NestedNamespaces {
		// The flags of clone3 are behind a pointer; on ENOSYS, C libraries fall back to clone.
		list = append(list, check{"clone", exceptBits(0, newNamespaces)}, check{"clone3", fail(unix.ENOSYS)})
	}
	if options.TrapRenames {
		list = append(list, check{"rename", notify()}, check{"renameat", notify()}, check{"renameat2", notify()})
	}
	if options.Owners != 0 {
		for name := range strings.FieldsSeq("chown chown32 lchown lchown32 fchown fchown32") {
			list = append(list, check{name, feignOwners(1, options.Owners)})
		}
		list = append(list, check{"fchownat", feignOwners(2, options.Owners)})
	}
	if options.FeignUsers {
		for name := range strings.FieldsSeq("setuid setreuid setresuid setgid setregid setresgid setgroups") {
			list = append(list, check{name, fail(0)}, check{name + "32", fail(0)})
		}
	}
	if bits := options.ForbiddenModes; bits != 0 {
		for _, name := range []string{"chmod", "fchmod", "creat", "mknod"} {
			list = append(list, check{name, exceptBits(1, bits)})
		}
		for _, name := range []string{"fchmodat", "fchmodat2", "mknodat"} {
			list = append(list, check{name, exceptBits(2, bits)})
		}
		list = append(list, check{"open", exceptCreatedBits(1, bits)}, check{"openat", exceptCreatedBits(2, bits)},
			check{"openat2", fail(unix.ENOSYS)})
	}
	return list
}

// ifSettingLimit is for prlimit64, which also reads.
func ifSettingLimit(then Program) Program {
	return append(Program{loadArg(2), jump(unix.BPF_JEQ, 0, 0, 2), load(argsOffset + 8*2 + 4), jump(unix.BPF_JEQ, 0, len(then), 0)}, then...)
}

func ifOfAnother(then Program) Program {
	return append(Program{loadArg(0), jump(unix.BPF_JEQ, 0, len(then), 0)}, then...)
}

// keepLimits guards the resource limits that something outside the command depends on.
func keepLimits(options Options) []check {
	// At a core limit of 0, which any process may choose, a crash would start the host's crash handler, as root.
	feign := fail(0)
	changes := when(equals(1, unix.RLIMIT_CORE), feign)
	// The listener keeps them off process 1. It could not read the numbers of a nested namespace, which is had only where the host watches.
	if !options.NestedNamespaces {
		changes = append(changes, ifOfAnother(notify())...)
	}
	return []check{{"setrlimit", when(equals(0, unix.RLIMIT_CORE), feign)}, {"prlimit64", ifSettingLimit(changes)}}
}
