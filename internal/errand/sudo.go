package errand

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/seccomp"
)

// Sudo stands in for sudo. It gains nothing, since nothing in a sandbox can: the command only reads its ids as
// root's, and its chown seems to work. That is enough for package managers, because the user owns the system already.
func Sudo(args []string) int {
	err := sudo(args)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "sudo:", err)
	if errors.Is(err, exec.ErrNotFound) {
		return channel.StatusNotFound
	}
	return 1
}

func sudo(args []string) error {
	flags := pflag.NewFlagSet("sudo", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	flags.Usage = func() {}
	account, folder := flags.StringP("user", "u", "root", ""), flags.StringP("chdir", "D", "", "")
	login, shell := flags.BoolP("login", "i", false, ""), flags.BoolP("shell", "s", false, "")
	keepEnv := flags.StringP("preserve-env", "E", "", "")
	flags.Lookup("preserve-env").NoOptDefVal = "all"
	flags.StringP("prompt", "p", "", "")
	// There is no password to ask for, check or forget.
	for short, name := range map[string]string{"H": "set-home", "n": "non-interactive", "S": "stdin", "v": "validate", "k": "reset-timestamp", "l": "list"} {
		flags.BoolP(name, short, false, "")
	}
	if err := flags.Parse(args); err != nil {
		return fmt.Errorf("%w; this is Paddock's stand-in, which takes -u, -i, -s, -D, -E, -H, -n, -S, -p, -v, -k and -l", err)
	}
	args = flags.Args()
	switch *account {
	case "root", "#0":
		if err := seemRoot(*keepEnv != "" && !flags.Changed("set-home")); err != nil {
			return err
		}
	case hostview.BareUser:
		if os.Getuid() == 0 {
			return errors.New("what runs under sudo cannot become the user again in this sandbox; run it without sudo")
		}
	default:
		return fmt.Errorf("this sandbox has the users %s and root, and cannot run a command as %s", hostview.BareUser, *account)
	}
	for ; len(args) > 0 && strings.Contains(args[0], "=") && !strings.HasPrefix(args[0], "/"); args = args[1:] {
		name, value, _ := strings.Cut(args[0], "=")
		_ = os.Setenv(name, value)
	}
	switch {
	case flags.Changed("list"), len(args) == 0 && (flags.Changed("validate") || flags.Changed("reset-timestamp")):
		return nil
	case *login || *shell:
		args = inShell(args, *login)
	case len(args) == 0:
		return errors.New("name a command")
	}
	if *login && *folder == "" {
		_ = os.Chdir(os.Getenv("HOME"))
	} else if *folder != "" {
		if err := os.Chdir(*folder); err != nil {
			return err
		}
	}
	program, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return fmt.Errorf("%s: %w", args[0], syscall.Exec(program, args, os.Environ()))
}

func inShell(args []string, login bool) []string {
	shell := []string{os.Getenv("SHELL")}
	if login {
		shell = append(shell, "-l")
	}
	if len(args) == 0 {
		return shell
	}
	return append(append(shell, "-c", `"$@"`, "sudo"), args...)
}

func seemRoot(keepHome bool) error {
	if os.Getuid() == 0 {
		return nil
	}
	// Git trusts a repository of SUDO_UID's.
	env := map[string]string{
		"SUDO_USER": hostview.BareUser, "SUDO_UID": strconv.Itoa(os.Getuid()), "SUDO_GID": strconv.Itoa(os.Getgid()), "USER": "root", "LOGNAME": "root",
		"PATH": os.Getenv("PATH") + ":/usr/local/sbin:/usr/sbin:/sbin",
	}
	if !keepHome && unix.Access("/root", unix.W_OK) == nil {
		env["HOME"] = "/root"
	}
	for name, value := range env {
		_ = os.Setenv(name, value)
	}
	// The filter is this thread's, and the exec must be too.
	runtime.LockOSThread()
	filter := seccomp.FeignRoot()
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return fmt.Errorf("cannot seem to be root under this isolation: %w", errno)
	}
	return nil
}
