package container

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	unshared "github.com/paddock-sandbox/paddock/internal/isolation/process"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// host is what decides why a machine refuses a sandbox.
type host struct {
	program string
	// read gives a file of /proc without its newline, or "".
	read        func(path string) string
	inContainer bool
	root        bool
}

// explain adds the fix to an error that comes from how the machine is set up.
func explain(err error) error {
	program, _ := companion.Program()
	fix := host{
		program: program,
		read: func(path string) string {
			data, _ := os.ReadFile(path)
			return strings.TrimSpace(string(data))
		},
		inContainer: files.Exists("/.dockerenv") || files.Exists("/run/.containerenv") || os.Getenv("KUBERNETES_SERVICE_HOST") != "",
		root:        os.Geteuid() == 0,
	}.fix(err)
	if fix == "" {
		return err
	}
	if _, err := unshared.New(isolation.Options{}).Check(); err == nil {
		fix += "\nOr add --isolation process, which needs no namespaces, and has no network."
	}
	// Not wrapped: another kind of workspace would fail in the same way.
	return fmt.Errorf("cannot make a sandbox: %s\n%s", err.Error(), fix)
}

func (h host) fix(err error) string {
	const appArmorRefuses = "AppArmor lets this program make a user namespace but not use it, as on Ubuntu 24.04. "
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
	case refused && !h.mayMount() && h.read("/proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "This machine keeps user namespaces for root. As root, run: sysctl kernel.unprivileged_userns_clone=1"
	case refused && stepName == mountProcStep:
		return "Parts of /proc are masked here, as in a container. Start the container with: --security-opt systempaths=unconfined"
	case refused && h.restrictedByAppArmor() && !h.inContainer && (!h.filtered() || stepName != spawn.CloneStep):
		return appArmorRefuses + "Install the profile for this program alone:\n" +
			"  paddock doctor --apparmor-profile | sudo tee /etc/apparmor.d/paddock && sudo apparmor_parser -r /etc/apparmor.d/paddock"
	case refused && h.restrictedByAppArmor() && !h.filtered() && !h.root:
		// The container has its options already.
		return appArmorRefuses + "Save the output of `paddock doctor --apparmor-profile` as /etc/apparmor.d/paddock " +
			"on the container's host, and run there: sudo apparmor_parser -r /etc/apparmor.d/paddock"
	case refused && (h.inContainer || h.filtered()):
		return "Paddock runs in a container or under a seccomp filter that forbids namespaces. " + h.containerFix()
	case errors.Is(err, unix.ENOSYS):
		return "Paddock needs Linux 5.15 or later, and a container may hide its system calls. " + h.containerFix()
	}
	return ""
}

func (h host) containerFix() string {
	const fix = "Start the container with: --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
	if h.root {
		// Root hands its files to an unprivileged guest through id-mapped mounts.
		return fix + " --cap-add SYS_ADMIN\nAn ordinary user in the container does not need that capability, which is safer."
	}
	return fix
}

func (h host) status(key string) string {
	for line := range strings.Lines(h.read("/proc/self/status")) {
		if value, ok := strings.CutPrefix(line, key+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func (h host) filtered() bool { return h.status("Seccomp") == "2" }

func (h host) mayMount() bool {
	capabilities, _ := strconv.ParseUint(h.status("CapEff"), 16, 64)
	return capabilities&(1<<unix.CAP_SYS_ADMIN) != 0
}

// restrictedByAppArmor reports whether Ubuntu's restriction applies to us. It spares an
// administrator, and a program whose profile allows user namespaces, as ours does.
func (h host) restrictedByAppArmor() bool {
	return h.read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1" && !h.mayMount() &&
		!strings.HasPrefix(h.read("/proc/self/attr/current"), "paddock ") && !h.confinedByContainer()
}

func (h host) confinedByContainer() bool {
	return h.inContainer && strings.HasSuffix(h.read("/proc/self/attr/current"), "(enforce)")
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
