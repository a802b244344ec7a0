package seccomp

import (
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// FeignRoot gives a filter for a command to add to its own. It then reads its ids as 0, and each change of
// owner or user succeeds and does nothing. Like any further filter, it cannot allow what the first refuses.
func FeignRoot() Program {
	const feigned = "getuid geteuid getgid getegid chown lchown fchown fchownat setuid setreuid setresuid setgid setregid setresgid setgroups"
	program := Program{load(abiOffset)}
	for _, abi := range abis(runtime.GOARCH) {
		section := Program{load(numberOffset)}
		for _, c := range calls {
			if number := c.numbers[abi.column]; number >= 0 && strings.Contains(" "+feigned+" ", " "+strings.TrimSuffix(c.name, "32")+" ") {
				// An errno of zero makes the call return zero.
				section = append(append(section, jump(unix.BPF_JEQ, uint32(number), 0, 1)), fail(0)...)
			}
		}
		section = append(section, allow())
		program = append(append(program, jump(unix.BPF_JEQ, abi.audit, 0, len(section))), section...)
	}
	return append(program, allow())
}
