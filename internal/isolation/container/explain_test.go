package container

import (
	"errors"
	"maps"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/spawn"
)

// procFiles are the files of /proc that a made-up host has.
type procFiles map[string]string

func hostWith(layers ...procFiles) host {
	all := procFiles{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return host{program: "/opt/paddock", read: func(path string) string { return all[path] }}
}

func contained(h host) host { h.inContainer = true; return h }
func asRoot(h host) host    { h.root = true; return h }

func failedStep(step string, errno unix.Errno) error { return &spawn.Error{Step: step, Errno: errno} }

var (
	ubuntu = procFiles{
		"/proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1", "/proc/sys/kernel/unprivileged_userns_clone": "1",
		"/proc/self/attr/current": "unconfined", "/proc/self/status": "CapEff:\t0000000000000000\nSeccomp:\t0",
	}
	withFilter = procFiles{"/proc/self/status": "CapEff:\t0000000000000000\nSeccomp:\t2\nSeccomp_filters:\t1"}
	withAdmin  = procFiles{"/proc/self/status": "CapEff:\t000001ffffffffff\nSeccomp:\t0"}
)

// Field case 19. The errors are those that users of other sandboxes report from Ubuntu 24.04, at our own steps.
func TestUbuntusRefusalsNameTheProfile(t *testing.T) {
	for _, err := range []error{
		// With no profile to move the process to, the namespace itself is refused.
		failedStep(spawn.CloneStep, unix.EACCES),
		&os.PathError{Op: "open", Path: "/proc/7/setgroups", Err: unix.EACCES},
		errors.Join(&os.PathError{Op: "open", Path: "/proc/7/uid_map", Err: unix.EACCES}, nil),
		errors.Join(&os.PathError{Op: "write", Path: "/proc/7/uid_map", Err: unix.EPERM}, nil),
		failedStep("mount /opt/paddock", unix.EPERM),
		failedStep("make the mounts private", unix.EACCES),
		failedStep("bring loopback up", unix.EPERM),
	} {
		if fix := hostWith(ubuntu).fix(err); !strings.Contains(fix, "paddock doctor --apparmor-profile | sudo tee") {
			t.Errorf("%v: the fix is %q", err, fix)
		}
		if fix := hostWith().fix(err); fix != "" {
			t.Errorf("%v, without the restriction: the fix is %q", err, fix)
		}
	}
}

func TestEachRefusalGetsItsOwnFix(t *testing.T) {
	noClone, noMount := failedStep(spawn.CloneStep, unix.EPERM), failedStep("mount /opt/paddock", unix.EPERM)
	label := func(name string) procFiles { return procFiles{"/proc/self/attr/current": name} }
	oldDebian := procFiles{"/proc/sys/kernel/unprivileged_userns_clone": "0"}
	for _, c := range []struct {
		name string
		host host
		err  error
		// want is a part of the fix, or "" for no fix.
		want string
	}{
		{"no namespaces left", hostWith(), failedStep(spawn.CloneStep, unix.ENOSPC), "user.max_user_namespaces"},
		{"a full disk", hostWith(), failedStep("write /etc/passwd", unix.ENOSPC), ""},
		{"a private program", asRoot(hostWith(withAdmin)), failedStep(spawn.ExecStep, unix.EACCES), "chmod a+rx /opt/paddock"},
		{"namespaces for root only", hostWith(oldDebian), noClone, "unprivileged_userns_clone=1"},
		{"root, with namespaces for root only", asRoot(hostWith(oldDebian, withAdmin)), noMount, ""},
		{"a masked /proc", contained(hostWith()), failedStep(mountProcStep, unix.EPERM), "with: --security-opt systempaths=unconfined"},
		{"a container", contained(hostWith(withFilter)), noClone, "seccomp=unconfined"},
		{"root in a container", asRoot(contained(hostWith(withFilter))), noMount, "--cap-add SYS_ADMIN"},
		{"an unmarked container", hostWith(ubuntu, withFilter), noClone, "seccomp=unconfined"},
		{"an old kernel", hostWith(), failedStep("set a mount's flags", unix.ENOSYS), "Linux 5.15"},
		{"a container on Ubuntu", contained(hostWith(ubuntu, withFilter)), noClone, "seccomp=unconfined"},
		{"Docker's profile on Ubuntu", contained(hostWith(ubuntu, label("docker-default (enforce)"))), noMount, "apparmor=unconfined"},
		{"an open container on Ubuntu", contained(hostWith(ubuntu)), noMount, "on the container's host"},
		{"root in an open container on Ubuntu", asRoot(contained(hostWith(ubuntu))), noMount, "--cap-add SYS_ADMIN"},
		{"Ubuntu, under a harmless filter", hostWith(ubuntu, withFilter), noMount, "--apparmor-profile"},
		{"Ubuntu with our profile", hostWith(ubuntu, label("paddock (unconfined)")), failedStep("mount /srv", unix.EACCES), ""},
		{"root on Ubuntu", asRoot(hostWith(ubuntu, withAdmin)), noMount, ""},
		{"an unreadable file", contained(hostWith(ubuntu)), &os.PathError{Op: "open", Path: "/srv/x", Err: unix.EACCES}, ""},
		{"an overlay, which has a fallback", contained(hostWith(ubuntu)), &isolation.OverlayError{Err: noMount}, ""},
	} {
		if fix := c.host.fix(c.err); !strings.Contains(fix, c.want) || c.want == "" && fix != "" {
			t.Errorf("%s: the fix is %q, want %q", c.name, fix, c.want)
		}
	}
	if fix := contained(hostWith(withFilter)).fix(noClone); strings.Contains(fix, "--cap-add") {
		t.Errorf("an ordinary user needs no capability, but the fix is %q", fix)
	}
}

func TestTheShippedProfileIsTheOneThatDoctorPrints(t *testing.T) {
	shipped, err := os.ReadFile("../../../packaging/apparmor/paddock")
	if want := AppArmorProfile("/usr/bin/paddock"); err != nil || string(shipped) != want {
		t.Errorf("packaging/apparmor/paddock (%v) must hold:\n%s", err, want)
	}
}
