package microvm

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/files"
)

// kernelVariable names the kernel to use, as /boot/vmlinuz-VERSION below some folder that also has lib/modules/VERSION.
const kernelVariable = "PADDOCK_KERNEL"

// AssembleCommand is the companion's subcommand that makes the files of a machine. Its arguments are
// the kernel, its modules' folder, Paddock's program, and the folder to write KernelFile and InitramfsFile in.
const (
	AssembleCommand = "assemble-guest"
	KernelFile      = "vmlinux"
	InitramfsFile   = "initramfs"
)

// bootFiles are what a machine starts from.
type bootFiles struct{ kernel, initramfs, version string }

// distributed is a kernel as a distribution installs it.
type distributed struct{ image, modules, version string }

func kernelAt(image string) (distributed, error) {
	k := distributed{image: image}
	folder := filepath.Dir(image)
	if version, named := strings.CutPrefix(filepath.Base(image), "vmlinuz-"); named {
		k.version = version
	} else {
		// Arch and Fedora keep it with its modules.
		k.version, k.modules = filepath.Base(folder), folder
	}
	for _, modules := range []string{"../lib/modules", "../usr/lib/modules"} {
		if path := filepath.Join(folder, modules, k.version); k.modules == "" && files.IsFolder(path) {
			k.modules = path
		}
	}
	if err := unix.Access(image, unix.R_OK); err != nil {
		return k, &os.PathError{Op: "read", Path: image, Err: err}
	}
	if !files.Exists(filepath.Join(k.modules, "modules.builtin")) {
		return k, fmt.Errorf("the modules of %s are not in lib/modules/%s beside its folder", image, k.version)
	}
	return k, nil
}

func findKernel(chosen string) (distributed, error) {
	if chosen != "" {
		k, err := kernelAt(files.Resolve(chosen))
		if err != nil {
			return k, fmt.Errorf("%s: %w", kernelVariable, err)
		}
		return k, nil
	}
	inBoot, _ := filepath.Glob("/boot/vmlinuz-*")
	withModules, _ := filepath.Glob("/usr/lib/modules/*/vmlinuz")
	images, reason := append(inBoot, withModules...), errors.New("there is none in /boot")
	changed := func(path string) (at time.Time) {
		if info, err := os.Stat(path); err == nil {
			at = info.ModTime()
		}
		return at
	}
	slices.SortFunc(images, func(a, b string) int { return changed(b).Compare(changed(a)) })
	for i, image := range images {
		k, err := kernelAt(image)
		if err == nil {
			return k, nil
		}
		if i == 0 {
			reason = err
		}
	}
	return distributed{}, fmt.Errorf("the microvm isolation needs a distribution's kernel, and %w\n"+
		"Install one. Or unpack its packages into a folder of yours, and set %s=FOLDER/boot/vmlinuz-VERSION", reason, kernelVariable)
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))[:24]
}

// identity changes when a file is replaced.
func identity(path string) string {
	var status unix.Stat_t
	_ = unix.Stat(path, &status)
	return fmt.Sprint(path, status.Ino, status.Size, status.Mtim)
}

// findBootFiles has them assembled, the first time that this program meets this kernel.
func (m *MicroVM) findBootFiles() (bootFiles, error) {
	k, err := findKernel(m.chosen.Kernel)
	program, programErr := companion.Program()
	if err := cmp.Or(err, programErr, os.MkdirAll(m.options.Cache, 0o700)); err != nil {
		return bootFiles{}, err
	}
	folder := filepath.Join(m.options.Cache, "guest-"+digest(identity(k.image), identity(program)))
	boot := bootFiles{filepath.Join(folder, KernelFile), filepath.Join(folder, InitramfsFile), k.version}
	if now := time.Now(); os.Chtimes(folder, now, now) == nil {
		return boot, nil
	}
	lock, err := files.Lock(filepath.Join(m.options.Cache, "lock"))
	if err != nil {
		return boot, err
	}
	defer lock.Close()
	if files.Exists(folder) {
		return boot, nil
	}
	m.dropUnusedGuests()
	draft := filepath.Join(m.options.Cache, "draft")
	assemble, err := companion.Command(AssembleCommand, k.image, k.modules, program, draft)
	if err != nil {
		return boot, fmt.Errorf("cannot assemble a guest: %w; %s", err, companion.Fix)
	}
	if err := cmp.Or(files.RemoveAll(draft), os.Mkdir(draft, 0o755)); err != nil {
		return boot, err
	}
	if output, err := assemble.CombinedOutput(); err != nil {
		reason := strings.TrimPrefix(strings.TrimSpace(string(output)), companion.Name+": ")
		return boot, errors.Join(fmt.Errorf("cannot assemble a guest from %s: %s", k.image, cmp.Or(reason, err.Error())), files.RemoveAll(draft))
	}
	return boot, os.Rename(draft, folder)
}

func (m *MicroVM) dropUnusedGuests() {
	folders, _ := filepath.Glob(filepath.Join(m.options.Cache, "guest-*"))
	for _, folder := range folders {
		if info, err := os.Stat(folder); err == nil && time.Since(info.ModTime()) > 24*time.Hour {
			_ = files.RemoveAll(folder)
		}
	}
}
