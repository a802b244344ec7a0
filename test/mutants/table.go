package main

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

//go:embed mutants.toml
var tableSource string

// table is mutants.toml, whose head explains the keys.
type table struct {
	Mutants   []mutant `toml:"mutant"`
	Shared    map[string][]edit
	Uncovered map[string]string
}

type mutant struct {
	Name                    string
	Package, Test, Subtests string
	Shows                   string
	Edits                   []edit
	With                    []string
}

type edit struct{ File, Old, New string }

// readTable gives each mutant its package, and its shared edits as its own.
func readTable() (table, error) {
	var t table
	if err := toml.NewDecoder(strings.NewReader(tableSource)).DisallowUnknownFields().Decode(&t); err != nil {
		return t, fmt.Errorf("mutants.toml: %w", err)
	}
	for i := range t.Mutants {
		m := &t.Mutants[i]
		m.Package = cmp.Or(m.Package, "test")
		for _, name := range m.With {
			if t.Shared[name] == nil {
				return t, fmt.Errorf("mutants.toml: %s names the shared edits %q, and there are none", m.Name, name)
			}
			m.Edits = append(m.Edits, t.Shared[name]...)
		}
	}
	return t, nil
}

// choose gives the mutants of some names, or with none all.
func (t table) choose(names []string) (chosen []mutant, _ error) {
	if len(names) == 0 {
		return t.Mutants, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(t.Mutants, func(m mutant) bool { return m.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("mutants.toml has no mutant named %q", name)
		}
		chosen = append(chosen, t.Mutants[i])
	}
	return chosen, nil
}
