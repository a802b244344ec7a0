package gvisor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// runsc is gVisor's program. Releases differ in their flags and defaults, and not all builds
// know their release, so we go by what each says of its flags.
type runsc struct {
	path string
	// told is its version on one line, and then its list of flags.
	told string
	// unshare makes it root of a user namespace. It would do that by starting itself again, which takes many times as long.
	unshare string
}

func findRunsc(options isolation.Options) (runsc, error) {
	path, found := files.FindOutside("runsc", options.Projects...)
	if !found {
		return runsc{}, errors.New("the gvisor isolation needs runsc on PATH, outside the project\nInstall the package runsc, or a release of gVisor")
	}
	r := runsc{path: files.Resolve(path)}
	if err := r.ask(options.Cache); err != nil {
		return r, err
	}
	for _, flag := range []string{"rootless", "ignore-cgroups", "host-uds"} {
		if !r.has(flag) {
			return r, fmt.Errorf("%s has no --%s, so it is too old or not gVisor's\nInstall a release of December 2022 or later", text.Path(r.path), flag)
		}
	}
	// A jail has all that the system's needs. Links stay as they are, since busybox goes by its name.
	for _, r.unshare = range []string{"/usr/bin/unshare", "/bin/unshare"} {
		if _, err := exec.LookPath(r.unshare); err == nil {
			return r, nil
		}
	}
	return r, errors.New("the gvisor isolation needs unshare in /usr/bin or /bin\nInstall the package util-linux")
}

// ask keeps the answer for as long as the file is the same, since asking takes a good part of a start.
func (r *runsc) ask(cache string) error {
	var status unix.Stat_t
	if err := unix.Stat(r.path, &status); err != nil {
		return &os.PathError{Op: "stat", Path: r.path, Err: err}
	}
	kept := filepath.Join(cache, fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, r.path, status.Ino, status.Size, status.Ctim))))
	if told, err := files.Read(kept, mebibyte); err == nil && strings.HasSuffix(string(told), "\n") {
		r.told = string(told)
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var answers []string
	for _, question := range []string{"--version", "flags"} {
		command := exec.CommandContext(ctx, r.path, question)
		command.Dir, command.Env, command.WaitDelay = "/", []string{}, time.Second
		answer, err := command.CombinedOutput()
		if err != nil {
			return fmt.Errorf("`%s %s` failed (%w): %s\nInstall runsc again", text.Path(r.path), question, err, text.Clip(text.Line(string(answer)), 200))
		}
		answers = append(answers, string(answer))
	}
	version, _, _ := strings.Cut(answers[0], "\n")
	r.told = version + "\n" + answers[1] + "\n"
	if os.MkdirAll(cache, 0o700) == nil {
		_ = files.Replace(kept, []byte(r.told), files.Unsynced)
	}
	return nil
}

// help gives what is said of a flag, or nothing if there is none of that name.
func (r runsc) help(flag string) string {
	for entry := range strings.SplitSeq(r.told, "\n  -") {
		if words := strings.Fields(entry); len(words) > 0 && words[0] == flag {
			return entry
		}
	}
	return ""
}

func (r runsc) has(flag string) bool { return r.help(flag) != "" }

func (r runsc) platform() string {
	if strings.Contains(r.help("platform"), "systrap") {
		return "systrap"
	}
	return "ptrace"
}

func (r runsc) String() string {
	version, _, _ := strings.Cut(r.told, "\n")
	return fmt.Sprintf("runsc %s (%s)", text.Clip(text.Line(strings.TrimPrefix(version, "runsc version ")), 60), r.platform())
}

// flags leaves nothing that matters to a default.
func (r runsc) flags(writableSystem bool) []string {
	flags := []string{
		// The jail has the cgroups. Process 1 needs a raw socket to set its redirect rule.
		"--rootless", "--ignore-cgroups", "--root=" + statePath, "--platform=" + r.platform(), "--network=none", "--net-raw",
		"--host-uds=none", "--file-access-mounts=shared",
		// Or else the kernel's last words would go nowhere.
		"--panic-log=/proc/self/fd/2",
	}
	// See changingPlaces.
	if writableSystem {
		flags = append(flags, "--file-access=shared")
	} else {
		flags = append(flags, "--file-access=exclusive")
	}
	for _, flag := range []string{
		"host-fifo=none",
		// Writes must reach the jail's mounts.
		"overlay2=none",
		// With it, gVisor's kernel could open the host's files itself.
		"directfs=false",
		"host-settings=ignore",
		// Patched calls do not go together with the gate's ptrace.
		"systrap-disable-syscall-patching=true",
		// The default is a namespace that all sandboxes share, and that stays mounted.
		"gofer-network-namespace=new",
	} {
		if name, _, _ := strings.Cut(flag, "="); r.has(name) {
			flags = append(flags, "--"+flag)
		}
	}
	return flags
}

// command gives the command that runs a sandbox, and adds what that needs to its jail.
func (r runsc) command(runtime *container.Runtime, writableSystem bool) []string {
	shown := runtime.Show(r.path)
	// Newer releases have parts in a folder beside the program.
	const parts = "gvisor-bin"
	if source := filepath.Join(filepath.Dir(r.path), parts); shown != r.path && files.IsFolder(source) {
		runtime.Mounts = append(runtime.Mounts, isolation.Mount{Kind: isolation.Shared, Source: files.Resolve(source), Target: filepath.Join(filepath.Dir(shown), parts)})
	}
	return slices.Concat([]string{r.unshare, "-Urm", shown}, r.flags(writableSystem), []string{"run", "--bundle=" + bundlePath, isolation.Hostname})
}
