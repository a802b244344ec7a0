package main

import (
	"fmt"
	"path/filepath"
	"strings"
)

// oneFile makes a project whose copy costs next to nothing.
func (b *bench) oneFile() (string, error) {
	folder := filepath.Join(b.folder, "one-file")
	return folder, write(filepath.Join(folder, "file"), "")
}

// process has no runtime of its own to be measured beside. Bubblewrap is the nearest, but uses namespaces and copies nothing.
func (b *bench) process() error {
	tiny, err := b.oneFile()
	if err != nil {
		return err
	}
	small, err := b.project("small")
	if err != nil {
		return err
	}
	run := []string{b.paddock, "run", "--isolation", "process", "--", "true"}
	times, err := race(b.rounds, true, contender{folder: tiny, args: run}, contender{folder: small, args: run},
		contender{folder: tiny, args: strings.Fields("bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true")})
	if err != nil {
		return err
	}
	b.row("`process`, one file", times[0], "bubblewrap, with namespaces", times[2], 0)
	b.row("`process`, copying 1,000 files", times[1], "one file", times[0], 0)
	return nil
}

// wasm starts a module of Go's that does nothing, beside wazero's own program of the same version. The round that is not measured fills both caches.
func (b *bench) wasm() error {
	folder, err := b.oneFile()
	if err != nil {
		return err
	}
	wazero, module := filepath.Join(b.folder, "wazero"), filepath.Join(b.folder, "tool.wasm")
	if err := shell(".", fmt.Sprintf("CGO_ENABLED=0 go build -o %s github.com/tetratelabs/wazero/cmd/wazero\n"+
		"GOOS=wasip1 GOARCH=wasm go build -o %s ./test/testdata/wasmtool", wazero, module)); err != nil {
		return err
	}
	times, err := race(b.rounds, true,
		contender{folder: folder, args: []string{b.paddock, "run", "--isolation", "wasm", "--read", module, module}},
		contender{folder: folder, args: []string{wazero, "run", "-cachedir", wazero + "-cache", "-mount", folder + ":/", module}})
	if err != nil {
		return err
	}
	b.row("`wasm`, compiled before", times[0], "wazero, with its cache", times[1], 1.25)
	return nil
}
