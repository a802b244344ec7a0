package container

import (
	"bytes"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// machine is what planning needs to know of the host as a whole.
type machine struct{ mountPoints, sockets []string }

func survey() (machine, error) {
	table, err := files.ReadKernel("/proc/self/mountinfo")
	if err != nil {
		return machine{}, err
	}
	mounts, err := mountinfo.GetMountsFromReader(bytes.NewReader(table), nil)
	m := machine{sockets: listeningSockets()}
	for _, entry := range mounts {
		m.mountPoints = append(m.mountPoints, entry.Mountpoint)
	}
	return m, err
}

// listeningSockets lists the paths that the host's sockets were bound to.
func listeningSockets() []string {
	table, _ := files.ReadKernel("/proc/net/unix")
	var paths []string
	for line := range strings.Lines(string(table)) {
		if _, path, ok := strings.Cut(line, " /"); ok {
			paths = append(paths, filepath.Clean("/"+strings.TrimSuffix(path, "\n")))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func socketsBelow(folder string) []string {
	var paths []string
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0 {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}
