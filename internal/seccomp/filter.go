// Package seccomp builds the system call filter that every command runs under.
//
// The filter is an allowlist for the machine's own ABI and its 32-bit sibling. A call that
// is not listed fails with EPERM, or with ENOSYS if it is newer than the list, so that C
// libraries fall back. Any other ABI kills the process. Each exec goes to the filter's listener first.
package seccomp

//go:generate go run generate.go

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Options are the ways in which sandboxes' filters differ.
type Options struct {
	// NestedNamespaces loosens the filter: it lets commands make namespaces and mounts.
	NestedNamespaces bool
	// TrapRenames sends every rename to the filter's listener first.
	TrapRenames bool
	// Trace sends every call that passes there first, apart from the untraced ones. It lets no more pass.
	Trace bool
	// ForbiddenModes are mode bits that no file may be given.
	ForbiddenModes uint32
	// Owners, if set, is how many ids there are. A chown to any other succeeds and does nothing.
	Owners uint32
	// FeignUsers has each change of user or group do the same.
	FeignUsers bool
	// KeepDumpable has a request to be undumpable do the same.
	KeepDumpable bool
}

type call struct {
	name    string
	numbers [4]int32
}

type abi struct {
	audit  uint32
	column int
}

func abis(goarch string) []abi {
	if goarch == "arm64" {
		return []abi{{unix.AUDIT_ARCH_AARCH64, 2}, {unix.AUDIT_ARCH_ARM, 3}}
	}
	return []abi{{unix.AUDIT_ARCH_X86_64, 0}, {unix.AUDIT_ARCH_I386, 1}}
}

func lookup(name string) call {
	i, found := slices.BinarySearchFunc(calls, name, func(c call, name string) int { return strings.Compare(c.name, name) })
	if !found {
		panic("seccomp: bug: no system call is named " + name)
	}
	return calls[i]
}

// Name gives the name of a call that a notification reports.
func Name(audit uint32, number int32) string {
	for _, abi := range abis(runtime.GOARCH) {
		for i := range calls {
			if abi.audit == audit && calls[i].numbers[abi.column] == number {
				return calls[i].name
			}
		}
	}
	return ""
}

// Program is a classic BPF program.
type Program []unix.SockFilter

// check is a call with the code that decides on it. Every path through the code returns.
type check struct {
	name string
	code Program
}

// Offsets in struct seccomp_data. Of an argument only the low half is read: all that we
// check are 32 bits wide to the kernel, which ignores the rest.
const (
	numberOffset = 0
	abiOffset    = 4
	argsOffset   = 16
)

// Build gives the filter for this machine.
func Build(options Options) Program { return build(options, runtime.GOARCH) }

// Prepare does the slow part of Build ahead of time.
func Prepare() { allowedCalls() }

var allowedCalls = sync.OnceValue(func() []call { return lookupAll(allowed) })

func lookupAll(names string) []call {
	found := make([]call, 0, len(calls))
	for name := range strings.FieldsSeq(names) {
		found = append(found, lookup(name))
	}
	return found
}

func build(options Options, goarch string) Program {
	plain := allowedCalls()
	if options.NestedNamespaces {
		plain = slices.Concat(plain, lookupAll(nesting))
	}
	special := checks(options)
	if options.KeepDumpable {
		special = append(special, check{"prctl", Program{loadArg(0), jump(unix.BPF_JEQ, unix.PR_SET_DUMPABLE, 0, 1), fail(0)[0], allow()}})
	}
	program := Program{load(abiOffset)}
	for _, abi := range abis(goarch) {
		section := buildSection(abi, plain, special)
		if options.Trace {
			section = traced(abi, section)
		}
		section = append(guards(abi, keepLimits(options)), section...)
		program = append(program, jump(unix.BPF_JEQ, abi.audit, 1, 0),
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(len(section))})
		program = append(program, section...)
	}
	return append(program, verdict(unix.SECCOMP_RET_KILL_PROCESS))
}

// guards are checks that may run off their ends, into what follows.
func guards(abi abi, list []check) (front Program) {
	for _, c := range list {
		if number := lookup(c.name).numbers[abi.column]; number >= 0 {
			front = append(append(front, load(numberOffset), jump(unix.BPF_JEQ, uint32(number), 0, len(c.code))), c.code...)
		}
	}
	return front
}

func buildSection(abi abi, plain []call, special []check) Program {
	section := Program{load(numberOffset)}
	for _, c := range special {
		if number := lookup(c.name).numbers[abi.column]; number >= 0 {
			section = append(section, jump(unix.BPF_JEQ, uint32(number), 0, len(c.code)))
			section = append(section, c.code...)
		}
	}
	numbers := make([]uint32, 0, len(plain))
	for _, c := range plain {
		if number := c.numbers[abi.column]; number >= 0 {
			numbers = append(numbers, uint32(number))
		}
	}
	slices.Sort(numbers)
	// Runs of consecutive numbers keep the program short, and the kernel compiles it for every command.
	var edges []uint32
	for _, number := range slices.Compact(numbers) {
		if last := len(edges) - 1; last >= 0 && edges[last] == number {
			edges[last]++
		} else {
			edges = append(edges, number, number+1)
		}
	}
	section = search(section, edges, 0, len(section)+len(edges))
	// The calls of x32 have a high bit set, so they count as unknown.
	newestKnown := uint32(lookup("removexattrat").numbers[abi.column])
	return slices.Concat(section, Program{allow(), jump(unix.BPF_JGT, newestKnown, 0, 1)}, fail(unix.ENOSYS), fail(unix.EPERM))
}

// traced has a section notify wherever it would allow. A clone that makes no namespace is as untraced as a fork.
func traced(abi abi, section Program) Program {
	plainFork := check{"clone", Program{loadArg(0), jump(unix.BPF_JSET, newNamespaces, 1, 0), allow()}}
	front := append(guards(abi, []check{plainFork}), load(numberOffset))
	for _, c := range lookupAll(untraced) {
		if number := c.numbers[abi.column]; number >= 0 {
			front = append(front, jump(unix.BPF_JEQ, uint32(number), 0, 1), allow())
		}
	}
	for i := range section {
		if section[i] == allow() {
			section[i] = notify()[0]
		}
	}
	return append(front, section...)
}

// search appends a binary search among the edges of the allowed runs, of which passed lie below.
// It ends at the instruction numbered allowAt, or for a refusal at the next. The kernel tries every
// number when it installs the filter, so a list would cost each command's start.
func search(program Program, edges []uint32, passed, allowAt int) Program {
	middle := len(edges) / 2
	below, above := edges[:middle], edges[middle+1:]
	// After an odd number of edges we are inside a run.
	toEnd := func(passed int) int { return allowAt + 1 - passed%2 - len(program) - 1 }
	ifAbove, ifBelow := len(below), 0
	if len(above) == 0 {
		ifAbove = toEnd(passed + middle + 1)
	}
	if len(below) == 0 {
		ifBelow = toEnd(passed)
	}
	program = append(program, jump(unix.BPF_JGE, edges[middle], ifAbove, ifBelow))
	if len(below) > 0 {
		program = search(program, below, passed, allowAt)
	}
	if len(above) > 0 {
		program = search(program, above, passed+middle+1, allowAt)
	}
	return program
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func loadArg(index uint32) unix.SockFilter { return load(argsOffset + 8*index) }

func jump(test uint16, value uint32, skipIfTrue, skipIfFalse int) unix.SockFilter {
	if max(skipIfTrue, skipIfFalse) > math.MaxUint8 {
		panic("seccomp: bug: a jump is too far")
	}
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(skipIfTrue), Jf: uint8(skipIfFalse)}
}

func verdict(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func allow() unix.SockFilter { return verdict(unix.SECCOMP_RET_ALLOW) }
func notify() Program        { return Program{verdict(unix.SECCOMP_RET_USER_NOTIF)} }

func fail(errno syscall.Errno) Program {
	return Program{verdict(unix.SECCOMP_RET_ERRNO | uint32(errno))}
}

func onlyValues(arg uint32, errno syscall.Errno, values ...uint32) Program {
	return append(append(matchValues(arg, values), fail(errno)...), allow())
}

func exceptValues(arg uint32, errno syscall.Errno, values ...uint32) Program {
	return append(append(matchValues(arg, values), allow()), fail(errno)...)
}

// matchValues skips the instruction that follows it if the argument is one of the values.
func matchValues(arg uint32, values []uint32) Program {
	code := Program{loadArg(arg)}
	for i, value := range values {
		code = append(code, jump(unix.BPF_JEQ, value, len(values)-i, 0))
	}
	return code
}

func exceptBits(arg, bits uint32) Program {
	return append(Program{loadArg(arg), jump(unix.BPF_JSET, bits, 1, 0), allow()}, fail(unix.EPERM)...)
}

// feignOwners checks the user of a chown, and the group after it. An errno of zero is a success.
func feignOwners(userArg, count uint32) Program {
	const unchanged = math.MaxUint32
	return append(Program{
		loadArg(userArg), jump(unix.BPF_JEQ, unchanged, 1, 0), jump(unix.BPF_JGE, count, 4, 0),
		loadArg(userArg + 1), jump(unix.BPF_JEQ, unchanged, 1, 0), jump(unix.BPF_JGE, count, 1, 0), allow(),
	}, fail(0)...)
}

// exceptCreatedBits checks the mode of an open, which means something only if the flags create a file.
func exceptCreatedBits(flagsArg, bits uint32) Program {
	const creates = unix.O_CREAT | (unix.O_TMPFILE &^ unix.O_DIRECTORY)
	return append(Program{loadArg(flagsArg), jump(unix.BPF_JSET, creates, 1, 0), allow()}, exceptBits(flagsArg+1, bits)...)
}
