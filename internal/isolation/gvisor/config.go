package gvisor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
)

// Where runsc has its bundle and its state. It needs a /tmp anyway, to mount on.
const (
	bundlePath = "/tmp"
	statePath  = "/dev/shm/runsc"
)

type object = map[string]any

// writeConfig writes the bundle's config.json, as the OCI runtime specification has it.
func writeConfig(bundle string, jail *container.Jail, filesystem isolation.Filesystem, sharedMemory int64) error {
	shared := []string{"mode=1777"}
	if sharedMemory != 0 {
		shared = append(shared, "size="+strconv.FormatInt(sharedMemory, 10))
	}
	mounts := []object{{"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": shared}}
	places, err := changingPlaces(jail, filesystem)
	if err != nil {
		return err
	}
	for _, source := range places {
		mounts = append(mounts, object{"destination": strings.TrimPrefix(source, container.GuestRoot), "type": "bind", "source": source, "options": []string{"rbind"}})
	}
	capabilities := strings.Fields(ownCapabilities)
	config, err := json.Marshal(object{
		"ociVersion": "1.0.2", "hostname": isolation.Hostname, "root": object{"path": container.GuestRoot}, "mounts": mounts, "linux": object{},
		"process": object{
			"args": []string{isolation.OwnFolder + "/paddock", initWord}, "env": []string{"HOME=/", "GOMAXPROCS=1"}, "cwd": "/", "user": object{"uid": 0, "gid": 0},
			"capabilities": object{"bounding": capabilities, "effective": capabilities, "permitted": capabilities, "inheritable": capabilities},
			"rlimits":      []object{{"type": "RLIMIT_NOFILE", "soft": 1 << 16, "hard": 1 << 16}},
		},
	})
	if err != nil {
		return err
	}
	path := filepath.Join(bundle, "config.json")
	if err := files.Write(path, string(config), 0o644); err != nil {
		return err
	}
	// The jail may be another user, and the umask may have left it out.
	return os.Chmod(path, 0o644)
}

// changingPlaces gives the outermost of the folders that can be written. gVisor trusts its cache of the root, which makes the
// system's files quick. Each of these gets a mount on which it does not: there the host edits, and the jail rebuilds a folder to rename it.
func changingPlaces(jail *container.Jail, filesystem isolation.Filesystem) ([]string, error) {
	targets := []string{"/tmp", "/var/tmp", filesystem.GuestHome}
	for _, m := range filesystem.Mounts {
		if !m.Replaces && slices.Contains([]isolation.MountKind{isolation.Overlay, isolation.Direct, isolation.Private, isolation.Cache}, m.Kind) {
			targets = append(targets, m.Target)
		}
	}
	slices.Sort(targets)
	var places []string
	for _, target := range targets {
		place, err := jail.Resolve(target)
		if err != nil {
			return nil, err
		}
		if place != container.GuestRoot && !files.WithinAny(places, place) {
			places = append(places, place)
		}
	}
	return places, nil
}
