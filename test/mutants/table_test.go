package main

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// These build nothing. They keep the table in step with the source and the threat model.

const root = "../.."

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type testName struct{ folder, name string }

func (n testName) exists() bool {
	return slices.ContainsFunc(must(filepath.Glob(filepath.Join(root, n.folder, "*_test.go"))), func(file string) bool {
		return strings.Contains(string(must(os.ReadFile(file))), "\nfunc "+n.name+"(t *testing.T)")
	})
}

// promises maps the first cell of each row of "Promised" to its tests.
func promises(t *testing.T) map[string][]testName {
	_, section, _ := strings.Cut(string(must(os.ReadFile(root+"/docs/threat-model.md"))), "\n## Promised\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, rows, found := strings.Cut(section, "|---|\n")
	if !found {
		t.Fatal("the threat model has no table of promises")
	}
	named, tests := regexp.MustCompile("`(\\w+)`(?: in `([\\w/]+)`)?"), map[string][]testName{}
	for row := range strings.Lines(strings.TrimSpace(rows)) {
		cells := strings.Split(strings.Trim(row, "| \n"), "|")
		promise := strings.TrimSpace(cells[0])
		tests[promise] = nil
		for _, match := range named.FindAllStringSubmatch(cells[len(cells)-1], -1) {
			tests[promise] = append(tests[promise], testName{cmp.Or(match[2], "test"), "Test" + match[1]})
		}
	}
	return tests
}

func TestEachMutantFitsTheSource(t *testing.T) {
	seen := map[string]bool{}
	for _, m := range must(readTable()).Mutants {
		if m.Name == "" || seen[m.Name] || len(m.Edits) == 0 || m.Shows == "" {
			t.Errorf("%q needs a name of its own, edits, and what it shows", m.Name)
		}
		seen[m.Name] = true
		if _, err := mutate(root, m.Edits); err != nil {
			t.Errorf("%s: %v", m.Name, err)
		}
		if !(testName{m.Package, m.Test}).exists() {
			t.Errorf("%s: there is no %s in %s", m.Name, m.Test, m.Package)
		}
	}
}

func TestTheThreatModelsTestsExist(t *testing.T) {
	for promise, tests := range promises(t) {
		for _, test := range tests {
			if !test.exists() {
				t.Errorf("%s: there is no %s in %s", promise, test.name, test.folder)
			}
		}
	}
}

func TestEachPromiseHasAMutantOrAReason(t *testing.T) {
	all, promised := must(readTable()), promises(t)
	for promise, tests := range promised {
		covered := slices.ContainsFunc(all.Mutants, func(m mutant) bool { return slices.Contains(tests, testName{m.Package, m.Test}) })
		if excused := all.Uncovered[promise] != ""; covered == excused {
			t.Errorf("%q needs either a mutant of one of its tests, or a reason in [uncovered]", promise)
		}
	}
	for promise := range all.Uncovered {
		if _, found := promised[promise]; !found {
			t.Errorf("%q is in [uncovered], and is no promise", promise)
		}
	}
}
