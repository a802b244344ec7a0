// Package engine is the companion's side of the wasm isolation: it compiles modules, and runs them on wazero.
package engine

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/experimental/sysfs"
	wasi "github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/isolation/wasm"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const (
	entryPoint = "_start"
	mostNamed  = 5
	// statusTrapped is that of a program that has aborted.
	statusTrapped = 128 + int(unix.SIGABRT)
)

// load compiles the module of a cache entry. With cached, it takes the machine code from there, or else puts it there.
func load(ctx context.Context, entry string, cached bool) (wazero.Runtime, wazero.CompiledModule, error) {
	code, err := os.ReadFile(filepath.Join(entry, wasm.ModuleFile))
	if err != nil {
		return nil, nil, err
	}
	config := wazero.NewRuntimeConfig().WithDebugInfoEnabled(false)
	if cached {
		cache, err := wazero.NewCompilationCacheWithDir(entry)
		if err != nil {
			return nil, nil, err
		}
		config = config.WithCompilationCache(cache)
	}
	engine := wazero.NewRuntimeWithConfig(ctx, config)
	module, err := engine.CompileModule(experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0)), code)
	return engine, module, err
}

// Compile is wasm.CompileCommand. If the module cannot run, it says why on its standard output.
func Compile(args []string) error {
	if len(args) != 2 {
		return errors.New("wrong arguments")
	}
	if memory, _ := strconv.ParseUint(args[1], 10, 63); memory != 0 {
		debug.SetMemoryLimit(int64(memory / 2))
		// A lower limit of the user's stays.
		_ = unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: memory, Max: memory})
	}
	ctx := context.Background()
	engine, module, err := load(ctx, args[0], true)
	var failed *os.PathError
	switch {
	case errors.As(err, &failed):
		return err
	case err != nil:
		err = fmt.Errorf("the module is damaged, or needs more than WebAssembly 2.0: %w", err)
	default:
		err = check(ctx, engine, module)
	}
	if err != nil {
		fmt.Print(err)
	}
	return nil
}

// check finds what would keep a module from starting.
func check(ctx context.Context, engine wazero.Runtime, module wazero.CompiledModule) error {
	given, err := wasi.NewBuilder(engine).Compile(ctx)
	if err != nil {
		return err
	}
	var missing []string
	for _, wanted := range module.ImportedFunctions() {
		from, name, _ := wanted.Import()
		if had := given.ExportedFunctions()[name]; from != wasi.ModuleName || had == nil {
			missing = append(missing, from+"."+name)
		} else if !sameType(had, wanted) {
			missing = append(missing, from+"."+name+" with another signature")
		}
	}
	for _, wanted := range module.ImportedMemories() {
		from, name, _ := wanted.Import()
		missing = append(missing, "the memory "+from+"."+name)
	}
	if len(missing) > mostNamed {
		missing = append(missing[:mostNamed], fmt.Sprint(len(missing)-mostNamed, " more"))
	}
	if len(missing) > 0 {
		return fmt.Errorf("it imports what WASI preview 1 does not have: %s; build it for wasip1, and not for a browser or another host", strings.Join(missing, ", "))
	}
	if start := module.ExportedFunctions()[entryPoint]; start == nil || len(start.ParamTypes()) > 0 {
		return errors.New("it has no " + entryPoint + " function, so it is a library and not a command")
	}
	return nil
}

func sameType(a, b api.FunctionDefinition) bool {
	return string(a.ParamTypes()) == string(b.ParamTypes()) && string(a.ResultTypes()) == string(b.ResultTypes())
}

// Run is wasm.RunCommand. Once the module has started, it exits with that one's status.
func Run(args []string) error {
	const own = 4
	if len(args) <= own {
		return errors.New("wrong arguments")
	}
	viewFile, entry, dir, name := args[0], args[1], args[3], args[own]
	var view wasm.View
	data, err := os.ReadFile(viewFile)
	if err == nil {
		err = json.Unmarshal(data, &view)
	}
	if err != nil {
		return err
	}
	// Loading makes little garbage, and collecting it would take much of the start.
	usual := debug.SetGCPercent(-1)
	ctx := experimental.WithMemoryAllocator(context.Background(), experimental.MemoryAllocatorFunc(reserve))
	engine, module, err := load(ctx, entry, true)
	if debug.SetGCPercent(usual); err != nil {
		// The machine code is damaged, or is for another processor.
		if engine, module, err = load(ctx, entry, false); err != nil {
			return err
		}
	}
	if _, err := wasi.Instantiate(ctx, engine); err != nil {
		return err
	}
	mounts := wazero.NewFSConfig().(sysfs.FSConfig).WithSysFSMount(newTree(view, dir), "/")
	config := wazero.NewModuleConfig().WithName("").WithArgs(args[own:]...).WithFSConfig(mounts).WithStartFunctions(entryPoint).
		WithStdin(os.Stdin).WithStdout(os.Stdout).WithStderr(os.Stderr).
		WithSysWalltime().WithSysNanotime().WithSysNanosleep().WithRandSource(rand.Reader)
	for _, variable := range os.Environ() {
		if variable, ok := strings.CutPrefix(variable, wasm.EnvPrefix); ok {
			key, value, _ := strings.Cut(variable, "=")
			config = config.WithEnv(key, value)
		}
	}
	_, err = engine.InstantiateModule(ctx, module, config)
	os.Exit(statusOf(name, err))
	return nil
}

func statusOf(name string, err error) int {
	var exit *sys.ExitError
	switch {
	case err == nil:
		return 0
	case errors.As(err, &exit):
		// Cut to a byte, a failure could pass for success.
		return int(min(exit.ExitCode(), 255))
	}
	const longest = 2000
	fmt.Fprintf(os.Stderr, "paddock: %s failed: %s\n", text.Path(name), text.Block(text.Clip(err.Error(), longest)))
	return statusTrapped
}
