package files

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// LeadsInto also looks at the folders on the way: a link in the project may lead out again.
func LeadsInto(project, path string) bool {
	for path = filepath.Clean(path); filepath.IsAbs(path) && path != "/"; path = filepath.Dir(path) {
		if Within(project, Resolve(path)) {
			return true
		}
	}
	return false
}

// PathOutside gives a PATH for the host's own commands, in which no project has a say.
func PathOutside(projects ...string) string {
	return strings.Join(slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool {
		return !filepath.IsAbs(folder) || leadsIntoAny(projects, folder)
	}), ":")
}

// FindOutside looks for a program on PATH, and passes over any that a guest may have put there.
func FindOutside(name string, projects ...string) (string, bool) {
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil && filepath.IsAbs(folder) && !leadsIntoAny(projects, path) {
			return path, true
		}
	}
	return "", false
}

func leadsIntoAny(projects []string, path string) bool {
	return slices.ContainsFunc(projects, func(project string) bool { return LeadsInto(project, path) })
}
