// Package agent finds an agent's profile and its program, and keeps its login and history between sandboxes.
package agent

import (
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// None is the name that asks for no profile.
const None = "none"

const extension = ".toml"

//go:embed profiles/*.toml
var builtIn embed.FS

// Profiles are the built-in profiles and, above them, the user's.
type Profiles struct {
	// Folder holds the user's. None is taken from Project.
	Folder, Project string
}

// Names lists the profiles.
func (p Profiles) Names() []string {
	found := files.List(p.Folder)
	entries, _ := builtIn.ReadDir("profiles")
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	var names []string
	for _, file := range found {
		if name, ok := strings.CutSuffix(file, extension); ok && isName(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func isName(name string) bool {
	return name != "" && name != None && name[0] != '.' && !strings.Contains(name, "/")
}

// Choose gives the profile that the user has named or, with no name, that of a program. It may be nil.
func (p Profiles) Choose(named, program string) (*policy.Profile, error) {
	if named == "" {
		return p.load(filepath.Base(program))
	}
	if names := append(p.Names(), None); !slices.Contains(names, named) {
		var err error
		if named, err = policy.Choose(named, names...); err != nil {
			return nil, fmt.Errorf("--agent: %w", err)
		}
	}
	return p.load(named)
}

func (p Profiles) load(name string) (*policy.Profile, error) {
	if !isName(name) {
		return nil, nil
	}
	path := filepath.Join(p.Folder, name+extension)
	if !files.Exists(path) {
		data, err := builtIn.ReadFile("profiles/" + name + extension)
		if os.IsNotExist(err) {
			return nil, nil
		}
		return policy.ParseProfile(name, "the built-in profile "+name, data)
	}
	if files.LeadsInto(p.Project, path) {
		return nil, fmt.Errorf("the profile %s lies in the project, where a sandbox may have written it; put a copy there instead of a link, or use --agent %s", path, None)
	}
	data, err := files.Read(path, policy.MaxFileSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read the profile: %w", err)
	}
	return policy.ParseProfile(name, path, data)
}
