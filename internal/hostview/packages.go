package hostview

import (
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// What root needs beside the system to install Debian's packages. Of apt's settings only the distribution's
// own sources are carried over: others, and their logins and proxies, may hold credentials.
var (
	packageFiles = []string{
		"/var/lib/dpkg", "/etc/dpkg", "/etc/apt/trusted.gpg.d", "/etc/apt/trusted.gpg", "/etc/debconf.conf",
		"/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/login.defs", "/etc/adduser.conf", "/etc/ca-certificates.conf",
	}
	packageSources = []string{"/etc/apt/sources.list", "/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list.d/ubuntu.sources"}
	packageFolders = []string{
		"/etc/apt/apt.conf.d", "/etc/apt/preferences.d", "/etc/apt/sources.list.d", "/var/cache/apt/archives/partial", "/var/cache/debconf",
		"/var/lib/apt/lists/partial", "/var/log/apt",
	}
)

func (b *builder) addPackageManager() {
	b.Folders = []string{"/opt", "/srv", "/mnt", "/run/lock", "/var/cache", "/var/lib", "/var/log"}
	b.Warnings = append(b.Warnings, "without --image, root can add, replace and remove the files of the host's system, but cannot edit them in place or upgrade a package")
	if !files.Exists(packageFiles[0]) {
		return
	}
	b.Folders = append(b.Folders, packageFolders...)
	for _, path := range packageFiles {
		if source := files.Resolve(path); files.Exists(source) {
			b.Mounts = append(b.Mounts, isolation.Mount{Kind: isolation.System, Source: source, Target: path})
		}
	}
	for _, path := range packageSources {
		if sources, err := files.Read(path, maxSettingsFile); err == nil {
			b.Files[path] = text.RedactURLs(string(sources))
		}
	}
}

// systemAccounts gives the users or groups that the host's packages have made, and that their database names.
func systemAccounts(table string) string {
	const firstOrdinary = 1000
	data, _ := files.Read(table, maxSettingsFile)
	var kept strings.Builder
	for line := range strings.Lines(string(data)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) < 4 {
			continue
		}
		if id, _ := strconv.Atoi(fields[2]); id > 0 && id < firstOrdinary {
			// Without a password, and without a group's members.
			if fields[1] = "x"; len(fields) == 4 {
				fields[3] = ""
			}
			kept.WriteString(strings.Join(fields, ":") + "\n")
		}
	}
	return kept.String()
}
