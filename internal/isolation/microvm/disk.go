package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

// disk is a sparse file that takes all of a guest's writes.
type disk struct {
	path string
	size int64
}

func diskIn(scratch string) disk { return disk{path: filepath.Join(scratch, "disk")} }

// crowdsHost reports whether the host has hardly room for so many bytes, once on the disk and once when they come back.
func (d disk) crowdsHost(used int64) bool {
	const margin = 64 * mebibyte
	var status unix.Stat_t
	return unix.Stat(d.path, &status) == nil && (limits.FreeSpace(d.path)+status.Blocks*512-margin)/2 < used
}

func (m *MicroVM) findFormatter() (string, error) {
	// An ordinary user's PATH often lacks these.
	for _, path := range []string{"/usr/sbin/mke2fs", "/sbin/mke2fs"} {
		if files.Exists(path) {
			return path, nil
		}
	}
	if path, found := files.FindOutside("mke2fs", m.options.Projects...); found {
		return path, nil
	}
	return "", errors.New("the microvm isolation needs mke2fs; install e2fsprogs")
}

// makeDisk makes one that is a little larger than the limit, so that the guest is ended before it is full.
func (m *MicroVM) makeDisk(spec isolation.Spec, owner files.Owner) (disk, error) {
	const own = 96 * mebibyte
	formatter, err := m.findFormatter()
	if err != nil {
		return disk{}, err
	}
	d, room := diskIn(spec.Scratch), cmp.Or(spec.Limits.Disk, limits.FreeSpace(spec.Scratch))
	d.size = (room + room/8 + own) / mebibyte * mebibyte
	if err := cmp.Or(files.Write(d.path, "", 0o600), os.Truncate(d.path, d.size), owner.Give(d.path)); err != nil {
		return d, fmt.Errorf("cannot make the machine's disk: %w; lower --disk", err)
	}
	// All that is left out would be written now. The journal keeps the changes whole if the monitor is killed.
	format := exec.Command(formatter, "-q", "-t", "ext4", "-b", "4096", "-i", "8192", "-m", "0", "-J", "size=16", "-O", "^resize_inode,sparse_super2",
		"-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0", d.path)
	format.Env = []string{}
	if output, err := format.CombinedOutput(); err != nil {
		return d, fmt.Errorf("cannot make the machine's disk: %w: %s", err, output)
	}
	return d, nil
}
