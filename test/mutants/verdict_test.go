package main

import (
	"fmt"
	"testing"
)

func TestOnlyTheNamedFailureIsRed(t *testing.T) {
	did := func(action, test string) string { return fmt.Sprintf(`{"Action":%q,"Test":%q}`+"\n", action, test) }
	said := func(output string) string { return fmt.Sprintf(`{"Action":"output","Output":%q}`+"\n", output) }
	ended := func(inner, outer string) string {
		return did("run", "TestA") + did(inner, "TestA/user") + did(outer, "TestA") + did(outer, "")
	}
	const log = "    a_test.go:1: cat key\n        status 0\n        stdout: the\n        key\n"
	for _, c := range []struct {
		events  string
		outcome outcome
		message string
	}{
		{said(log+"    a_test.go:1: want no\n        secret\n--- FAIL: TestA\n") + ended("fail", "fail"), red, "want no secret"},
		{said("    a_test.go:1: no space\n") + ended("fail", "fail"), otherFailure, "no space"},
		{said(log) + ended("run", "fail"), otherFailure, ""},
		{ended("pass", "pass"), survived, ""},
		{said("    a_test.go:1: needs root\n") + ended("skip", "pass"), skipped, "needs root"},
		{did("run", "TestA") + did("pass", "TestA") + did("pass", ""), noSuchTest, "TestA/^user$"},
		{did("pass", ""), noSuchTest, "TestA/^user$"},
		{said("a.go:1:2: undefined: b\n") + did("build-fail", "") + did("fail", ""), noBuild, "a.go:1:2: undefined: b"},
		{said("go build: exit status 1\na.go:1:2: undefined: b\n") + did("fail", ""), noBuild, "a.go:1:2: undefined: b"},
		{"go: no such flag\n", notRun, "go: no such flag"},
	} {
		v := judge(mutant{Test: "TestA", Subtests: "/^user$", Shows: "stdout: the key"}, c.events)
		if v.outcome != c.outcome || v.message != c.message {
			t.Errorf("%sgives %s: %q, want %s: %q", c.events, v.outcome, v.message, c.outcome, c.message)
		}
	}
}
