package cgroup

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	systemdPatience = 10 * time.Second
	// initLeaf is the cgroup of process 1, in the scope.
	initLeaf = "init"
)

// callSystemd calls a method of the user's manager, or for root of the system's.
func callSystemd(ctx context.Context, method ...string) error {
	manager, env, fix := "--system", []string{}, "install and start D-Bus"
	if uid := os.Geteuid(); uid != 0 {
		manager, env = "--user", []string{"XDG_RUNTIME_DIR=/run/user/" + strconv.Itoa(uid)}
		fix = "log in with a user session, or run `loginctl enable-linger`; on Debian and Ubuntu that needs the package dbus-user-session"
	}
	// By its full path: PATH may name a folder of the project. Linking a D-Bus library instead
	// would slow every start, also where there is no systemd.
	call := exec.CommandContext(ctx, "/usr/bin/busctl", append([]string{
		manager, "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
	}, method...)...)
	call.Env = env
	if output, err := call.CombinedOutput(); err != nil {
		return fmt.Errorf("systemd gave no cgroup (%w: %s); %s", err, strings.TrimSpace(string(output)), fix)
	}
	return nil
}

// startScope asks systemd for a delegated scope around process 1, and gives its folder.
// systemd removes the scope when that process has gone.
func startScope(name string, init int) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), systemdPatience)
	defer cancel()
	unit, pid := name+".scope", strconv.Itoa(init)
	if err := callSystemd(ctx, "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "4",
		"Description", "s", "Paddock sandbox", "PIDs", "au", "1", pid,
		"Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "0"); err != nil {
		return "", err
	}
	// The call only queues a job.
	for ; ctx.Err() == nil; time.Sleep(500 * time.Microsecond) {
		current, err := memberships(pid)
		if err != nil {
			return "", err
		}
		if filepath.Base(current[""]) == unit {
			return vacate(filepath.Join(mountPoint, current[""]), init)
		}
	}
	return "", fmt.Errorf("systemd did not start %s in time", unit)
}

// vacate moves process 1 into a leaf, since only an empty cgroup can hand out controllers.
func vacate(scope string, init int) (string, error) {
	folder := filepath.Join(scope, initLeaf)
	if err := os.Mkdir(folder, 0o755); err != nil {
		return "", err
	}
	return scope, write(folder, "cgroup.procs", init)
}

// enterScope puts a nested sandbox's process 1 beside its parent's, from where its commands can
// pass the door. An ordinary user cannot move a process out of a login session, but systemd can.
func enterScope(scope string, init int) error {
	if write(filepath.Join(scope, initLeaf), "cgroup.procs", init) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), systemdPatience)
	defer cancel()
	return callSystemd(ctx, "AttachProcessesToUnit", "ssau", filepath.Base(scope), "/"+initLeaf, "1", strconv.Itoa(init))
}
