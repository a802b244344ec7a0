package files

import (
	"os"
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

// PathOutside gives a PATH for the host's own commands, in which a project has no say.
func PathOutside(project string) string {
	return strings.Join(slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool {
		return !filepath.IsAbs(folder) || LeadsInto(project, folder)
	}), ":")
}
