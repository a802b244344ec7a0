package policy

import (
	"maps"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Resolve stacks layers on a base, later over earlier. No layer may pass the ceiling.
func Resolve(base Policy, ceiling Layer, layers ...Layer) (Policy, error) {
	p := base
	p.origins = map[Key]Origin{}
	maps.Copy(p.origins, base.origins)
	// A ceiling grants nothing, so only those of its settings that narrow are taken over, and its proxy.
	for _, setting := range ceiling.Settings {
		if _, opens := setting.opened(); opens && setting.Key != KeyAllow {
			return Policy{}, setting.Origin.Errorf("%s has no effect in a ceiling, which opens nothing; bound the hosts with %s, and use rules that deny", setting, KeyAllow)
		}
		if !p.widenedBy(setting) || slices.Contains([]Key{KeyProxy, KeyNoProxy, KeyProxyKey, KeyCA}, setting.Key) {
			p.set(setting)
		}
	}
	for _, layer := range layers {
		for _, setting := range layer.Settings {
			if limit, over := ceiling.forbids(setting); over {
				return Policy{}, setting.Origin.Errorf("%s is more than the administrator allows in %s", setting, limit)
			}
			p.set(setting)
		}
		if err := p.checkEffect(layer); err != nil {
			return Policy{}, err
		}
	}
	return p, p.Network.check(p.Env)
}

func (p *Policy) set(s Setting) {
	if p.origins[s.Key] = s.Origin; s.Key.isNetwork() {
		p.Network.set(s)
		return
	}
	add := func(list []Path) []Path { return appended(list, Path{s.word, s.Origin}) }
	switch s.Key {
	case KeyIsolation:
		p.Isolation = s.word
	case KeyStrict:
		p.Strict = s.on
	case KeyWorkspace:
		p.Workspace = Workspace(s.word)
	case KeyNested:
		p.NestedNamespaces = s.on
	case KeyRead:
		p.Read = add(p.Read)
	case KeyHide:
		p.Hide = add(p.Hide)
	case KeyPersist:
		p.Persist = add(p.Persist)
	case KeyEnvPass, KeyEnvSet:
		p.Env = appended(p.Env, Variable{Name: s.word, Value: s.value, Passed: s.Key == KeyEnvPass})
	default:
		name, _ := s.Key.limit()
		*p.Limits.field(name) = s.number
	}
}

// checkEffect refuses a path that a layer shows when it is already hidden, since hiding wins.
func (p Policy) checkEffect(layer Layer) error {
	for _, s := range layer.Settings {
		if err := p.Network.checkEffect(s); err != nil {
			return err
		}
		for _, hidden := range p.Hide {
			if (s.Key == KeyRead || s.Key == KeyPersist) && files.Within(hidden.Path, s.word) {
				return s.Origin.Errorf("%s has no effect, because %s hides %s; remove one of them", s, hidden.Origin, hidden.Path)
			}
		}
	}
	return nil
}

// Widenings gives the settings of a layer that would allow more than the policy does.
func (p Policy) Widenings(layer Layer) []Setting {
	return slices.DeleteFunc(slices.Clone(layer.Settings), func(s Setting) bool { return !p.widenedBy(s) })
}

func (p Policy) widenedBy(s Setting) bool {
	if s.Key.isNetwork() {
		return p.Network.widenedBy(s)
	}
	switch s.Key {
	case KeyHide, KeyEnvSet:
		return false
	case KeyIsolation:
		return s.word != p.Isolation
	case KeyStrict:
		return p.Strict && !s.on
	case KeyWorkspace:
		return Workspace(s.word) == Direct && p.Workspace != Direct
	case KeyNested:
		return s.on && !p.NestedNamespaces
	case KeyRead:
		// Even a path inside one that is shown can widen: it may be a link, or a hidden key.
		return !slices.Contains(Paths(p.Read), s.word)
	case KeyPersist:
		return !slices.Contains(Paths(p.Persist), s.word)
	case KeyEnvPass:
		return !p.passes(s.word)
	default:
		name, _ := s.Key.limit()
		current := p.Limits.Of(name)
		return current != 0 && (s.number == 0 || s.number > current)
	}
}

// forbids reports whether a setting passes this layer, taken as a ceiling, and at which line.
// A key that the ceiling does not name is free.
func (l Layer) forbids(s Setting) (Origin, bool) {
	most := Policy{origins: map[Key]Origin{}}
	for _, own := range l.Settings {
		most.set(own)
	}
	maps.Copy(most.origins, l.lists)
	if s.Key.isNetwork() {
		return most.forbidsNetwork(s)
	}
	origin, named := most.Asked(s.Key)
	switch s.Key {
	case KeyRead:
		return origin, named && !files.WithinAny(Paths(most.Read), s.word)
	case KeyPersist:
		return origin, named && !files.WithinAny(Paths(most.Persist), s.word)
	default:
		return origin, named && most.widenedBy(s)
	}
}
