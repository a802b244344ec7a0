package hostview

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

var harmlessVariables = []string{
	"TERM", "COLORTERM", "NO_COLOR", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_MESSAGES", "LC_NUMERIC", "LC_TIME",
	"TZ", "CI", "PYENV_VERSION", "RUSTUP_TOOLCHAIN",
}

func (b *builder) addEnv() {
	name := b.userName()
	b.Env = append(b.Env, "HOME="+b.View.GuestHome, "USER="+name, "LOGNAME="+name, "SHELL="+Shell(),
		"PATH="+cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin"))
	pass := func(name string) {
		if value, ok := os.LookupEnv(name); ok {
			b.Env = SetEnv(b.Env, name+"="+value)
		}
	}
	for _, name := range harmlessVariables {
		pass(name)
	}
	// These name folders, and are passed if the guest has that folder.
	places := []string{"CARGO_HOME"}
	for _, tool := range toolchains {
		places = append(places, tool.variable)
	}
	for _, name := range places {
		if folder := os.Getenv(name); folder != "" && b.usable(folder) {
			pass(name)
		}
	}
	for _, variable := range b.Policy.Env {
		if variable.Passed {
			pass(variable.Name)
		} else {
			b.Env = SetEnv(b.Env, variable.Name+"="+variable.Value)
		}
	}
}

// SetEnv gives env with some NAME=VALUE entries put in the place of earlier ones.
func SetEnv(env []string, entries ...string) []string {
	env = slices.Clone(env)
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry, "=")
		env = append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), entry)
	}
	return env
}
