package hostview

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

var systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"}

// systemFiles are what programs need from outside /usr. None holds a credential, which is
// why the settings of npm, pip, Maven and git are not among them.
var systemFiles = []string{
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/os-release", "/etc/debian_version", "/etc/redhat-release",
	"/etc/services", "/etc/protocols", "/etc/mime.types", "/etc/inputrc", "/etc/terminfo", "/etc/fonts", "/var/cache/fontconfig",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates/extracted",
	"/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf", "/etc/pki/java", "/etc/crypto-policies",
	"/etc/maven/m2.conf", "/etc/maven/logging", "/etc/m2.conf", "/etc/chromium.d", "/etc/php", "/etc/R", "/etc/mono", "/etc/texmf", "/var/lib/texmf",
}

func isSystem(path string) bool { return files.WithinAny(systemFolders, path) }
func isKernel(path string) bool {
	return files.WithinAny([]string{"/proc", "/sys", "/dev"}, path) && !strings.HasPrefix(path, "/dev/shm/")
}

func (b *builder) addSystem() {
	// Each Java runtime of a distribution keeps its settings in a folder of its own.
	paths := slices.Concat(systemFolders, systemFiles)
	for _, name := range files.List("/etc") {
		if strings.HasPrefix(name, "java") {
			paths = append(paths, "/etc/"+name)
		}
	}
	for _, path := range paths {
		if unix.Access(path, unix.F_OK) != nil {
			continue
		}
		if source := files.Resolve(path); source != path && isSystem(source) {
			b.Links[path] = source
		} else {
			b.Mounts = append(b.Mounts, isolation.Mount{Kind: isolation.System, Source: source, Target: path})
		}
	}
	b.Links["/etc/mtab"] = "/proc/self/mounts"

	const nobody = 65534
	name, id := b.userName(), b.Identity.Inside
	b.Files["/etc/passwd"] = fmt.Sprintf("%s:x:%d:%d::%s:%s\nroot:x:0:0::/:/bin/sh\nnobody:x:%d:%[6]d::/:/bin/false\n",
		name, id.UID, id.GID, b.View.GuestHome, Shell(), nobody)
	b.Files["/etc/group"] = fmt.Sprintf("%s:x:%d:\nroot:x:0:\nnogroup:x:%d:\n", name, id.GID, nobody)
	b.Files["/etc/hosts"] = "127.0.0.1 localhost " + isolation.Hostname + "\n::1 localhost\n"
	b.Files["/etc/resolv.conf"] = "nameserver " + channel.Resolver + "\n"
	b.Files["/etc/nsswitch.conf"] = "passwd: files\ngroup: files\nhosts: files dns\n"
}

func (b *builder) userName() string {
	name := cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"))
	if name == "" || name == "root" || os.Geteuid() == 0 || strings.ContainsAny(name, ":\n") {
		return "user"
	}
	return name
}

// Shell gives the user's shell if a guest can see it, or else a plain one.
func Shell() string {
	for _, shell := range []string{os.Getenv("SHELL"), "/bin/bash"} {
		if isSystem(shell) && files.Exists(shell) && !slices.Contains([]string{"nologin", "false"}, filepath.Base(shell)) {
			return shell
		}
	}
	return "/bin/sh"
}
