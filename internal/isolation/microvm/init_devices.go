package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/guest"
)

// wiringVariable is the kernel option, and so the variable of process 1, that names the wiring.
const (
	wiringVariable = "PADDOCK_WIRING"
	virtioWiring   = "virtio"
	vsockWiring    = "vsock"
	viewTag        = "view"
)

// The sets of kernel modules. Each is a folder in the initramfs, whose files are named in the order of loading.
const (
	ModulesFolder  = "modules"
	diskModules    = "disk"
	networkModules = "network"
)

// Modules gives the modules of each set. The guest does without those that a kernel lacks, or says what fails.
func Modules() map[string][]string {
	return map[string][]string{
		virtioWiring:   {"virtio_mmio", "virtio_console", "9pnet_virtio", "9p"},
		vsockWiring:    {"virtio_mmio", "vmw_vsock_virtio_transport", "9pnet_fd", "9p"},
		diskModules:    {"virtio_blk", "crc32c_generic", "ext4", "overlay"},
		networkModules: {"crc32c_generic", "nf_tables", "nft_tproxy"},
	}
}

// wiring is how a guest reaches the host under one monitor.
type wiring interface {
	openChannel() (io.ReadWriteCloser, error)
	// mountView mounts the host's files at a path, with some options for 9P.
	mountView(path, options string) error
}

func startDevices() (wiring, error) {
	name := os.Getenv(wiringVariable)
	wires := map[string]wiring{virtioWiring: virtio{}, vsockWiring: vsock{}}[name]
	if wires == nil {
		return nil, fmt.Errorf("%s=%s names no wiring", wiringVariable, name)
	}
	return wires, cmp.Or(mountNew("devtmpfs", "/dev", 0, ""), mountNew("proc", "/proc", harmless, ""), mountNew("sysfs", "/sys", harmless, ""),
		mountNew("cgroup2", "/sys/fs/cgroup", harmless, ""), loadModules(name))
}

const harmless = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

func mountNew(kind, path string, flags uintptr, options string) error {
	return mountFrom(kind, kind, path, flags, options)
}

func mountFrom(source, kind, path string, flags uintptr, options string) error {
	_ = os.Mkdir(path, 0o755)
	return guest.During("mount "+kind+" at "+path, unix.Mount(source, path, kind, flags, options))
}

func loadModules(set string) error {
	folder := filepath.Join("/", ModulesFolder, set)
	for _, name := range slices.Sorted(slices.Values(files.List(folder))) {
		file, err := os.Open(filepath.Join(folder, name))
		if err != nil {
			return err
		}
		if err := errors.Join(unix.FinitModule(int(file.Fd()), "", 0), file.Close()); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("load the module %s: %w", name, err)
		}
	}
	return nil
}

// awaitDevice tries until a driver has found its device.
func awaitDevice(try func() error) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(2 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// virtio is a serial port for the channel, and a device for 9P.
type virtio struct{}

func (virtio) openChannel() (io.ReadWriteCloser, error) {
	fd := -1
	err := awaitDevice(func() (err error) {
		ports, _ := filepath.Glob("/dev/vport*p1")
		if len(ports) == 0 {
			return errors.New("there is no serial port for the channel")
		}
		if fd < 0 {
			if fd, err = unix.Open(ports[0], unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err != nil {
				return err
			}
		}
		// Until the monitor has said that the host is there, a read would find the end.
		state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
		if _, err := unix.Poll(state, 0); err != nil || state[0].Revents != unix.POLLOUT {
			return errors.New("the host is not at the channel")
		}
		return nil
	})
	return os.NewFile(uintptr(fd), "channel"), err
}

func (virtio) mountView(path, options string) error {
	return mountFrom(viewTag, "9p", path, unix.MS_RDONLY, "trans=virtio,"+options)
}
