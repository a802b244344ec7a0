package policy

import (
	"encoding/binary"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/paddock-sandbox/paddock/internal/control"
)

var places = Places{Home: "/home/u", Base: "/project"}

const sample = `version = 1

[files]
read = ["~/toolchains/gcc", "/opt/sdk"]
hide = [
  "config/local.yml", # a comment
]
workspace = "copy"

[env]
pass = ["NODE_ENV"]
set = { Mode = "a=b" }

[limits]
memory = "2G"
cpus = 1.5
pids = 1_000
timeout = "10m"
`

func layer(t *testing.T, source string) Layer {
	t.Helper()
	parsed, err := Parse("p.toml", []byte(source), places)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func defaults() Policy { return Defaults(8<<30, 100<<30) }

func TestAFileGivesItsSettings(t *testing.T) {
	p, err := Resolve(defaults(), Layer{}, layer(t, sample))
	if err != nil {
		t.Fatal(err)
	}
	got := []any{Paths(p.Read), p.Hide, p.Workspace, p.Env, p.Limits}
	want := []any{
		[]string{"/home/u/toolchains/gcc", "/opt/sdk"}, []Path{{"/project/config/local.yml", Origin{"p.toml", 6}}}, Copy,
		[]Variable{{Name: "NODE_ENV", Passed: true}, {Name: "Mode", Value: "a=b"}},
		Limits{Memory: 2 << 30, MilliCPUs: 1500, Pids: 1000, Disk: 20 << 30, Timeout: 10 * time.Minute},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestAFileAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(sample)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	for name, source := range map[string]string{
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + sample,
		"UTF-16":          string(wide),
		"letter case":     strings.NewReplacer("[limits]", "[LIMITS]", "memory", "Memory", "copy", "Copy", "10m", "10 Minutes").Replace(sample),
		"no last newline": strings.TrimSpace(sample),
	} {
		if got, want := layer(t, source), layer(t, sample); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", name, got, want)
		}
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for source, want := range map[string]string{
		"\n[limit]":                           `p.toml:2: unknown key "limit"; did you mean "limits"?`,
		"memory = '1G'":                       `did you mean "limits.memory"?`,
		"[files]\nhide = 'a'":                 "p.toml:2: files.hide is a list",
		"[files]\nhide = [1]":                 "needs quotes",
		"[files]\nhide = ['${HOME}/.ssh']":    "not expanded",
		"[files]\nhide = ['%USERPROFILE%/x']": "not expanded",
		"[files]\nhide = ['*.pem']":           "wildcard",
		"[files]\nhide = ['~other/x']":        "only ~/",
		"[files]\nhide = ['a ']":              "space at one end",
		"[[files]]":                           "single brackets",
		"[limits]\nmemory = 2G":               "p.toml:2: not valid TOML",
		"[limits]\nmemory = ['2G']":           "single value",
		"[limits]\npids = 1\nPids = 2":        "already set on line 2",
		"[env]\npass = ['A=hunter2']":         `"A" is not a variable's name`,
		"version = 2":                         "upgrade Paddock",
		"strict = 'perhaps'":                  "true, false",
		"a = " + strings.Repeat("[", 100_000): "tables and lists",
	} {
		_, err := Parse("p.toml", []byte(source), places)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q gives %v, want %q", source, err, want)
		}
	}
}

func TestLimitsAsPeopleTypeThem(t *testing.T) {
	for _, c := range []struct {
		name  control.Name
		want  int64
		typed []string
	}{
		{control.Memory, 2 << 30, []string{"2g", "2G", "2GB", "2 GiB", " 2 gb ", "2048M", "2\u00a0GB", "2Gi", "2147483648"}},
		{control.Disk, 3 << 29, []string{"1.5G"}},
		{control.DiskIO, 50 << 20, []string{"50M", "50 MB/s"}},
		{control.Timeout, int64(90 * time.Minute), []string{"90m", "1h30m", "1h 30min", "1.5 hours", "5400S"}},
		{control.Timeout, int64(48 * time.Hour), []string{"2d", "2 days"}},
		{control.CPUs, 500, []string{"0.5", ".5"}},
		{control.Pids, 0, []string{"none", "Unlimited"}},
	} {
		for _, typed := range append(c.typed, FormatLimit(c.name, c.want)) {
			if got, err := ParseLimit(c.name, typed); got != c.want || err != nil {
				t.Errorf("%s %q gives %d, %v", c.name, typed, got, err)
			}
		}
	}
	for _, name := range control.Limits() {
		for _, typed := range []string{"", "0", "-1", "-1G", "1,5", "1,5G", "NaN", "inf", "1e400", "99999999999999999999T", "2 apples"} {
			if got, err := ParseLimit(name, typed); err == nil {
				t.Errorf("%s %q gives %d", name, typed, got)
			}
		}
	}
}

// widenings are settings that each allow more than narrow does.
const narrow = "strict = true\nfiles.workspace = 'overlay'\nfiles.read = ['/a']\nfiles.persist = []\nenv.pass = ['A']\n" +
	"process.nested_namespaces = false\nlimits.memory = '1G'\nlimits.cpus = 1\ncommands.allow = []\nrecord.trace = true"

var widenings = []string{
	"strict = false", "files.workspace = 'direct'", "files.read = ['/b']", "files.read = ['/a/../b']", "files.read = ['/ab']", "files.persist = ['~/c']",
	"env.pass = ['B']", "process.nested_namespaces = true", "limits.memory = '2G'", "limits.memory = 'none'", "limits.cpus = 2",
	"commands.allow = ['git push']", "record.trace = false",
}

var narrowings = []string{
	"strict = true", "files.workspace = 'copy'", "files.read = ['/a']", "files.hide = ['x']", "env.pass = ['A']", "env.set.B = 'b'",
	"limits.memory = '512M'", "limits.cpu_time = '1m'", "commands.ask = ['curl']", "commands.deny = ['git']", "approval.timeout = '1h'", "record.stop_on = ['mining']",
}

func TestWideningNeedsTrustAndCannotPassACeiling(t *testing.T) {
	granted, err := Resolve(defaults(), Layer{}, layer(t, narrow))
	if err != nil {
		t.Fatal(err)
	}
	for widens, sources := range map[bool][]string{true: widenings, false: narrowings} {
		for _, source := range sources {
			if got := len(granted.Widenings(layer(t, source))) > 0; got != widens {
				t.Errorf("%s: widens = %v", source, got)
			}
			if _, err := Resolve(defaults(), layer(t, narrow), layer(t, source)); (err != nil) != widens {
				t.Errorf("%s under a ceiling: %v", source, err)
			}
		}
	}
}

func TestACeilingLowersDefaultsAndGrantsNothing(t *testing.T) {
	p, err := Resolve(defaults(), layer(t, "files.read = ['/a']\nfiles.hide = ['/h']\nfiles.workspace = 'direct'\nlimits.memory = '1G'\nlimits.pids = 9999"))
	if err != nil || len(p.Read) != 0 || len(p.Hide) != 1 || p.Workspace != Overlay || p.Limits.Memory != 1<<30 || p.Limits.Pids != 4096 {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestShowingWhatIsHiddenIsAnError(t *testing.T) {
	hide, read := layer(t, "files.hide = ['/a']"), layer(t, "files.read = ['/a/b']")
	if _, err := Resolve(defaults(), Layer{}, hide, read); err == nil || !strings.Contains(err.Error(), "no effect") {
		t.Errorf("got %v", err)
	}
	if _, err := Resolve(defaults(), Layer{}, read, hide); err != nil {
		t.Errorf("a later layer may narrow, but: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(narrow))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Parse("p.toml", data, places); err != nil && !strings.HasPrefix(err.Error(), "p.toml") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
