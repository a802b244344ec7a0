package seccomp

import (
	"encoding/binary"
	"slices"
	"testing"

	docker "github.com/moby/profiles/seccomp"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// machine runs a filter as the kernel would.
func machine(t *testing.T, program Program) func(audit uint32, number int32, args ...uint32) uint32 {
	t.Helper()
	var instructions []bpf.Instruction
	for _, i := range program {
		instructions = append(instructions, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	vm, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	return func(audit uint32, number int32, args ...uint32) uint32 {
		// This machine reads words in network order.
		data := make([]byte, 64)
		binary.BigEndian.PutUint32(data[numberOffset:], uint32(number))
		binary.BigEndian.PutUint32(data[abiOffset:], audit)
		for i, arg := range args {
			binary.BigEndian.PutUint32(data[argsOffset+8*i:], arg)
		}
		result, err := vm.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(result)
	}
}

func eachABI(t *testing.T, options Options, test func(t *testing.T, abi abi, run func(name string, args ...uint32) uint32)) {
	for _, goarch := range []string{"amd64", "arm64"} {
		vm := machine(t, build(options, goarch))
		for _, abi := range abis(goarch) {
			t.Run([]string{"amd64", "386", "arm64", "arm"}[abi.column], func(t *testing.T) {
				test(t, abi, func(name string, args ...uint32) uint32 {
					return vm(abi.audit, lookup(name).numbers[abi.column], args...)
				})
			})
		}
	}
}

// dockerAllows evaluates Docker's default profile for a container with no capabilities.
func dockerAllows(profile *docker.Seccomp, name string, firstArg uint64) bool {
	return slices.ContainsFunc(profile.Syscalls, func(rule *docker.Syscall) bool {
		if rule.Action != "SCMP_ACT_ALLOW" || !slices.Contains(rule.Names, name) || rule.Includes != nil && len(rule.Includes.Caps) > 0 {
			return false
		}
		for _, arg := range rule.Args {
			holds := map[string]bool{
				"SCMP_CMP_EQ": firstArg == arg.Value, "SCMP_CMP_LT": firstArg < arg.Value, "SCMP_CMP_MASKED_EQ": firstArg&arg.Value == arg.ValueTwo,
			}
			if arg.Index != 0 || !holds[string(arg.Op)] {
				return false
			}
		}
		return true
	})
}

func TestNothingPassesThatDockersDefaultRefuses(t *testing.T) {
	profile := docker.DefaultProfile()
	var firstArgs []uint32
	for i := range uint32(48) {
		firstArgs = append(firstArgs, i, 1<<(i%32))
	}
	eachABI(t, Options{}, func(t *testing.T, abi abi, run func(string, ...uint32) uint32) {
		passed := 0
		for _, c := range calls {
			for _, arg := range firstArgs {
				if c.numbers[abi.column] < 0 || run(c.name, arg) != unix.SECCOMP_RET_ALLOW {
					continue
				}
				if passed++; !dockerAllows(profile, c.name, uint64(arg)) {
					t.Errorf("%s(%#x) passes", c.name, arg)
				}
			}
		}
		if passed < 200*len(firstArgs) {
			t.Errorf("only %d cases pass", passed)
		}
	})
}

func TestEveryListedCallPasses(t *testing.T) {
	eachABI(t, Options{NestedNamespaces: true}, func(t *testing.T, abi abi, run func(string, ...uint32) uint32) {
		for _, c := range lookupAll(allowed + nesting) {
			arg := map[string]uint32{"socket": unix.AF_UNIX, "socketpair": unix.AF_UNIX}[c.name]
			if c.numbers[abi.column] >= 0 && run(c.name, arg) != unix.SECCOMP_RET_ALLOW {
				t.Errorf("%s does not pass", c.name)
			}
		}
	})
}

func TestArgumentsDecide(t *testing.T) {
	const allow, refuse = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	eachABI(t, Options{TrapRenames: true, ForbiddenModes: unix.S_ISUID}, func(t *testing.T, _ abi, run func(string, ...uint32) uint32) {
		for _, c := range []struct {
			name string
			args []uint32
			want uint32
		}{
			{"clone", []uint32{unix.CLONE_VM | unix.CLONE_THREAD}, allow},
			{"clone", []uint32{unix.CLONE_VM | unix.CLONE_NEWUSER}, refuse},
			{"ioctl", []uint32{0, unix.TCGETS}, allow},
			{"ioctl", []uint32{0, unix.TIOCSTI}, refuse},
			{"fchmodat", []uint32{0, 0, 0o755}, allow},
			{"fchmodat", []uint32{0, 0, 0o4755}, refuse},
			{"openat", []uint32{0, 0, unix.O_RDONLY, 0o4755}, allow},
			{"openat", []uint32{0, 0, unix.O_CREAT, 0o4755}, refuse},
			{"execve", nil, unix.SECCOMP_RET_USER_NOTIF},
			{"execveat", nil, unix.SECCOMP_RET_USER_NOTIF},
			{"renameat2", nil, unix.SECCOMP_RET_USER_NOTIF},
		} {
			if got := run(c.name, c.args...); got != c.want {
				t.Errorf("%s%o gives %#x, want %#x", c.name, c.args, got, c.want)
			}
		}
	})
}

func TestTracingLetsNoMorePass(t *testing.T) {
	for _, goarch := range []string{"amd64", "arm64"} {
		for _, options := range []Options{{ForbiddenModes: unix.S_ISUID}, {NestedNamespaces: true}} {
			plain := machine(t, build(options, goarch))
			options.Trace = true
			traced := machine(t, build(options, goarch))
			for _, abi := range abis(goarch) {
				for _, c := range calls {
					for _, arg := range []uint32{0, 1, unix.TIOCSTI, unix.CLONE_NEWUSER, unix.CLONE_NEWNS, ^uint32(0)} {
						want := plain(abi.audit, c.numbers[abi.column], arg, arg, arg, arg)
						isUntraced := slices.Contains(lookupAll(untraced), c) || c.name == "clone" && arg&newNamespaces == 0
						if want == unix.SECCOMP_RET_ALLOW && !isUntraced {
							want = unix.SECCOMP_RET_USER_NOTIF
						}
						if got := traced(abi.audit, c.numbers[abi.column], arg, arg, arg, arg); got != want {
							t.Errorf("%s(%#x) gives %#x, want %#x", c.name, arg, got, want)
						}
					}
				}
			}
		}
	}
}

func TestUnknownCallsAndABIs(t *testing.T) {
	const x32Bit, missing = 0x40000000, unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	run := machine(t, build(Options{}, "amd64"))
	for _, number := range []int32{999, x32Bit | lookup("getpid").numbers[0], -1} {
		if got := run(unix.AUDIT_ARCH_X86_64, number); got != missing {
			t.Errorf("call %#x gives %#x", number, got)
		}
	}
	if got := run(unix.AUDIT_ARCH_AARCH64, 0); got != unix.SECCOMP_RET_KILL_PROCESS {
		t.Errorf("a foreign ABI gives %#x", got)
	}
}

func TestExactlyTheListedCallsPass(t *testing.T) {
	eachABI(t, Options{}, func(t *testing.T, abi abi, run func(string, ...uint32) uint32) {
		for _, c := range calls {
			checked := slices.ContainsFunc(checks(Options{}), func(special check) bool { return special.name == c.name })
			if c.numbers[abi.column] >= 0 && !checked && (run(c.name) == unix.SECCOMP_RET_ALLOW) != slices.Contains(allowedCalls(), c) {
				t.Errorf("%s gets %#x", c.name, run(c.name))
			}
		}
	})
}

func TestOnlyOwnersThatDoNotExistAreFeigned(t *testing.T) {
	const allow, feign, same = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_ERRNO, ^uint32(0)
	eachABI(t, Options{Owners: 100}, func(t *testing.T, _ abi, run func(string, ...uint32) uint32) {
		for _, c := range [][3]uint32{{0, 0, allow}, {99, same, allow}, {same, same, allow}, {100, 0, feign}, {same, 100, feign}} {
			if byPath, byDescriptor := run("fchownat", 500, 500, c[0], c[1]), run("fchown", 500, c[0], c[1]); byPath != c[2] || byDescriptor != c[2] {
				t.Errorf("%d:%d gives %#x and %#x, want %#x", c[0], c[1], byPath, byDescriptor, c[2])
			}
		}
	})
}
