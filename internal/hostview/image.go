package hostview

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// addImage is addSystem for an image. Of the host's programs only the agent is shown, unless it is a part of the host's system.
func (b *builder) addImage() {
	system := b.Request.Image
	b.View.Image, b.shell = system, system.Shell()
	b.Links["/etc/mtab"] = "/proc/self/mounts"
	addNetworkFiles(b.Files)
	if _, found := system.FindFile("/etc/nsswitch.conf"); !found {
		b.Files["/etc/nsswitch.conf"] = nameServices
	}
	users, groups := system.ReadFile("/etc/passwd"), system.ReadFile("/etc/group")
	if b.Bare && !strings.Contains("\n"+users, "\nroot:") {
		// For sudo.
		users, groups = "root:x:0:0::/root:/bin/sh\n"+users, "root:x:0:\n"+groups
	}
	b.addAccounts(users, groups)
	path := system.Getenv("PATH")
	if b.addAgent(); len(b.Mounts) > 0 {
		if program, err := exec.LookPath(b.Agent.Command); err == nil && filepath.IsAbs(program) {
			path += ":" + filepath.Dir(program)
		}
	}
	b.Env = SetEnv(system.Env, "PATH="+path)
}

// addOwnSystem is addImage for a system that cannot be read, whose accounts are therefore replaced.
func (b *builder) addOwnSystem() {
	b.shell, b.Env = b.System.Shell, b.System.Env
	addNetworkFiles(b.Files)
	b.addAccounts("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", "root:x:0:\nnogroup:x:65534:\n")
}

// checkImageLinks refuses a mount whose folders would hide a link that the image's programs need, such as /lib.
func (b *builder) checkImageLinks() error {
	if b.Request.Image == nil {
		return nil
	}
	for _, m := range append(b.Mounts, isolation.Mount{Target: b.Project}) {
		if !IsSystem(m.Target) {
			continue
		}
		if entry, _ := b.Request.Image.Find(filepath.Dir(m.Target)); entry.Path != filepath.Dir(m.Target) {
			return fmt.Errorf("%s cannot be shown in the image %s, where the way to it passes a link; move it out of the system's folders", m.Target, b.Request.Image.Name)
		}
	}
	return nil
}

// StepView is the view of a step of a build. What it changes is kept, so it has as little as can be beside the image.
func StepView(system *image.Image, env []string, p policy.Policy) View {
	b := builder{Request: Request{Policy: p}, View: View{Filesystem: isolation.Filesystem{Image: system, Step: true, Files: map[string]string{}}}}
	addNetworkFiles(b.Files)
	b.Env = env
	b.addPolicyEnv()
	return b.View
}

// IsOfStep reports whether a path is one that a step is given, and that is no part of what it makes.
func IsOfStep(path string) bool {
	return files.WithinAny([]string{"/etc/hosts", "/etc/resolv.conf", "/etc/paddock", isolation.OwnFolder}, path)
}
