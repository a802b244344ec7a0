package policy

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/command"
	"github.com/paddock-sandbox/paddock/internal/files"
)

// Resolve stacks layers on a base, later over earlier. No layer may pass the ceiling.
func Resolve(base Policy, ceiling Layer, layers ...Layer) (Policy, error) {
	p := base.clipped()
	p.origins = map[Key]Origin{}
	maps.Copy(p.origins, base.origins)
	// A ceiling grants nothing, so only those of its settings that narrow are taken over, its isolation, image, proxy and approver.
	for _, setting := range ceiling.Settings {
		if _, opens := setting.opened(); opens && setting.Key != KeyAllow {
			return Policy{}, setting.Origin.Errorf("%s has no effect in a ceiling, which opens nothing; bound the hosts with %s, and use rules that deny", setting, KeyAllow)
		}
		if setting.Key == KeyAlways {
			return Policy{}, setting.Origin.Errorf("[[%s]] has no effect in a ceiling, which allows nothing; remove it", KeyAlways)
		}
		if setting.fixed = true; !p.widenedBy(setting) || slices.Contains([]Key{KeyIsolation, KeyImage, KeyProxy, KeyNoProxy, KeyProxyKey, KeyCA, KeyApprovalCommand}, setting.Key) {
			p.set(setting)
		}
	}
	p.Commands.setBound(ceiling)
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
	return p.clipped(), p.Network.check(p.Env)
}

// clipped keeps two policies from growing into the same room. These lists are too long to copy for each entry, as the others are.
func (p Policy) clipped() Policy {
	n, c := &p.Network, &p.Commands
	n.Allow, n.Ask, n.Deny, n.Bypass, n.Rules = slices.Clip(n.Allow), slices.Clip(n.Ask), slices.Clip(n.Deny), slices.Clip(n.Bypass), slices.Clip(n.Rules)
	c.Allow, c.Ask, c.Deny = slices.Clip(c.Allow), slices.Clip(c.Ask), slices.Clip(c.Deny)
	return p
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
	case KeyImage:
		if p.Image = s.word; s.word == NoImage {
			p.Image = ""
		}
	case KeyRoot:
		p.Root = s.on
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
	case KeyCommandAllow, KeyCommandAsk, KeyCommandDeny:
		p.Commands.set(s)
	case KeyApprovalTimeout:
		p.Approval.Timeout = time.Duration(s.number)
	case KeyApprovalCommand:
		p.Approval.Command = s.value
	case KeyAlways:
		always := s.entry.(Always)
		always.Origin = s.Origin
		p.Approval.Always = appended(p.Approval.Always, always)
	case KeyTrace:
		p.Record.Trace = s.on
	case KeyScanOutput:
		p.ScanOutput = s.on
	case KeyStopOn:
		if !slices.Contains(p.Record.StopOn, s.word) {
			p.Record.StopOn = appended(p.Record.StopOn, s.word)
		}
	default:
		name, _ := s.Key.limit()
		*p.Limits.field(name) = s.number
	}
}

// checkEffect refuses a path that a layer shows when it is already hidden, since hiding wins.
func (p Policy) checkEffect(layer Layer) error {
	for _, s := range layer.Settings {
		if err := cmp.Or(p.Network.checkEffect(s), p.Commands.checkEffect(s)); err != nil {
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
	case KeyHide, KeyEnvSet, KeyCommandAsk, KeyCommandDeny, KeyApprovalTimeout, KeyStopOn:
		return false
	case KeyAlways:
		return true
	case KeyCommandAllow:
		_, covered := covering(p.Commands.Allow, s.entry.(command.Pattern))
		return !covered
	case KeyApprovalCommand:
		return s.value != p.Approval.Command
	case KeyTrace:
		return p.Record.Trace && !s.on
	case KeyScanOutput:
		return p.ScanOutput && !s.on
	case KeyIsolation:
		return !isAtLeast(s.word, p.Isolation)
	case KeyImage:
		return s.word != cmp.Or(p.Image, NoImage)
	case KeyRoot:
		return s.on && !p.Root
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
	case KeyApprovalTimeout:
		return origin, named && time.Duration(s.number) > most.Approval.Timeout
	default:
		return origin, named && most.widenedBy(s)
	}
}
