package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// The limits of a suggestion.
const (
	mostSuggested  = 100
	mostRemembered = 10_000
	// mostPorts of one host is more than work needs.
	mostPorts = 8
)

// Refusal is a step that a run was refused. It is a command if it has no Host. Its texts may be hostile.
type Refusal struct {
	Host string
	// Port is zero for a name that was only looked up.
	Port         uint16
	Method, Path string
	// Command is the command line, to show.
	Command             string
	Rule, Reason, Scope string
	// Declined says that a person said no.
	Declined bool
}

// Refusals gathers what a run was refused, in bounded memory. The zero value is ready.
type Refusals struct {
	wishes []wish
	seen   map[wish]bool
	// declined holds the owners of wishes to which a person said no.
	declined map[string]bool
	ports    map[string]int
	flags    []flagged
	// Unread counts what there was no room for.
	Unread int
}

type flagged struct {
	name   string
	target Target
}

// wish is a setting that would let a step through, or else has an obstacle.
type wish struct {
	subject string
	// owner is the host or the command that a person's no is taken to be about.
	owner  string
	target Target

	key            Key
	value, comment string
	method, path   string
	obstacle       string
}

// Flag notes that the record has flagged a host, so that nothing like it is suggested.
func (all *Refusals) Flag(name, host string) {
	if target, ok := ParseTarget(host, 0); ok && len(all.flags) < mostRemembered {
		all.flags = append(all.flags, flagged{name, target})
	}
}

// Add takes in a refusal.
func (all *Refusals) Add(r Refusal) {
	if all.seen == nil {
		all.seen, all.declined, all.ports = map[wish]bool{}, map[string]bool{}, map[string]int{}
	}
	for _, w := range r.wishes() {
		if r.Declined && len(all.declined) < mostRemembered {
			all.declined[w.owner] = true
		}
		switch {
		case all.seen[w]:
		case len(all.wishes) == mostRemembered:
			all.Unread++
		default:
			all.seen[w], all.wishes = true, append(all.wishes, w)
			if w.key == KeyAllow {
				all.ports[w.owner]++
			}
		}
	}
}

func (r Refusal) isBy(key Key, value string) bool {
	return strings.HasPrefix(r.Rule, string(key)+" = "+value)
}

// obstacle is for a refusal that no allow overcomes.
func (r Refusal) obstacle() string {
	switch {
	case r.isBy(KeyDeny, "") || r.isBy(KeyCommandDeny, "") || r.isBy(KeyRule, Deny.String()):
		return "it is denied by " + r.Rule
	case r.isBy(KeyAsk, "") || r.isBy(KeyCommandAsk, "") || r.isBy(KeyRule, Ask.String()):
		return "only a person's answer lifts " + r.Rule
	}
	return fmt.Sprintf("%s (%s)", r.Reason, r.Rule)
}

func (r Refusal) wishes() []wish {
	if r.Host != "" {
		return []wish{r.networkWish()}
	}
	if r.Scope == "" {
		return []wish{{subject: r.Command, obstacle: r.obstacle()}}
	}
	var wishes []wish
	for scope := range strings.SplitSeq(r.Scope, scopeJoint) {
		what := strings.TrimPrefix(scope, commandScope)
		words, _, narrower := strings.Cut(what, " with ")
		w := wish{subject: what, owner: commandScope + words, key: KeyCommandAllow, value: words}
		// The user's own rules are named first.
		if !strings.HasPrefix(r.Rule, builtIn) {
			w.obstacle = r.obstacle()
		} else if narrower {
			w.comment = "whatever it is told to run"
		}
		wishes = append(wishes, w)
	}
	return wishes
}

func (r Refusal) networkWish() wish {
	target, valid := ParseTarget(r.Host, r.Port)
	if !valid {
		return wish{subject: r.Host, obstacle: "it is not a host's name"}
	}
	w := wish{subject: target.String(), owner: target.Host(), target: target}
	allow := func(comment string) {
		if w.key, w.value, w.comment = KeyAllow, target.Pattern(), comment; target.Port == 0 {
			w.value, w.comment = bracketed(target.Host()), "only looked up: this opens 80 and 443, and any other port must be named"
		}
	}
	switch class := Classify(target.Address); {
	case class == Metadata || slices.Contains([]string{"metadata", "metadata.google.internal", "metadata.goog", "instance-data", "instance-data.ec2.internal"}, target.Name):
		w.obstacle = "it is a cloud's metadata service, which hands out credentials"
	case target.Address.IsValid() && class != Public && class != Private:
		w.obstacle = fmt.Sprintf("it is a %s address", class)
	case r.isBy(KeyMode, ""):
		allow("")
	case r.Rule == addressClasses && strings.Contains(r.Reason, string(Private)):
		allow("leads to a private address")
	case r.isBy(KeyRule, Allow.String()) && r.Method != "":
		w.subject = r.Method + " " + r.Path + " on " + w.subject
		w.key, w.value, w.method, w.path = KeyRule, target.String(), r.Method, r.Path
	default:
		w.obstacle = r.obstacle()
	}
	return w
}

// Suggestion is a policy file, and a line for each refusal that it does not lift.
type Suggestion struct {
	TOML    string
	LeftOut []string
}

// Suggest gives the least that would let a run's refusals through, and that is valid above these sources.
func (s Sources) Suggest(all *Refusals) (Suggestion, error) {
	ceiling, err := readOptional(s.Ceiling, s.Places)
	if err != nil {
		return Suggestion{}, err
	}
	// The project's file is only looked at, and grants nothing here.
	s.Trusted = func(string) bool { return true }
	current, err := s.Load()
	if err != nil {
		return Suggestion{}, err
	}
	return all.suggest(current, ceiling.Layer), nil
}

func (all *Refusals) suggest(current Policy, ceiling Layer) Suggestion {
	var granted []wish
	var leftOut []string
	told := map[string]bool{}
	for _, w := range all.wishes {
		if slices.ContainsFunc(granted, w.sameSetting) {
			continue
		}
		subject, obstacle := all.objection(w)
		if obstacle == "" && len(granted) == mostSuggested {
			subject, obstacle = "the rest", fmt.Sprintf("a suggestion has at most %d settings", mostSuggested)
		}
		if obstacle == "" {
			obstacle = w.trial(current, ceiling)
		}
		const longestSubject, longestObstacle = 200, 400
		if obstacle == "" {
			granted = append(granted, w)
		} else if line := text.Clip(text.Line(subject), longestSubject) + ": " + text.Clip(text.Line(obstacle), longestObstacle); !told[line] {
			told[line], leftOut = true, append(leftOut, line)
		}
	}
	return Suggestion{asTOML(granted), leftOut}
}

func (w wish) sameSetting(other wish) bool {
	return w.obstacle == "" && w.key == other.key && w.value == other.value && w.method == other.method && w.path == other.path
}

// objection says why a wish must not be granted, in view of the whole run.
func (all *Refusals) objection(w wish) (subject, why string) {
	if w.owner != "" && all.declined[w.owner] {
		return w.subject, "a person said no"
	}
	for _, flag := range all.flags {
		// A flag names one host of many.
		switch domain := lastLabels(flag.target.Name); {
		case w.obstacle != "":
		case flag.target.Address.IsValid() && w.target.Address.IsValid():
			return "bare addresses", "the record flags " + flag.name
		case domain != "" && domain == lastLabels(w.target.Name):
			return "names in " + domain, "the record flags " + flag.name
		}
	}
	if all.ports[w.owner] > mostPorts {
		return w.owner, fmt.Sprintf("more than %d of its ports were tried, as in a scan", mostPorts)
	}
	return w.subject, w.obstacle
}

func lastLabels(name string) string {
	labels := strings.Split(name, ".")
	return strings.Join(labels[max(0, len(labels)-2):], ".")
}

// trial says what is wrong with a wish, if as a file it would be refused or would not help.
func (w wish) trial(current Policy, ceiling Layer) string {
	const name = "the suggestion"
	if w.key == KeyRule && strings.ContainsAny(decodeButSlashes(w.path), "*[]{}…") {
		return "its path would be read as a pattern"
	}
	layer, err := Parse(name, []byte(asTOML([]wish{w})), Places{})
	if err == nil {
		_, err = Resolve(current, ceiling, layer)
	}
	if err != nil {
		_, why, _ := strings.Cut(err.Error(), ": ")
		return why
	}
	if verdict, denied := current.Network.denies(w.target); denied {
		return "it is denied by " + verdict.Rule
	}
	if rule, ok := layer.Settings[0].entry.(Rule); ok && !(Network{Rules: []Rule{rule}}).Request(w.target, rule.Methods, w.path).Allowed() {
		return "its path can be read in several ways"
	}
	return ""
}

func asTOML(wishes []wish) string {
	var sections []string
	for _, key := range []Key{KeyCommandAllow, KeyAllow} {
		var entries []string
		for _, w := range wishes {
			if w.key == key {
				entries = append(entries, strings.TrimSuffix("  "+quoted(w.value)+", # "+w.comment, " # ")+"\n")
			}
		}
		if table, list, _ := strings.Cut(string(key), "."); len(entries) > 0 {
			slices.Sort(entries)
			sections = append(sections, fmt.Sprintf("[%s]\n%s = [\n%s]\n", table, list, strings.Join(entries, "")))
		}
	}
	for _, w := range wishes {
		if w.key == KeyRule {
			sections = append(sections, fmt.Sprintf("[[%s]]\nhost = %s\nmethods = [%s]\npath = %s\naction = \"allow\"\n",
				KeyRule, quoted(w.value), quoted(w.method), quoted(withoutLastSlash(decodeButSlashes(w.path)))))
		}
	}
	return strings.Join(sections, "\n")
}
