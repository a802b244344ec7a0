package main

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// gvisor sets a start beside that of runsc alone, on the same platform and with no network. It needs root, for the cgroups.
func (b *bench) gvisor() error {
	folder, err := b.project("small")
	if err != nil {
		return err
	}
	bundle := filepath.Join(b.folder, "runsc-bundle")
	if err := shell(b.folder, `mkdir -p runsc-bundle/rootfs/usr; cd runsc-bundle; for name in bin lib lib64; do ln -s usr/$name rootfs/$name; done
		echo '{"ociVersion": "1.0.2", "root": {"path": "rootfs"}, 
			"linux": {"cgroupsPath": "'${PWD##*/}-$$'", "resources": {"memory": {"limit": 1073741824}, "pids": {"limit": 4096}}},
			"process": {"args": ["/usr/bin/true"], "cwd": "/", "user": {"uid": 0, "gid": 0}},
			"mounts": [{"destination": "/usr", "source": "/usr", "type": "bind", "options": ["rbind", "ro"]}]}' > config.json`); err != nil {
		return err
	}
	bare := []string{"runsc", "--root", filepath.Join(b.folder, "runsc"), "--network=none"}
	flags, _ := exec.Command("runsc", "flags").CombinedOutput()
	if strings.Contains(string(flags), "systrap") {
		bare = append(bare, "--platform=systrap")
	}
	// The default leaves a namespace mounted.
	if strings.Contains(string(flags), "gofer-network-namespace") {
		bare = append(bare, "--gofer-network-namespace=new")
	}
	times, err := race(max(b.rounds/4, 1), true,
		contender{folder: folder, args: []string{b.paddock, "run", "--isolation", "gvisor", "--", "true"}},
		contender{folder: bundle, args: slices.Concat(bare, []string{"run", filepath.Base(b.folder)})},
		contender{folder: bundle, args: slices.Concat(bare, []string{"--ignore-cgroups", "run", filepath.Base(b.folder)})})
	if err != nil {
		return err
	}
	b.row("`gvisor`", times[0], "runsc", times[1], 1.25)
	b.row("`gvisor`", times[0], "runsc with no cgroups", times[2], 0)
	return nil
}
