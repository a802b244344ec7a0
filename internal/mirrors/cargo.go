package mirrors

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// defaultSource is the name that cargo's settings have for its default registry.
const defaultSource = "crates-io"

type cargoConfig struct {
	Source map[string]struct {
		ReplaceWith string `toml:"replace-with"`
		Registry    string
	}
	Registries map[string]struct{ Index string }
}

// askCargo reads the settings itself, because stable cargo has no command that prints them.
func askCargo(r runner, report *Report) error {
	if _, ok := r.find("cargo"); !ok {
		return errors.New("cargo is not installed")
	}
	home := r.getenv("CARGO_HOME")
	if !filepath.IsAbs(home) {
		home = filepath.Join(r.Home, ".cargo")
	}
	data, err := files.Read(filepath.Join(home, "config"), maxOutput)
	if err != nil {
		data, _ = files.Read(filepath.Join(home, "config.toml"), maxOutput)
	}
	var config cargoConfig
	if toml.Unmarshal(data, &config) != nil {
		return errors.New("cargo's settings could not be read")
	}
	indexes := filepath.Join(home, "registry/index")
	addresses, replaced := config.indexes(r.env)
	if !replaced {
		if host := defaultIndex(r, indexes); host != "" {
			addresses = slices.Insert(addresses, 0, "https://"+host)
		} else {
			report.note("Its default registry could not be learned.")
		}
	}
	for _, address := range addresses {
		report.add(address)
		if parsed, err := url.Parse(address); err == nil && !isLocal(address) {
			addDownloadHost(report, indexes, parsed.Hostname())
		}
	}
	return nil
}

// indexes gives the addresses of the registries, and says whether the default one is replaced.
func (c cargoConfig) indexes(env []string) (addresses []string, replaced bool) {
	source := defaultSource
	// The bound ends a cycle.
	for range len(c.Source) {
		source = cmp.Or(c.Source[source].ReplaceWith, source)
	}
	if address := c.Source[source].Registry; address != "" {
		addresses = append(addresses, address)
	}
	registries := map[string]string{}
	for name, registry := range c.Registries {
		if registry.Index != "" {
			registries["CARGO_REGISTRIES_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"_INDEX"] = registry.Index
		}
	}
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "CARGO_REGISTRIES_") && strings.HasSuffix(name, "_INDEX") {
			registries[name] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(registries)) {
		addresses = append(addresses, registries[name])
	}
	return addresses, source != defaultSource
}

// defaultIndex has cargo look for a crate offline, with an empty cache. Its log then names the
// folder that it missed. Failing that, the only index that it has ever fetched will do.
func defaultIndex(r runner, indexes string) string {
	const manifest = "[package]\nname = 'empty'\nversion = '0.0.0'\n[lib]\npath = 'lib.rs'\n[dependencies]\nabsent = '1'\n[workspace]\n"
	if r.write("Cargo.toml", manifest) == nil {
		r = r.with("CARGO_HOME="+filepath.Join(r.folder, "home"), "CARGO_LOG=cargo::sources::registry=debug")
		_, log, _ := r.capture("cargo", "generate-lockfile", "--offline")
		if _, rest, ok := strings.Cut(log, "/home/registry/index/"); ok {
			folder, _, _ := strings.Cut(rest, "/")
			return folderHost(folder)
		}
	}
	hosts := map[string]bool{}
	for _, folder := range files.List(indexes) {
		if files.Exists(filepath.Join(indexes, folder, "config.json")) {
			hosts[folderHost(folder)] = true
		}
	}
	if len(hosts) != 1 {
		return ""
	}
	return slices.Collect(maps.Keys(hosts))[0]
}

// folderHost takes the name of an index's folder, which is "HOST-HASH".
func folderHost(folder string) string { return folder[:max(strings.LastIndexByte(folder, '-'), 0)] }

func addDownloadHost(report *Report, indexes, host string) {
	found := false
	for _, folder := range slices.Sorted(slices.Values(files.List(indexes))) {
		if folderHost(folder) != host {
			continue
		}
		var config struct{ DL string }
		if data, _ := files.Read(filepath.Join(indexes, folder, "config.json"), maxOutput); json.Unmarshal(data, &config) == nil && config.DL != "" {
			report.add(config.DL)
			found = true
		}
	}
	if !found {
		report.note(secondHost)
	}
}
