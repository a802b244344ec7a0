// Package assemble makes the files that a machine boots from, out of a distribution's kernel and Paddock's own program.
package assemble

import (
	"bufio"
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/cavaliergopher/cpio"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation/microvm"
)

// Command is the companion's microvm.AssembleCommand.
func Command(args []string) error {
	if len(args) != 4 {
		return errors.New("it takes a kernel, its modules, a program and a folder")
	}
	image, modules, program, folder := args[0], args[1], args[2], args[3]
	kernel, err := unpackKernel(image)
	if err != nil {
		return err
	}
	initramfs, err := initramfsOf(program, modules)
	if err != nil {
		return err
	}
	for name, contents := range map[string][]byte{microvm.KernelFile: kernel, microvm.InitramfsFile: initramfs} {
		// A monitor that root starts is another user.
		to := filepath.Join(folder, name)
		if err := cmp.Or(files.Replace(to, contents, files.Synced), os.Chmod(to, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

func initramfsOf(program, modulesFolder string) ([]byte, error) {
	var out bytes.Buffer
	buffered := bufio.NewWriter(&out)
	archive := cpio.NewWriter(buffered)
	add := func(name string, mode cpio.FileMode, contents []byte) error {
		if err := archive.WriteHeader(&cpio.Header{Name: name, Mode: mode | 0o700, Size: int64(len(contents)), Links: 1}); err != nil {
			return err
		}
		_, err := archive.Write(contents)
		return err
	}
	own, err := loadedPart(program)
	if err != nil {
		return nil, err
	}
	available, err := findModules(modulesFolder)
	if err := cmp.Or(err, add(microvm.InitName, cpio.TypeReg, own), add(microvm.ModulesFolder, cpio.TypeDir, nil)); err != nil {
		return nil, err
	}
	sets := microvm.Modules()
	for _, set := range slices.Sorted(maps.Keys(sets)) {
		folder := path.Join(microvm.ModulesFolder, set)
		ordered, err := available.inOrder(sets[set])
		err = cmp.Or(err, add(folder, cpio.TypeDir, nil))
		for i, m := range ordered {
			err = cmp.Or(err, add(fmt.Sprintf("%s/%02d-%s", folder, i, m.name), cpio.TypeReg, m.contents))
		}
		if err != nil {
			return nil, err
		}
	}
	err = cmp.Or(archive.Close(), buffered.Flush())
	return out.Bytes(), err
}

// loadedPart gives a static program without the tables at its end, which only debuggers read.
func loadedPart(program string) ([]byte, error) {
	contents, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(contents))
	if err != nil {
		return nil, err
	}
	var end uint64
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			return nil, fmt.Errorf("%s needs the host's C library; build it with CGO_ENABLED=0", program)
		}
		end = max(end, segment.Off+segment.Filesz)
	}
	return contents[:min(end, uint64(len(contents)))], nil
}
