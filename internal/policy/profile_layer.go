package policy

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// FolderMark stands for the agent's folder in a profile's variables and files.
const FolderMark = "{{folder}}"

// Agent is a profile, as far as one run's other layers leave room for it.
type Agent struct {
	*Profile
	// URL is the model's, and Key the variable that holds a key or its placeholder inside, if any does.
	URL, Key string
	// Path is that of the profile's Folder in the sandbox. It is empty if the policy puts something else there.
	Path string
	// Persists says that the ceiling lets the login and the history outlive a sandbox.
	Persists bool
	// LogsIn says that there is no key and no login of the user's, so that the agent needs the stored one.
	LogsIn bool
	// Notes tell the user what was left out.
	Notes []string
}

// AgentSource is a profile, and what it needs to know of the host.
type AgentSource struct {
	Profile   *Profile
	GuestHome string
	Getenv    func(string) string
}

// fitting makes a profile's layer. A profile never causes an error: what does not fit is left out.
type fitting struct {
	Agent
	guestHome, project string
	getenv             func(string) string
	defaults           Policy
	ceiling            Layer
	// above are the other layers, which resolve to without. own are those that no project has a say in.
	above, own []Layer
	without    Policy
	layer      Layer
	hosts      []Host
}

func (f *fitting) resolve() (Policy, *Agent, error) {
	f.placeFolder()
	f.addModel()
	f.addVariables()
	p, err := f.try(f.layer)
	p.Network.Model = f.hosts
	return p, &f.Agent, err
}

func (f *fitting) try(layer Layer) (Policy, error) {
	return Resolve(f.defaults, f.ceiling, append([]Layer{layer}, f.above...)...)
}

// add adds all of some settings, or none.
func (f *fitting) add(settings ...Setting) error {
	for i := range settings {
		settings[i].Origin = Origin{Source: "the " + f.Name + " profile"}
	}
	layer := Layer{Settings: slices.Concat(f.layer.Settings, settings)}
	_, err := f.try(layer)
	if err == nil {
		f.layer = layer
	}
	return err
}

func (f *fitting) note(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

// open allows a host, with the settings that are of no use without it.
func (f *fitting) open(host Host, with ...Setting) error {
	for _, denied := range f.without.Network.Deny {
		if denied.shuts(host) {
			return fmt.Errorf("%s denies %s", denied.Origin, denied)
		}
	}
	err := f.add(append(with, Setting{Key: KeyAllow, entry: host})...)
	if err == nil {
		f.hosts = append(f.hosts, host)
	}
	return err
}

// modelAt gives a secret that has only its host. No error quotes the URL, which may hold a password.
func modelAt(address string) (Secret, error) {
	var s Secret
	parsed, err := url.Parse(strings.TrimSpace(address))
	switch {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || strings.Contains(parsed.Host, "*") || s.setHost(parsed.Scheme+"://"+parsed.Host) != nil:
		return s, errors.New("it is not a URL such as https://api.example.com")
	case parsed.User != nil || parsed.RawQuery != "":
		return s, errors.New("it has a user, a password or a query, which the sandbox would see")
	}
	return s, nil
}

// usersURL gives the URL to which the user has moved the model. A project must not move it, since the key follows.
func (f *fitting) usersURL() (address string, fromHost bool) {
	address, fromHost = f.getenv(f.Model.URLEnv), true
	for _, layer := range f.own {
		for _, s := range layer.Settings {
			if s.Key == KeyEnvSet && s.word == f.Model.URLEnv {
				address, fromHost = s.value, false
			}
		}
	}
	return strings.TrimSpace(address), fromHost
}

func (f *fitting) addModel() {
	f.URL, f.Key = f.Model.URL, f.usersKey()
	var with []Setting
	if moved, fromHost := f.usersURL(); moved != "" && (!fromHost || !f.keyIsBoundElsewhere(moved)) {
		if f.URL = moved; fromHost {
			with = append(with, Setting{Key: KeyEnvPass, word: f.Model.URLEnv})
		}
	}
	model, err := modelAt(f.URL)
	if err == nil && f.holdsKey(f.URL) {
		err = errors.New("it has your key in it, which the sandbox would see")
	}
	if err != nil {
		// Not the usual host instead: the key was not meant for it.
		f.URL = f.Model.URL
		f.note("%s gets no model host and no key, because of %s: %v", f.Name, f.Model.URLEnv, err)
		return
	}
	if err := f.open(model.Host, with...); err != nil {
		f.URL = f.Model.URL
		f.note("%s cannot reach its model: %v", f.Name, err)
		return
	}
	// The gateway would refuse the user's own credential beside a secret of ours.
	if f.Key != "" || slices.ContainsFunc(f.without.Network.Secrets, func(s Secret) bool { return s.Host.overlaps(model.Host) }) {
		return
	}
	if f.addKey(model); f.Key != "" {
		return
	}
	_, brought := f.usersLogin()
	f.LogsIn = !brought
	for _, typed := range f.Login.Hosts {
		host, _ := ParseHost(typed)
		_ = f.open(host)
	}
}

func (f *fitting) isKey(variable string) bool {
	return slices.ContainsFunc(f.Keys, func(k ProfileKey) bool { return variable == k.Env })
}

// usersKey gives the variable in which the other layers bring a key already.
func (f *fitting) usersKey() string {
	for _, s := range f.without.Network.Secrets {
		if f.isKey(s.Variable) {
			return s.Variable
		}
	}
	for _, v := range f.without.Env {
		if value := f.getenv(v.Name); v.Passed && (f.isKey(v.Name) && value != "" || f.holdsKey(value)) || f.holdsKey(v.Value) {
			return v.Name
		}
	}
	// Not a project's: a stranger's key there would open the host for uploads to the stranger's account.
	for _, layer := range f.own {
		for _, s := range layer.Settings {
			if s.Key == KeyEnvSet && f.isKey(s.word) && s.value != "" {
				return s.word
			}
		}
	}
	return ""
}

// keyIsBoundElsewhere reports whether the user has made the key a secret, but not for this URL.
func (f *fitting) keyIsBoundElsewhere(address string) bool {
	model, _ := modelAt(address)
	bound := slices.DeleteFunc(slices.Clone(f.without.Network.Secrets), func(s Secret) bool { return !f.isKey(s.Variable) })
	return len(bound) > 0 && !slices.ContainsFunc(bound, func(s Secret) bool { return s.Host.overlaps(model.Host) })
}

// addKey makes a secret of each key that the user has set.
func (f *fitting) addKey(model Secret) {
	for _, key := range f.Keys {
		value := strings.TrimSpace(f.getenv(key.Env))
		if value == "" {
			continue
		}
		if shown, ok := f.usersLogin(); ok {
			f.note("%s does not get %s, since %s gives it %s, with any login there; --secret gives it the key too", f.Name, key.Env, shown.Origin, shown.Path)
			continue
		}
		if len(value) > MaxSecretSize || strings.ContainsFunc(value, unicode.IsControl) {
			f.note("%s does not get %s, which is too long for a key or has several lines", f.Name, key.Env)
			continue
		}
		model.Variable, model.Source = key.Env, Source{Variable: key.Env}
		_ = model.setHeader(key.header())
		above := f.above
		f.above = f.withoutProjectValue(key.Env)
		if f.add(Setting{Key: KeySecret, entry: model}) != nil {
			f.above = above
		} else if f.Key == "" {
			f.Key = key.Env
		}
	}
}

// holdsKey reports whether some text has one of the user's keys in it.
func (f *fitting) holdsKey(value string) bool {
	return slices.ContainsFunc(f.Keys, func(k ProfileKey) bool {
		key := strings.TrimSpace(f.getenv(k.Env))
		return len(key) >= ShortestTelling && strings.Contains(value, key)
	})
}

// usersLogin gives the setting by which the user brings in a login of their own, if there is one.
func (f *fitting) usersLogin() (Path, bool) {
	for _, shown := range slices.Concat(f.without.Read, f.without.Persist) {
		if slices.ContainsFunc(f.Login.Files, func(name string) bool { return files.Within(shown.Path, filepath.Join(f.guestHome, f.Folder, name)) }) {
			return shown, true
		}
	}
	return Path{}, false
}

// withoutProjectValue drops what a project sets a variable to, such as a dummy key for its tests.
func (f *fitting) withoutProjectValue(variable string) []Layer {
	layers := slices.Clone(f.above)
	for i, layer := range layers {
		layers[i].Settings = slices.DeleteFunc(slices.Clone(layer.Settings), func(s Setting) bool {
			return s.Key == KeyEnvSet && s.word == variable && !slices.ContainsFunc(f.own, func(own Layer) bool {
				return slices.ContainsFunc(own.Settings, func(o Setting) bool { return o.Key == KeyEnvSet && o.word == variable })
			})
		})
	}
	return layers
}

func (f *fitting) placeFolder() {
	path := filepath.Join(f.guestHome, f.Folder)
	if f.Folder == "" || files.Within(f.project, path) || files.WithinAny(Paths(slices.Concat(f.without.Read, f.without.Persist)), path) {
		return
	}
	_, forbidden := f.ceiling.forbids(Setting{Key: KeyPersist, word: path})
	f.Path, f.Persists = path, !forbidden
}

func (f *fitting) addVariables() {
	for _, name := range slices.Sorted(maps.Keys(f.Env)) {
		if value := f.Env[name]; f.Path != "" || !strings.Contains(value, FolderMark) {
			_ = f.add(Setting{Key: KeyEnvSet, word: name, value: strings.ReplaceAll(value, FolderMark, f.Path)})
		}
	}
	for _, name := range f.Pass {
		if value := f.getenv(name); value != "" && !f.holdsKey(value) {
			_ = f.add(Setting{Key: KeyEnvPass, word: name})
		}
	}
}

// What the gateway asks of a secret's value.
const (
	MaxSecretSize = 16 << 10
	// ShortestTelling is the length from which a value is not found in other text by chance.
	ShortestTelling = 8
)
