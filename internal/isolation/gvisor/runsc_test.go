package gvisor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// install puts a program on PATH that answers as a release with those flags would, and counts its runs in the file that is returned.
func install(t *testing.T, flags string) (runs string) {
	folder := t.TempDir()
	runs = filepath.Join(folder, "runs")
	script := "#!/bin/sh\necho >> " + runs + "\nif [ $1 = flags ]; then printf '" + flags + "' >&2; else echo runsc version mine; fi\n"
	if err := os.WriteFile(filepath.Join(folder, "runsc"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", folder)
	return runs
}

func TestFlagsAreThoseThatTheReleaseLists(t *testing.T) {
	const common = `  -host-uds value\n\tsockets\n  -ignore-cgroups\n\tnone\n  -rootless\n\tnot root\n`
	cache := t.TempDir()
	for _, release := range []struct{ listed, name, has, lacks string }{
		{common + `  -platform string\n\tptrace (default), kvm\n  -platform_device_path string\n\tsystrap needs none, nor -directfs\n`,
			"runsc mine (ptrace)", "--platform=ptrace --network=none", "--directfs=false --overlay2=none"},
		{`  -directfs\n\tdirectly\n` + common + `  -overlay2 value\n\twrap\n  -platform string\n\tsystrap (default), ptrace, kvm\n`,
			"runsc mine (systrap)", "--platform=systrap --network=none --directfs=false --overlay2=none", "--host-settings=ignore"},
	} {
		runs := install(t, release.listed)
		for range 2 {
			program, err := findRunsc(isolation.Options{Cache: cache})
			if err != nil || program.String() != release.name {
				t.Fatalf("found %s, and %v; want %s", program, err, release.name)
			}
			for flag := range strings.FieldsSeq(release.has + " " + release.lacks) {
				if got, want := slices.Contains(program.flags(false), flag), strings.Contains(release.has, flag); got != want {
					t.Errorf("%s gets %s: %v, want %v", program, flag, got, want)
				}
			}
		}
		if asked, _ := os.ReadFile(runs); len(asked) != 2 {
			t.Errorf("it was asked %d times, and not once for its version and once for its flags", len(asked))
		}
	}
}
