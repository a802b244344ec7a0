package hostview

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// The tools' own settings files hold tokens, so they stay outside. But a cache is filed under
// the mirror that filled it, and is of no use to a tool that does not know that mirror. So a
// few named settings are carried over, without the credentials in their URLs.

const maxSettingsFile = 1 << 20

var goKeys = []string{"GOPATH", "GOMODCACHE", "GOCACHE", "GOFLAGS", "GOTOOLCHAIN", "GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOSUMDB", "CGO_ENABLED"}

// readAssignments reads lines of KEY=VALUE from some files; a later one wins.
func readAssignments(paths ...string) map[string]string {
	values := map[string]string{}
	for _, path := range paths {
		data, _ := files.Read(path, maxSettingsFile)
		for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
			if key, value, ok := strings.Cut(line, "="); ok {
				values[strings.TrimSpace(key)] = strings.TrimSpace(value)
			}
		}
	}
	return values
}

func (h Host) readGoSettings() map[string]string {
	settings := readAssignments(filepath.Join(h.ConfigHome, "go", "env"))
	for _, key := range goKeys {
		if value := os.Getenv(key); value != "" {
			settings[key] = value
		}
	}
	return settings
}

func (b *builder) addToolSettings() {
	var goEnv strings.Builder
	for _, key := range goKeys {
		if value := b.goSettings[key]; value != "" && (!filepath.IsAbs(value) || b.usable(value)) {
			goEnv.WriteString(key + "=" + text.RedactURLs(value) + "\n")
		}
	}
	if goEnv.Len() > 0 {
		b.HomeFiles[".config/go/env"] = goEnv.String()
	}
	if files.Exists(filepath.Join(b.Host.Home, ".m2", "repository")) {
		// This has Maven take what is in the local repository, whichever mirror it came from.
		b.HomeFiles[".mavenrc"] = `MAVEN_OPTS="-Daether.enhancedLocalRepository.trackingFilename=_paddock.repositories $MAVEN_OPTS"` + "\n"
	}
	b.addNpmRegistries()
	b.addCargoSources()
	b.addPipIndexes()
	b.addMavenMirrors()
}

// addNpmRegistries writes a file, not variables: those would override the project's own .npmrc,
// and some shells drop a variable with a scope in its name.
func (b *builder) addNpmRegistries() {
	settings := readAssignments("/etc/npmrc", filepath.Join(b.Host.Home, ".npmrc"))
	if registry := cmp.Or(os.Getenv("npm_config_registry"), os.Getenv("NPM_CONFIG_REGISTRY")); registry != "" && !strings.ContainsAny(registry, "\r\n") {
		settings["registry"] = registry
	}
	var lines []string
	for key, value := range settings {
		if key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry") {
			redacted := text.RedactURLs(value)
			lines = append(lines, key+"="+redacted+"\n")
			if redacted != value {
				// The cache's index repeats such a URL whole. A lock file finds packages without it.
				b.Hidden = append(b.Hidden, files.Resolve(filepath.Join(b.Host.Home, ".npm/_cacache/index-v5")))
			}
		}
	}
	if len(lines) > 0 {
		slices.Sort(lines)
		b.HomeFiles[".npmrc"] = strings.Join(lines, "")
	}
}

// usable reports whether a tool that is pointed at a folder will find it, or can make it.
func (b *builder) usable(folder string) bool {
	return files.Within(b.View.GuestHome, folder) || files.Within(b.Project, folder) || IsSystem(folder) ||
		slices.ContainsFunc(b.Mounts, func(m isolation.Mount) bool { return files.Within(folder, m.Target) || files.Within(m.Target, folder) })
}

func (b *builder) addCargoSources() {
	cargo := b.folder("CARGO_HOME", ".cargo")
	place, inHome := files.Below(b.Host.Home, cargo)
	data, err := files.Read(filepath.Join(cargo, "config.toml"), maxSettingsFile)
	if err != nil || !inHome {
		return
	}
	var config struct {
		Source map[string]struct {
			ReplaceWith string `toml:"replace-with,omitempty"`
			Registry    string `toml:"registry,omitempty"`
		} `toml:"source,omitempty"`
		// A source may be replaced with one of these.
		Registries map[string]struct {
			Index string `toml:"index,omitempty"`
		} `toml:"registries,omitempty"`
	}
	if toml.Unmarshal(data, &config) != nil || len(config.Source)+len(config.Registries) == 0 {
		return
	}
	if kept, err := toml.Marshal(config); err == nil {
		b.HomeFiles[filepath.Join(place, "config.toml")] = text.RedactURLs(string(kept))
	}
}

// addGit carries over who the user is, and the settings that decide what `git status` shows.
func (b *builder) addGit() {
	carried := []string{
		"user.name", "user.email", "init.defaultbranch", "core.autocrlf", "core.eol", "core.quotepath", "status.showuntrackedfiles",
		"filter.lfs.clean", "filter.lfs.smudge", "filter.lfs.process", "filter.lfs.required",
	}
	config := slices.DeleteFunc(slices.Clone(b.Git.Config), func(s gitrepo.Setting) bool { return !slices.Contains(carried, s.Name()) })
	set := func(section, key, value string) {
		config = append(config, gitrepo.Setting{Section: section, Key: key, Value: value})
	}
	// A repack would copy the whole history into the workspace.
	set("gc", "auto", "0")
	set("maintenance", "auto", "false")
	if b.ForeignFiles {
		// Otherwise git would read every file again, to find that none has changed.
		set("core", "checkstat", "minimal")
	}
	// Only the user's own file: a repository's configuration could name any file at all.
	if patterns, err := files.Read(b.Git.OwnExcludes, maxSettingsFile); err == nil {
		b.Files["/etc/gitignore"] = string(patterns)
		set("core", "excludesfile", "/etc/gitignore")
	}
	b.HomeFiles[".gitconfig"] = config.String()
}

// warnOfAlternates does not show the objects that a repository borrows, because a file in the
// project names them, and it could name any repository of the user's.
func (b *builder) warnOfAlternates() {
	for _, repo := range b.Repos {
		for _, objects := range repo.Alternates() {
			if !files.Within(b.Project, objects) && !files.Within(repo.CommonDir, objects) && !b.shows(objects) {
				b.Warnings = append(b.Warnings, fmt.Sprintf("git borrows objects from another repository; if git should work in the sandbox, add --read %s", text.Path(objects)))
			}
		}
	}
}
