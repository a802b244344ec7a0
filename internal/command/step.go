package command

import (
	"slices"
	"strings"
)

// Step is an exec whose arguments have been understood.
type Step struct {
	exec     Exec
	readings []*reading
}

// reading is a call as its tool would take it.
type reading struct {
	call
	arguments
	tool *tool
}

// Concern is what a built-in rule has against a step.
type Concern struct {
	// What names the rule, such as "git push". Each spelling of a step gives the same.
	What   string
	Reason string
	// Allow is a pattern that lifts the rule.
	Allow string
}

// Understand reads an exec's arguments, and no file.
func Understand(e Exec) Step {
	step := Step{exec: e}
	for _, c := range calls(e) {
		t := c.tool()
		parsed := t.parse(c.args)
		step.readings = append(step.readings, &reading{c, parsed, t})
		if t.also != nil {
			for _, other := range t.also(parsed) {
				step.readings = append(step.readings, &reading{c, other, t})
			}
		}
	}
	return step
}

// Gist gives the name and the arguments of the program that the step comes down to. A launcher, a
// wrapper script and the program that they start have the same.
func (s Step) Gist() []string {
	r := s.readings[len(s.readings)-1]
	name, args := r.tool.name, r.args
	if name == "" && len(r.names) > 0 {
		name = r.names[0]
	}
	if r.tool.rewrite != nil {
		args = r.tool.rewrite(args)
	}
	return slices.Concat([]string{name}, args)
}

// Matches reports whether the program, or one that it launches, fits a pattern.
func (s Step) Matches(p Pattern) bool {
	return slices.ContainsFunc(s.readings, func(r *reading) bool { return p.matches(r, s.exec.Dir) })
}

// Concerns gives the built-in rules that ask about the step, less those that a pattern allows.
// Only this reads files.
func (s Step) Concerns(allowed []Pattern) []Concern {
	var concerns []Concern
	for _, r := range s.readings {
		if r.anyOn("--help " + r.tool.harmless) {
			continue
		}
		lifting := slices.DeleteFunc(slices.Clone(allowed), func(p Pattern) bool { return !p.matches(r, s.exec.Dir) })
		if len(lifting) == 0 || r.tool.anyOrder {
			concerns = append(concerns, r.without(lifting).concerns()...)
		}
		if r.tool.inspect != nil && len(lifting) == 0 {
			if found := r.tool.inspect(r.arguments, s.exec); found != (finding{}) {
				concerns = append(concerns, Concern{r.tool.name + " with " + found.what, found.reason, r.tool.name})
			}
		}
	}
	return slices.Compact(concerns)
}

// without drops the goals that patterns name, so that allowing "mvn deploy" does not allow "mvn deploy flyway:clean".
func (r reading) without(patterns []Pattern) reading {
	for _, p := range patterns {
		if len(p.wanted.words) == 0 {
			r.arguments = arguments{}
		}
		r.words = slices.Clone(r.words)
		for i, w := range r.words {
			if slices.ContainsFunc(p.wanted.words, func(want word) bool { return glob(want.text, w.text) }) {
				r.words[i].text = ""
			}
		}
	}
	return r
}

func (r reading) concerns() (concerns []Concern) {
	fits := func(words string) bool { return r.has(r.tool.parse(strings.Fields(words))) }
	switch except := r.tool.except; {
	case except == "":
	case r.tool.anyOrder && strings.Contains(except, "*"):
		// One harmless goal does not excuse the others.
		r = r.without([]Pattern{{wanted: arguments{words: []word{{text: except}}}}})
	case slices.ContainsFunc(strings.Split(except, ","), fits):
		return nil
	}
	for _, ask := range r.tool.asks {
		for words := range strings.SplitSeq(ask.patterns, ",") {
			if !fits(words) {
				continue
			}
			what := strings.Join(strings.Fields(r.tool.name+" "+words), " ")
			// A tool with subcommands does one thing at a time.
			if concerns = append(concerns, Concern{what, ask.reason, what}); !r.tool.anyOrder {
				return concerns
			}
		}
	}
	return concerns
}

// AskedNames lists the programs that have a built-in rule which asks.
func AskedNames() []string {
	var names []string
	for t := range allTools {
		if len(t.asks) > 0 || t.inspect != nil {
			names = append(names, t.name)
		}
	}
	return names
}

// LiftsARule reports whether a built-in rule asks about some command that the pattern matches.
func (p Pattern) LiftsARule() bool {
	for t := range allTools {
		if !glob(p.name, t.name) {
			continue
		}
		if t.inspect != nil {
			return true
		}
		for _, ask := range t.asks {
			for words := range strings.SplitSeq(ask.patterns, ",") {
				asked := t.parse(strings.Fields(words)).words
				oneGoal := func(w word) bool { return t.anyOrder && overlap([]word{{text: w.text}}, asked) }
				if overlap(p.wanted.words, asked) || slices.ContainsFunc(p.wanted.words, oneGoal) {
					return true
				}
			}
		}
	}
	return false
}

// overlap reports whether one command might start with both lists of words.
func overlap(a, b []word) bool {
	for i := range min(len(a), len(b)) {
		x, y := a[i].text, b[i].text
		if a[i].doubtful || x == anyWords || y == anyWords {
			return true
		}
		if !glob(x, y) && !glob(y, x) && (!strings.Contains(x, "*") || !strings.Contains(y, "*")) {
			return false
		}
	}
	return true
}
