package wasm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	largestModule = 256 << 20
	// A file starts with magic, and then with its version and kind.
	magic, ofModule, ofComponent = "\x00asm", "\x01\x00\x00\x00", "\x01\x00"
)

func cannotRun(format string, args ...any) error {
	return &channel.Failure{Status: channel.StatusCannotRun, Reason: text.Raw(fmt.Sprintf(format, args...))}
}

// load finds a module in the working folder or, failing that, on PATH.
func (v View) load(name, dir string, env []string) (path string, module []byte, err error) {
	folders := []string{"."}
	for _, entry := range env {
		if search, ok := strings.CutPrefix(entry, "PATH="); ok && !strings.Contains(name, "/") {
			folders = append(folders, filepath.SplitList(search)...)
		}
	}
	for _, folder := range folders {
		if path = filepath.Clean(name); !filepath.IsAbs(name) {
			path = filepath.Join(folder, name)
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if module, err = v.read(path); !files.Missing(err) {
			return path, module, err
		}
	}
	return "", nil, &channel.Failure{Status: channel.StatusNotFound, Reason: "no such module in the sandbox (one from outside the project needs --read)"}
}

func (v View) read(path string) ([]byte, error) {
	place, ok := v.Find(path)
	if ok && !place.Writable {
		// The user's own link, as from a folder on PATH, may lead into another mount.
		if linked, found := v.Find(place.resolved()); found {
			place = linked
		}
	}
	if !ok {
		return nil, fs.ErrNotExist
	}
	file, err := place.open()
	if files.Missing(err) {
		return nil, err
	} else if err != nil {
		return nil, cannotRun("%v", cmp.Or(errors.Unwrap(err), err))
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, cannotRun("that is not a file")
	}
	head := make([]byte, len(magic+ofModule))
	n, _ := file.ReadAt(head, 0)
	if err := checkHead(head[:n]); err != nil {
		return nil, err
	}
	if info.Size() > largestModule {
		return nil, cannotRun("a module may have at most %d MiB", largestModule>>20)
	}
	module := make([]byte, info.Size())
	_, err = io.ReadFull(file, module)
	return module, err
}

func checkHead(head []byte) error {
	rest, isWasm := bytes.CutPrefix(head, []byte(magic))
	switch {
	case isWasm && len(rest) == len(ofModule) && bytes.HasSuffix(rest, []byte(ofComponent)):
		return cannotRun("that is a WebAssembly component, and only modules run; build it for WASI preview 1, such as wasm32-wasip1")
	case isWasm:
		return nil
	case bytes.HasPrefix(head, []byte("(module")), bytes.HasPrefix(head, []byte(";;")):
		return cannotRun("that is WebAssembly's text format; wat2wasm makes a module of it")
	}
	return cannotRun("that is not a WebAssembly module; name a .wasm file, or choose another --isolation")
}
