package hostview

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// Program is an installed agent.
type Program struct {
	// Command is a name on PATH, or a path.
	Command string
	// Folders, relative to the home folder, are where its own installers put it.
	Folders []string
}

// addAgent shows what the agent's command leads to, and no more: the folder around it may hold its login.
func (b *builder) addAgent() {
	if b.Agent.Command == "" {
		return
	}
	path, err := exec.LookPath(b.Agent.Command)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	// Whoever can write to the project decides where its links lead.
	if err != nil || files.LeadsInto(b.Project, path) {
		return
	}
	source := files.Resolve(path)
	if files.WithinAny(b.Hidden, source) {
		return
	}
	// The folder of links, if it is not on PATH.
	if folder := filepath.Dir(path); source != path && filepath.Base(folder) == "bin" && !b.shows(folder) {
		b.addTool(isolation.Shared, folder, nil)
	}
	named := path
	if target, err := os.Readlink(path); err == nil && b.shows(filepath.Dir(path)) {
		if named = filepath.Clean(target); !filepath.IsAbs(target) {
			named = filepath.Join(filepath.Dir(path), target)
		}
	}
	for _, program := range []string{named, source} {
		if folder := b.installation(program); folder != "" && !b.shows(folder) {
			b.addTool(isolation.Shared, folder, nil)
		}
	}
	if !b.shows(named) {
		b.share(isolation.Shared, named, source)
	} else if !b.shows(source) && files.Resolve(named) != named {
		b.share(isolation.Shared, source, source)
	}
}

// installation gives the folder that a program needs around it, if it needs one.
func (b *builder) installation(program string) string {
	for _, folder := range b.Agent.Folders {
		if folder = filepath.Join(b.Host.Home, folder); files.Within(folder, program) {
			return folder
		}
	}
	// Its dependencies may lie anywhere in the outermost one.
	for _, packages := range []string{"/.pnpm", "/node_modules"} {
		if before, _, found := strings.Cut(program, packages+"/"); found {
			return before + packages
		}
	}
	return ""
}
