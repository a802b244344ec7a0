package hostview

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

var (
	harmlessVariables = []string{"TERM", "COLORTERM", "NO_COLOR", "TZ", "CI"}
	// systemVariables name a locale or a toolchain, which an image may not have.
	systemVariables = []string{"LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME", "PYENV_VERSION", "RUSTUP_TOOLCHAIN"}
)

func (b *builder) addEnv() {
	b.Env = SetEnv(b.Env, "HOME="+b.View.GuestHome, "USER="+b.account, "LOGNAME="+b.account, "SHELL="+b.shell)
	if !b.Bare {
		b.pass(harmlessVariables...)
	}
	if b.showsHost() {
		b.addSystemEnv()
	}
	if b.Bare {
		b.makeBare()
	}
	b.addPolicyEnv()
}

func (b *builder) pass(names ...string) {
	for _, name := range names {
		if value, ok := os.LookupEnv(name); ok {
			b.Env = SetEnv(b.Env, name+"="+value)
		}
	}
}

func (b *builder) addSystemEnv() {
	path := cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")
	if b.Policy.Root {
		path += ":/usr/local/sbin:/usr/sbin:/sbin"
	}
	b.Env = append(b.Env, "PATH="+path)
	b.pass(systemVariables...)
	// These name folders, and are passed if the guest has that folder.
	places := []string{"CARGO_HOME"}
	for _, tool := range toolchains {
		places = append(places, tool.variable)
	}
	for _, name := range places {
		if folder := os.Getenv(name); folder != "" && b.usable(folder) {
			b.pass(name)
		}
	}
}

func (b *builder) addPolicyEnv() {
	for _, variable := range b.Policy.Env {
		if variable.Passed {
			b.pass(variable.Name)
		} else {
			b.Env = SetEnv(b.Env, variable.Name+"="+variable.Value)
		}
	}
}

// Getenv gives a variable of an environment.
func Getenv(env []string, name string) string {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// SetEnv gives env with some NAME=VALUE entries put in the place of earlier ones.
func SetEnv(env []string, entries ...string) []string {
	nameOf := func(entry string) string { return entry[:max(strings.IndexByte(entry, '='), 0)] }
	last := make(map[string]int, len(entries))
	for i, entry := range entries {
		last[nameOf(entry)] = i
	}
	set := make([]string, 0, len(env)+len(entries))
	for i, entry := range slices.Concat(env, entries) {
		if at, named := last[nameOf(entry)]; !named || at == i-len(env) {
			set = append(set, entry)
		}
	}
	return set
}
