package microvm

import (
	"encoding/json"
	"fmt"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
)

// AttendCommand is the companion's subcommand that runs Firecracker. Its arguments are that
// program, the text of its configuration, and the folder to serve at ViewPort, if there is one.
const AttendCommand = "attend-firecracker"

// Firecracker leads a guest's connection to a port to the socket VsockPath_PORT. Its jail has no other folder to write in.
const (
	VsockPath   = "/dev/shm/vsock"
	ChannelPort = 1
	ViewPort    = 2
)

type firecracker struct{ program string }

func (firecracker) usesKVM() bool  { return true }
func (firecracker) String() string { return "Firecracker" }

func (f firecracker) command(size hardware, runtime *container.Runtime) ([]string, error) {
	type object = map[string]any
	const mostCPUs, guestAddress = 32, 3
	// The keyboard controller has only its line for a reset, which is how Firecracker learns of the end.
	const options = " reboot=k pci=off swiotlb=noforce i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd"
	drives := []object{}
	if size.disk.path != "" {
		// The disk need not outlast the host, so no flush has to wait for one.
		drives = append(drives, object{"drive_id": "disk", "path_on_host": diskPath, "is_root_device": false, "is_read_only": false, "cache_type": "Unsafe"})
	}
	configuration, err := json.Marshal(object{
		"boot-source":    object{"kernel_image_path": kernelPath, "initrd_path": initramfsPath, "boot_args": kernelOptions(vsockWiring) + options},
		"machine-config": object{"vcpu_count": min(size.cpus, mostCPUs), "mem_size_mib": size.memory / mebibyte},
		"drives":         drives,
		"vsock":          object{"guest_cid": guestAddress, "uds_path": VsockPath},
	})
	if err != nil {
		return nil, err
	}
	attend, err := companion.Command(AttendCommand, runtime.Show(f.program), string(configuration))
	if err != nil {
		return nil, fmt.Errorf("cannot run Firecracker: %w; %s", err, companion.Fix)
	}
	runtime.Devices, attend.Args[0] = []string{"kvm"}, runtime.Show(attend.Path)
	if size.view {
		return append(attend.Args, container.GuestRoot), nil
	}
	return attend.Args, nil
}
