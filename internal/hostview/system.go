package hostview

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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

// IsSystem reports whether a path lies in the folders of the host's system.
func IsSystem(path string) bool { return files.WithinAny(systemFolders, path) }

func isKernel(path string) bool {
	return files.WithinAny([]string{"/proc", "/sys", "/dev"}, path) && !strings.HasPrefix(path, "/dev/shm/")
}

// System gives the mounts and the links that show the host's system.
func System() (mounts []isolation.Mount, links map[string]string) {
	links = map[string]string{}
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
		if source := files.Resolve(path); source != path && IsSystem(source) {
			links[path] = source
		} else {
			mounts = append(mounts, isolation.Mount{Kind: isolation.System, Source: source, Target: path})
		}
	}
	return mounts, links
}

func (b *builder) addSystem() {
	b.Mounts, b.Links = System()
	b.Links["/etc/mtab"] = "/proc/self/mounts"
	b.Files["/etc/nsswitch.conf"], b.shell = nameServices, Shell()
	if b.Bare {
		b.shell = "/bin/bash"
	}
	addNetworkFiles(b.Files)
	users, groups := "root:x:0:0::/:/bin/sh\n", "root:x:0:\n"
	if b.Policy.Root {
		b.addPackageManager()
		users, groups = users+systemAccounts("/etc/passwd"), groups+systemAccounts("/etc/group")
	}
	b.addAccounts(users+"nobody:x:65534:65534::/:/bin/false\n", groups+"nogroup:x:65534:\n")
}

const nameServices = "passwd: files\ngroup: files\nhosts: files dns\n"

func addNetworkFiles(generated map[string]string) {
	generated["/etc/hosts"] = "127.0.0.1 localhost " + isolation.Hostname + "\n::1 localhost\n"
	generated["/etc/resolv.conf"] = "nameserver " + channel.Resolver + "\n"
}

// addAccounts adds the guest's user to the tables of users and groups. If they have that id, its name stays, and only its home changes.
func (b *builder) addAccounts(users, groups string) {
	id := b.Identity.Inside
	add := func(table string, id int, rest string) (name, whole string) {
		name = b.userName()
		var others []string
		own := ""
		for line := range strings.Lines(table) {
			switch fields := strings.Split(strings.TrimSpace(line), ":"); {
			case len(fields) > 2 && fields[2] == strconv.Itoa(id) && own == "":
				own = fields[0]
			case fields[0] == name && b.Bare:
			case fields[0] == name:
				name += "-" + isolation.Hostname
				fallthrough
			default:
				others = append(others, strings.TrimSpace(line)+"\n")
			}
		}
		if !b.Bare {
			name = cmp.Or(own, name)
		}
		return name, fmt.Sprintf("%s:x:%d:%s\n%s", name, id, rest, strings.Join(others, ""))
	}
	b.account, b.Files["/etc/passwd"] = add(users, id.UID, fmt.Sprintf("%d::%s:%s", id.GID, b.View.GuestHome, b.shell))
	_, b.Files["/etc/group"] = add(groups, id.GID, "")
}

func (b *builder) userName() string {
	if b.Policy.Root {
		return "root"
	}
	name := cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"))
	if b.Bare || name == "" || name == "root" || os.Geteuid() == 0 || strings.ContainsAny(name, ":\n") {
		return "user"
	}
	return name
}

// Shell gives the user's shell if a guest can see it, or else a plain one.
func Shell() string {
	for _, shell := range []string{os.Getenv("SHELL"), "/bin/bash"} {
		if IsSystem(shell) && files.Exists(shell) && !slices.Contains([]string{"nologin", "false"}, filepath.Base(shell)) {
			return shell
		}
	}
	return "/bin/sh"
}
