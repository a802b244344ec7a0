package mirrors

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type ecosystem struct {
	name string
	// marks are patterns for the names that show it is in use.
	marks []string
	ask   func(runner, *Report) error
}

func ecosystems() []ecosystem {
	return []ecosystem{
		{"Go", []string{"go.mod", "go.work"}, askGo},
		{"npm", []string{"package.json"}, askNpm},
		{"pip", []string{"pyproject.toml", "requirements*.txt", "setup.py", "setup.cfg", "Pipfile"}, askPip},
		{"cargo", []string{"Cargo.toml"}, askCargo},
		{"Maven", []string{"pom.xml"}, askMaven},
		{"apt", []string{"Dockerfile", "Dockerfile.*", "*.Dockerfile", "Containerfile", "debian", "Aptfile", "apt.txt"}, askApt},
	}
}

// detect looks only at names, in the project's top folder and two levels below.
func detect(project string) []ecosystem {
	all, used := ecosystems(), map[string]bool{}
	var search func(folder string, depth int)
	search = func(folder string, depth int) {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			for _, ecosystem := range all {
				used[ecosystem.name] = used[ecosystem.name] || slices.ContainsFunc(ecosystem.marks, func(mark string) bool {
					matched, _ := filepath.Match(mark, entry.Name())
					return matched
				})
			}
			if depth > 0 && entry.IsDir() && !holdsOthersCode(entry.Name()) {
				search(filepath.Join(folder, entry.Name()), depth-1)
			}
		}
	}
	search(project, 2)
	return slices.DeleteFunc(all, func(e ecosystem) bool { return !used[e.name] })
}

func holdsOthersCode(name string) bool {
	return strings.HasPrefix(name, ".") && name != ".devcontainer" ||
		slices.Contains([]string{"node_modules", "vendor", "third_party", "testdata", "target", "venv"}, name)
}
