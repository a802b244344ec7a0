package container

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// host is what decides why a machine refuses a sandbox.
type host struct {
	program string
	// read gives a file of /proc without its newline, or "".
	read        func(path string) string
	inContainer bool
}

// explain adds the fix to an error that comes from how the machine is set up.
func explain(err error) error {
	program, _ := os.Executable()
	fix := host{
		program: program,
		read: func(path string) string {
			data, _ := os.ReadFile(path)
			return strings.TrimSpace(string(data))
		},
		inContainer: files.Exists("/.dockerenv") || files.Exists("/run/.containerenv") || os.Getenv("KUBERNETES_SERVICE_HOST") != "",
	}.fix(err)
	if fix == "" {
		return err
	}
	// Not wrapped: another kind of workspace would fail in the same way.
	return fmt.Errorf("cannot make a sandbox: %s\n%s", err.Error(), fix)
}

func (h host) fix(err error) string {
	const containerOptions = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
	var step *spawn.Error
	stepName := ""
	if errors.As(err, &step) {
		stepName = step.Step
	}
	refused := errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES)
	var overlay *isolation.OverlayError
	var path *os.PathError
	switch {
	case errors.As(err, &overlay), errors.As(err, &path) && !strings.HasPrefix(path.Path, "/proc/"):
		return ""
	case stepName == spawn.CloneStep && errors.Is(err, unix.ENOSPC):
		return "This machine allows no more namespaces. As root, raise the user.max_*_namespaces settings, such as: sysctl user.max_user_namespaces=15000"
	case refused && stepName == spawn.ExecStep:
		return "The sandbox's user may not run Paddock's own program. Run: chmod a+rx " + h.program
	case refused && h.read("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "This machine keeps user namespaces for root. As root, run: sysctl kernel.unprivileged_userns_clone=1"
	case refused && stepName == mountProcStep:
		return "Parts of /proc are masked here, as in a container. Start the container with: --security-opt systempaths=unconfined"
	case refused && (h.inContainer || strings.Contains(h.read("/proc/self/status"), "Seccomp:\t2")):
		return "Paddock runs in a container or under a seccomp filter that forbids namespaces. Start the container with: " + containerOptions
	case refused && h.read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor lets this program make a user namespace but not use it, as on Ubuntu 24.04. Install the profile for this program alone:\n" +
			"  paddock doctor --apparmor-profile | sudo tee /etc/apparmor.d/paddock && sudo apparmor_parser -r /etc/apparmor.d/paddock"
	case errors.Is(err, unix.ENOSYS):
		return "Paddock needs Linux 5.15 or later. In a container, start it with: " + containerOptions
	}
	return ""
}

// AppArmorProfile gives the profile that lets one program use user namespaces.
func AppArmorProfile(program string) string {
	return fmt.Sprintf(`# Lets Paddock, and no other program, use the user namespaces that it makes.
abi <abi/4.0>,
include <tunables/global>

profile paddock %q flags=(unconfined) {
  userns,

  include if exists <local/paddock>
}
`, program)
}
