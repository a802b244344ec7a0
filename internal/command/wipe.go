package command

import (
	"slices"
	"strings"
)

// DeniedName is the program that the built-in denial is about.
const DeniedName = "rm"

// WipesRoot reports whether the step is rm -r /, in any spelling.
func (s Step) WipesRoot() bool {
	return slices.ContainsFunc(s.readings, func(r *reading) bool {
		// A long option can be cut short.
		recursive := func(o option) bool { return len(o.name) > len("--") && strings.HasPrefix("--recursive", o.name) }
		if r.tool.name != DeniedName || !slices.ContainsFunc(r.options, recursive) {
			return false
		}
		names := func(target string) bool {
			return slices.ContainsFunc(r.words, func(w word) bool { return w.text != "" && absolute(s.exec.Dir, w.text) == target })
		}
		// The shell turns /* into the folders that every system has.
		return names("/") || names("/*") || names("/etc") && names("/usr")
	})
}
