package wasm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// cache is a folder with an entry for each module: its bytes in ModuleFile, and wazero's machine code.
// That code runs unchecked, so no process that runs a module may write here. An entry appears whole, by one rename.
type cache string

const (
	// ModuleFile is the module in a cache entry.
	ModuleFile = "module.wasm"
	// mostEntries are kept; those that were used longest ago go first.
	mostEntries = 32
	// leastForCompiling is the memory that the compiler gets under a smaller limit, so that a run does not depend on the cache.
	leastForCompiling = 2 << 30
)

func (c cache) create() error { return os.MkdirAll(string(c), 0o700) }

// compiled gives the entry of a module, and makes it if need be.
func (c cache) compiled(ctx context.Context, module []byte, memory int64) (string, error) {
	path, err := companion.Path(companion.Name)
	if err != nil {
		return "", err
	}
	compiler, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	fmt.Fprintln(hash, compiler.Size(), compiler.ModTime().UnixNano())
	hash.Write(module)
	entry := filepath.Join(files.Resolve(string(c)), hex.EncodeToString(hash.Sum(nil)))
	if now := time.Now(); os.Chtimes(entry, now, now) == nil {
		return entry, nil
	}
	c.prune()
	draft, err := os.MkdirTemp(string(c), "draft-")
	if err != nil {
		return "", err
	}
	defer files.RemoveAll(draft) //nolint:errcheck // It is pruned in time.
	if err := writeDurably(filepath.Join(draft, ModuleFile), module); err != nil {
		return "", err
	}
	if err := compile(ctx, draft, memory); err != nil {
		return "", err
	}
	// Another run may have been quicker.
	if err := os.Rename(draft, entry); err != nil && !files.IsFolder(entry) {
		return "", err
	}
	return entry, nil
}

func writeDurably(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

func (c cache) prune() {
	names, used := files.List(string(c)), map[string]time.Time{}
	for _, name := range names {
		if info, err := os.Lstat(filepath.Join(string(c), name)); err == nil {
			used[name] = info.ModTime()
		}
	}
	slices.SortFunc(names, func(a, b string) int { return used[b].Compare(used[a]) })
	for _, name := range names[min(len(names), mostEntries-1):] {
		// Out of the way first, since half an entry would pass for a whole one.
		old := filepath.Join(string(c), "old-"+strings.TrimPrefix(name, "old-"))
		if unix.Rename(filepath.Join(string(c), name), old) == nil {
			_ = files.RemoveAll(old)
		}
	}
}

// compile has a companion check a module and compile it. That runs none of the module.
func compile(ctx context.Context, entry string, memory int64) error {
	if memory != 0 {
		memory = max(memory, leastForCompiling)
	}
	command, err := companion.Command(CompileCommand, entry, strconv.FormatInt(memory, 10))
	if err != nil {
		return err
	}
	var refusal, complaint bytes.Buffer
	command.Stdout, command.Stderr, command.SysProcAttr = &refusal, &complaint, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	// The parent-death signal comes when the forking thread ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := command.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = command.Process.Kill() })()
	const longest = 600
	err = command.Wait()
	said, _, _ := strings.Cut(complaint.String(), "\n")
	switch {
	case ctx.Err() != nil:
		return errors.New("the sandbox ended while it was being compiled")
	case refusal.Len() > 0:
		return &channel.Failure{Status: channel.StatusCannotRun, Reason: text.Raw(text.Line(text.Clip(refusal.String(), longest)))}
	case err != nil && (strings.Contains(said, "out of memory") || strings.Contains(said, "cannot allocate")):
		return cannotRun("compiling it takes more than %d MiB; --memory raises that", memory>>20)
	case err != nil:
		return fmt.Errorf("cannot compile it: %w: %s", err, text.Line(text.Clip(said, longest)))
	}
	return nil
}
