package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Where policies are found.
const (
	CeilingFile = "/etc/paddock/policy.toml"
	ProjectFile = "paddock.toml"
)

// Sources says where the layers of one run come from.
type Sources struct {
	Defaults Policy
	// Places.Base is the project.
	Places Places
	// NoProject says that it is only the base of relative paths, and has no policy.
	NoProject bool
	Ceiling   string
	UserFile  string
	// Named are the files given with --policy.
	Named []string
	Flags Layer
	// Getenv, if set, gives the variables that stand for settings at the end of the user's file.
	Getenv func(name string) string
	// Trusted reports whether the user has trusted the project's file with this digest.
	Trusted func(digest string) bool
}

// File is a policy file that has been read.
type File struct {
	Path   string
	Digest string
	Layer  Layer
}

// UntrustedError says that the project's file asks for more than the user has granted.
type UntrustedError struct {
	File      File
	Widenings []Setting
}

func (e *UntrustedError) Error() string {
	var message strings.Builder
	fmt.Fprintf(&message, "%s widens the sandbox, and you have not trusted this version of it:\n", e.File.Path)
	for _, setting := range e.Widenings {
		fmt.Fprintf(&message, "  line %d: %s\n", setting.Origin.Line, setting)
	}
	return message.String() + "Read the file; if you agree, run: paddock policy trust"
}

// ReadFile reads and parses a policy file.
func ReadFile(path string, places Places) (File, error) {
	data, err := files.Read(path, MaxFileSize)
	if err != nil {
		return File{}, fmt.Errorf("cannot read the policy: %w", err)
	}
	layer, err := Parse(path, data, places)
	return File{Path: path, Digest: Digest(data), Layer: layer}, err
}

// Digest is what the user's trust in a file is recorded by.
func Digest(contents []byte) string {
	sum := sha256.Sum256(contents)
	return hex.EncodeToString(sum[:])
}

// readOptional gives an empty file if there is none. A dangling link is an error.
func readOptional(path string, places Places) (File, error) {
	if _, err := os.Lstat(path); files.Missing(err) {
		return File{}, nil
	}
	return ReadFile(path, places)
}

// Load reads all layers and resolves them.
func (s Sources) Load() (Policy, error) {
	p, _, err := s.LoadWith(AgentSource{})
	return p, err
}

// LoadWith is Load with an agent's profile, if there is one, as the lowest layer.
func (s Sources) LoadWith(source AgentSource) (Policy, *Agent, error) {
	ceiling, err := readOptional(s.Ceiling, s.Places)
	if err != nil {
		return Policy{}, nil, err
	}
	user, err := readOptional(s.UserFile, s.Places)
	if err != nil {
		return Policy{}, nil, err
	}
	if err := s.addVariables(&user.Layer); err != nil {
		return Policy{}, nil, err
	}
	var project File
	if !s.NoProject {
		if project, err = readOptional(filepath.Join(s.Places.Base, ProjectFile), s.Places); err != nil {
			return Policy{}, nil, err
		}
	}
	layers := []Layer{user.Layer, project.Layer}
	var namedDigests []string
	for _, path := range s.Named {
		named, err := ReadFile(path, s.Places)
		if err != nil {
			return Policy{}, nil, err
		}
		// The user's own file is in already, and keeps its rights when it is named.
		if named.Digest != user.Digest || !slices.ContainsFunc(named.Layer.Settings, Setting.runsCommand) {
			layers = append(layers, named.Layer)
		}
		namedDigests = append(namedDigests, named.Digest)
	}
	for _, layer := range layers[1:] {
		if err := layer.checkNoCommands(s.UserFile); err != nil {
			return Policy{}, nil, err
		}
	}
	resolved, err := Resolve(s.Defaults, ceiling.Layer, append(layers, s.Flags)...)
	if err != nil {
		return Policy{}, nil, err
	}
	granted, err := Resolve(s.Defaults, ceiling.Layer, user.Layer)
	if err != nil {
		return Policy{}, nil, err
	}
	if widenings := granted.Widenings(project.Layer); len(widenings) > 0 &&
		!slices.Contains(namedDigests, project.Digest) && !s.Trusted(project.Digest) {
		return Policy{}, nil, &UntrustedError{project, widenings}
	}
	var agent *Agent
	if source.Profile != nil {
		f := fitting{
			Agent: Agent{Profile: source.Profile}, guestHome: source.GuestHome, project: s.Places.Base, getenv: source.Getenv,
			defaults: s.Defaults, ceiling: ceiling.Layer, without: resolved,
			above: append(layers, s.Flags), own: slices.Concat(layers[:1], layers[2:], []Layer{s.Flags}),
		}
		if resolved, agent, err = f.resolve(); err != nil {
			return Policy{}, nil, err
		}
	}
	if err := resolved.Network.loadDenyFiles(); err != nil {
		return Policy{}, nil, err
	}
	resolved.NoteFiles(append([]string{ceiling.Path, user.Path}, s.Named...))
	return resolved, agent, checkLinks(resolved, ceiling.Layer)
}

func (s Sources) addVariables(layer *Layer) error {
	for _, key := range []Key{KeyIsolation, KeyImage} {
		if name := "PADDOCK_" + strings.ToUpper(string(key)); s.Getenv != nil && s.Getenv(name) != "" {
			if err := layer.Add(key, name, s.Getenv(name), s.Places); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkLinks keeps a link from leading out of the folders that a ceiling lets layers show.
func checkLinks(p Policy, ceiling Layer) error {
	if _, bounded := ceiling.lists[KeyRead]; !bounded {
		return nil
	}
	for _, path := range p.Read {
		target, err := filepath.EvalSymlinks(path.Path)
		if limit, over := ceiling.forbids(Setting{Key: KeyRead, word: target}); err == nil && over {
			return path.Origin.Errorf("%s leads to %s, which the administrator does not allow in %s", path.Path, target, limit)
		}
	}
	return nil
}
