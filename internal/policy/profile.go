package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Profile is what one agent needs. docs/agents.md explains each key.
type Profile struct {
	Name    string `toml:"-"`
	Version int
	// Folder is the agent's own, relative to the home folder. Files, Login and History lie in it.
	Folder string
	// Install are folders, relative to the home folder, into which its installers put it.
	Install []string
	Pass    []string
	Env     map[string]string
	Model   ProfileModel
	Keys    []ProfileKey  `toml:"key"`
	Files   []ProfileFile `toml:"file"`
	Login   ProfileLogin
	History []string
}

// ProfileModel is where an agent's model is.
type ProfileModel struct {
	URL string
	// URLEnv names the variable with which a user moves it.
	URLEnv string `toml:"url_env"`
}

// ProfileKey is a variable that may hold the user's key.
type ProfileKey struct {
	Env, Header string
}

// ProfileFile is made anew in each sandbox.
type ProfileFile struct {
	Path, Text string
	// When is WithKey, WithLogin, or empty for always.
	When string
}

// The values of ProfileFile.When.
const (
	WithKey   = "key"
	WithLogin = "login"
)

// ProfileLogin is what an agent gets when there is no key.
type ProfileLogin struct {
	Hosts, Files []string
	// Fields maps JSON files that also hold settings to the top-level fields that persist.
	Fields map[string][]string
}

const profileKeys = "version folder install pass env history model url url_env key header file path text when login hosts files fields"

// ParseProfile reads the profile of an agent from a file.
func ParseProfile(name, file string, data []byte) (*Profile, error) {
	data, err := decodeText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save it as UTF-8", file, err)
	}
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxBrackets {
		return nil, fmt.Errorf("%s: more than %d brackets", file, maxBrackets)
	}
	p := &Profile{Name: name, Version: Version}
	err = toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(p)
	var unknown *toml.StrictMissingError
	var located *toml.DecodeError
	switch {
	case p.Version != Version:
		return nil, fmt.Errorf("%s: this release reads profile version %d only; correct the number or upgrade Paddock", file, Version)
	case errors.As(err, &unknown):
		return nil, unknownProfileKey(file, &unknown.Errors[0])
	case errors.As(err, &located) && toml.Unmarshal(data, new(map[string]any)) == nil:
		line, _ := located.Position()
		return nil, Origin{file, line}.Errorf(`this value has the wrong type; text is written "...", a list ["..."], and [[key]] and [[file]] have double brackets`)
	case err != nil:
		return nil, syntaxError(file, err)
	}
	if err := cmp.Or(p.checkSettings(), p.checkFiles()); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return p, nil
}

func unknownProfileKey(file string, at *toml.DecodeError) error {
	line, _ := at.Position()
	origin, key := Origin{file, line}, at.Key()
	last := strings.ToLower(key[len(key)-1])
	switch likely := text.Closest(last, strings.Fields(profileKeys)); {
	case slices.Contains(strings.Fields(profileKeys), last):
		return origin.Errorf("%q does not belong in this table; docs/agents.md shows its place", last)
	case likely != "":
		return origin.Errorf("unknown key %q; did you mean %q?", strings.Join(key, "."), likely)
	}
	return origin.Errorf("unknown key %q; docs/agents.md lists a profile's keys", strings.Join(key, "."))
}

func (p *Profile) checkSettings() error {
	if p.Model.URL == "" {
		return errors.New(`it names no model; add [model] with url = "https://api.example.com"`)
	}
	if _, err := modelAt(p.Model.URL); err != nil {
		return fmt.Errorf("model.url: %w", err)
	}
	names := slices.AppendSeq(slices.Clone(p.Pass), maps.Keys(p.Env))
	if p.Model.URLEnv != "" {
		names = append(names, p.Model.URLEnv)
	}
	for _, key := range p.Keys {
		if err := cmp.Or(checkVariableName(key.Env), new(Secret).setHeader(key.header())); err != nil {
			return fmt.Errorf("[[key]]: %w", err)
		}
		if slices.Contains(names, key.Env) {
			return fmt.Errorf("%s is a key, and is also set or passed; drop it from pass and [env]", key.Env)
		}
	}
	for _, name := range names {
		if err := checkVariableName(name); err != nil {
			return err
		}
	}
	for _, host := range p.Login.Hosts {
		if _, err := ParseHost(host); err != nil {
			return fmt.Errorf("login.hosts: %w", err)
		}
	}
	return nil
}

func (p *Profile) checkFiles() error {
	p.Folder = inHome(p.Folder)
	for i, folder := range p.Install {
		if p.Install[i] = inHome(folder); !isPlainPath(p.Install[i]) || files.Within(p.Install[i], p.Folder) {
			return fmt.Errorf(`install: %q must be a folder of programs alone, in the home folder, such as "~/.agent/versions"`, folder)
		}
	}
	named := slices.AppendSeq(slices.Clone(p.Login.Files), maps.Keys(p.Login.Fields))
	for i, file := range p.Files {
		if file.When != "" {
			var err error
			if p.Files[i].When, err = Choose(file.When, WithKey, WithLogin); err != nil {
				return fmt.Errorf("[[file]]: when: %w", err)
			}
		}
		named = append(named, file.Path)
	}
	if p.Folder == "" && len(named)+len(p.History) == 0 {
		return nil
	}
	if !isPlainPath(p.Folder) || strings.ContainsAny(p.Folder, "*?") {
		return errors.New(`folder must name the agent's own folder in the home folder, such as "~/.agent"`)
	}
	for _, name := range slices.Concat(named, p.History) {
		if _, err := path.Match(name, ""); err != nil || !isPlainPath(name) {
			return fmt.Errorf(`%q is not a path below the agent's folder; write one such as "auth.json"`, name)
		}
		if strings.Contains(name, "**") || strings.ContainsAny(name, "*?") && slices.Contains(named, name) {
			return fmt.Errorf("%q: only history takes wildcards, and there * stands for one name", name)
		}
	}
	return nil
}

func inHome(folder string) string { return strings.TrimSuffix(strings.TrimPrefix(folder, "~/"), "/") }

func isPlainPath(name string) bool {
	return fs.ValidPath(name) && name != "." && !strings.ContainsAny(name, "~$\\\x00")
}

func (k ProfileKey) header() string { return cmp.Or(k.Header, defaultSecretHeader) }
