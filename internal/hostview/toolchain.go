package hostview

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// toolchain is a folder that a version manager or an installer owns.
type toolchain struct {
	// variable names the folder; usual is its place in the home folder otherwise.
	variable, usual string
	// secrets are patterns for the credential files that may lie deep in it.
	secrets []string
}

var toolchains = []toolchain{
	{"PYENV_ROOT", ".pyenv", []string{"versions/*/pip.conf", "versions/*/.condarc", "versions/*/envs/*/pip.conf"}},
	{"NVM_DIR", ".nvm", []string{"versions/node/*/etc/npmrc"}},
	{"RUSTUP_HOME", ".rustup", nil},
	{"SDKMAN_DIR", ".sdkman", []string{"candidates/maven/*/conf/settings.xml", "candidates/gradle/*/gradle.properties"}},
	{"RBENV_ROOT", ".rbenv", nil},
	{"VOLTA_HOME", ".volta", nil},
	{"ASDF_DATA_DIR", ".asdf", []string{"installs/nodejs/*/etc/npmrc", "installs/maven/*/conf/settings.xml"}},
	{"", ".local/share/mise", []string{"installs/node/*/etc/npmrc", "installs/maven/*/conf/settings.xml"}},
	{"", ".local/share/fnm", []string{"node-versions/*/installation/etc/npmrc"}},
	// The links in ~/.local/bin lead to these.
	{"", ".local/lib", nil},
	{"", ".local/pipx/venvs", []string{"*/pip.conf"}},
	{"", ".local/share/pipx/venvs", []string{"*/pip.conf"}},
	{"", ".local/share/uv/python", nil},
	{"", ".local/share/uv/tools", nil},
	{"", ".local/share/claude/versions", nil},
	{"GOROOT", "", nil},
	{"JAVA_HOME", "", nil},
	{"CONDA_PREFIX", "", condaSecrets},
	{"VIRTUAL_ENV", "", nil},
}

// condaMark and installationMarks tell that the parent of a bin folder is one tool's own: conda, a Python
// environment, Go, a JDK, Node and its global packages, Maven, Gradle, GCC, LLVM, Homebrew.
const condaMark = "conda-meta"

var installationMarks = []string{
	"pyvenv.cfg", "pkg/tool", "lib/modules", "jre/lib", "lib/node_modules", "bin/m2.conf", "init.d/readme.txt",
	"lib/gcc", "lib/clang", "Cellar",
}

var installationSecrets = []string{"etc/npmrc", "conf/settings.xml"}

// Conda keeps an environment's variables in state and env_vars.sh, and its channels' URLs in pkgs.
var condaSecrets = []string{
	"condarc.d", "etc/npmrc", "conda-meta/state", "etc/conda/activate.d/env_vars.sh", "pkgs/urls.txt", "pkgs/cache",
	"envs/*/.condarc", "envs/*/pip.conf", "envs/*/etc/npmrc", "envs/*/conda-meta/state", "envs/*/etc/conda/activate.d/env_vars.sh",
}

func (b *builder) addToolchains() {
	for _, tool := range toolchains {
		if tool.usual != "" || os.Getenv(tool.variable) != "" {
			b.addTool(isolation.Shared, b.folder(tool.variable, tool.usual), tool.secrets)
		}
	}
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		folder = filepath.Clean(folder)
		// Windows programs on WSL's PATH cannot run in a sandbox.
		if !filepath.IsAbs(folder) || strings.HasPrefix(folder, "/mnt/c/") || b.shows(folder) || !files.IsFolder(folder) {
			continue
		}
		parent := filepath.Dir(folder)
		marked := func(mark string) bool { return files.Exists(filepath.Join(parent, mark)) }
		if base := filepath.Base(folder); (base == "bin" || base == "condabin") && b.mayShare(parent) {
			if marked(condaMark) {
				b.addTool(isolation.Shared, parent, condaSecrets)
			} else if slices.ContainsFunc(installationMarks, marked) {
				b.addTool(isolation.Shared, parent, installationSecrets)
			}
		}
		if !b.shows(folder) {
			b.addTool(isolation.Shared, folder, nil)
		}
	}
	if !b.Bare {
		b.addCaches()
	}
}

func (b *builder) addCaches() {
	cargo, goSettings := b.folder("CARGO_HOME", ".cargo"), b.goSettings
	b.addTool(isolation.Shared, filepath.Join(cargo, "bin"), nil)
	goPath, _, _ := strings.Cut(cmp.Or(goSettings["GOPATH"], filepath.Join(b.Host.Home, "go")), ":")
	// The clones behind Go's module cache name their remotes, tokens included.
	b.addTool(isolation.Cache, cmp.Or(goSettings["GOMODCACHE"], filepath.Join(goPath, "pkg/mod")), []string{"cache/vcs"})
	b.addTool(isolation.Cache, filepath.Join(cargo, "git"), []string{"db/*/FETCH_HEAD"})
	b.addTool(isolation.Cache, filepath.Join(cargo, "registry"), nil)
	b.addTool(isolation.Cache, filepath.Join(b.Host.Home, ".m2/repository"), nil)
	// The stores above still serve when read-only. The others would make their tools fail.
	if b.Request.Plain {
		return
	}
	b.addTool(isolation.Cache, filepath.Join(goPath, "pkg/sumdb"), nil)
	for _, path := range []string{".npm/_cacache", ".m2/wrapper", ".gradle/caches/modules-2", ".gradle/wrapper", ".local/share/pnpm/store"} {
		b.addTool(isolation.Cache, filepath.Join(b.Host.Home, path), nil)
	}
	names := []string{"pip", "uv", "pnpm", "yarn", "node/corepack", "ccache", "ms-playwright"}
	if folder := goSettings["GOCACHE"]; folder != "" {
		b.addTool(isolation.Cache, folder, nil)
	} else {
		names = append(names, "go-build")
	}
	// Wherever the host keeps these, the guest has them in its own writable ~/.cache.
	for _, name := range names {
		if source, ok := b.toolSource(filepath.Join(b.CacheHome, name)); ok {
			b.share(isolation.Cache, filepath.Join(b.View.GuestHome, ".cache", name), source)
		}
	}
}

// shows reports whether a folder can be seen already.
func (b *builder) shows(folder string) bool {
	return IsSystem(folder) && IsSystem(files.Resolve(folder)) ||
		slices.ContainsFunc(b.Mounts, func(m isolation.Mount) bool { return m.Kind != isolation.System && files.Within(m.Target, folder) })
}

// mayShare refuses folders that hold much more than tools, whatever points at them.
func (b *builder) mayShare(folder string) bool {
	general := []string{b.Host.Home, b.RealHome, b.Project, b.ConfigHome, b.CacheHome, filepath.Join(b.Host.Home, ".local/share"), "/tmp", "/etc", "/opt", "/var", "/run"}
	return filepath.IsAbs(folder) && !isKernel(folder) && !files.Within(b.Project, folder) && !files.WithinAny(b.Hidden, folder) &&
		!slices.ContainsFunc(general, func(path string) bool { return files.Within(folder, path) })
}

func (b *builder) toolSource(folder string) (string, bool) {
	if !files.IsFolder(folder) || !b.mayShare(folder) {
		return "", false
	}
	source := files.Resolve(folder)
	return source, b.mayShare(source)
}

func (b *builder) addTool(kind isolation.MountKind, folder string, secrets []string) {
	source, ok := b.toolSource(folder)
	if !ok {
		return
	}
	if kind == isolation.Cache {
		b.hidePatterns(source, secrets)
	} else {
		b.hideCredentialsIn(source, secrets)
	}
	b.share(kind, filepath.Clean(folder), source)
}
