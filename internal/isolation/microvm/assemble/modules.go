package assemble

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// modules maps the name of each of a kernel's modules to its file.
type modules map[string]string

type module struct {
	name     string
	contents []byte
}

func findModules(folder string) (modules, error) {
	found := modules{}
	err := filepath.WalkDir(filepath.Join(folder, "kernel"), func(path string, _ fs.DirEntry, _ error) error {
		if name, _, isModule := strings.Cut(filepath.Base(path), ".ko"); isModule {
			found[canonical(name)] = path
		}
		return nil
	})
	return found, err
}

func canonical(name string) string { return strings.ReplaceAll(name, "-", "_") }

// inOrder gives modules after those that they need. One with no file is built in, or lacking.
// Each tells its own needs, since a package that was only unpacked has no modules.dep.
func (m modules) inOrder(names []string) (ordered []module, _ error) {
	seen := map[string]bool{}
	var add func(names []string) error
	add = func(names []string) error {
		for _, name := range names {
			if name = canonical(name); seen[name] || m[name] == "" {
				continue
			}
			seen[name] = true
			contents, needs, err := readModule(m[name])
			if err != nil {
				return fmt.Errorf("%s: %w", m[name], err)
			}
			if err := add(needs); err != nil {
				return err
			}
			ordered = append(ordered, module{name, contents})
		}
		return nil
	}
	err := add(names)
	return ordered, err
}

func readModule(path string) (contents []byte, needs []string, err error) {
	packed, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	unpacked, err := decompress(packed)
	if err == nil {
		contents, err = io.ReadAll(io.LimitReader(unpacked, largest))
	}
	if err != nil {
		return nil, nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(contents))
	if err != nil || file.Section(".modinfo") == nil {
		return contents, nil, err
	}
	info, err := file.Section(".modinfo").Data()
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok {
			needs = strings.Split(list, ",")
		}
	}
	return contents, needs, err
}
