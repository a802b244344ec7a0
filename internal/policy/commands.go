package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/command"
)

// The keys of the command rules.
const (
	KeyCommandAllow Key = "commands.allow"
	KeyCommandAsk   Key = "commands.ask"
	KeyCommandDeny  Key = "commands.deny"
)

// Commands are the rules for programs. What none matches is allowed, unless a built-in rule has it.
type Commands struct {
	Allow, Ask, Deny []CommandRule

	// bound is the ceiling's list of what may be allowed, if bounded.
	bound   []command.Pattern
	bounded bool
}

// CommandRule is one pattern of a list.
type CommandRule struct {
	command.Pattern
	Origin Origin
	// Fixed says that it is the ceiling's.
	Fixed bool
}

func (c *Commands) set(s Setting) {
	list := &c.Deny
	switch s.Key {
	case KeyCommandAllow:
		list = &c.Allow
	case KeyCommandAsk:
		list = &c.Ask
	default:
	}
	*list = append(*list, CommandRule{s.entry.(command.Pattern), s.Origin, s.fixed})
}

func (c *Commands) setBound(ceiling Layer) {
	_, c.bounded = ceiling.lists[KeyCommandAllow]
	for _, s := range ceiling.Settings {
		if s.Key == KeyCommandAllow {
			c.bound = appended(c.bound, s.entry.(command.Pattern))
		}
	}
}

func covering(rules []CommandRule, pattern command.Pattern) (CommandRule, bool) {
	for _, rule := range rules {
		if rule.Covers(pattern) {
			return rule, true
		}
	}
	return CommandRule{}, false
}

// checkEffect refuses a rule that always loses, and an allow with no built-in rule to lift.
func (c Commands) checkEffect(s Setting) error {
	pattern, ok := s.entry.(command.Pattern)
	if !ok || s.Key == KeyCommandDeny {
		return nil
	}
	if rule, found := covering(c.Deny, pattern); found {
		return s.Origin.Errorf("%s has no effect, because %s denies %s; remove one of them", s, rule.Origin, rule)
	}
	if s.Key == KeyCommandAsk {
		return nil
	}
	if rule, found := covering(c.Ask, pattern); found {
		return s.Origin.Errorf("%s has no effect, because %s asks about %s; remove one of them", s, rule.Origin, rule)
	}
	if !pattern.LiftsARule() {
		return s.Origin.Errorf("%s has no effect: allow only lifts a built-in rule that asks, and none has this command; remove it", s)
	}
	return nil
}

// HasCommandRules reports whether any rule asks or denies, apart from the built-in denial.
func (p Policy) HasCommandRules() bool {
	return len(p.Commands.Ask) > 0 || len(p.Commands.Deny) > 0 || p.Network.HasWayOut()
}

// Watched lists the programs that Command may not allow: an exec with none of them among its
// command.Names is allowed. The name command.Any stands for every program.
func (p Policy) Watched() []string {
	names := []string{command.DeniedName}
	for _, rule := range slices.Concat(p.Commands.Ask, p.Commands.Deny) {
		names = append(names, rule.Name())
	}
	if p.Network.HasWayOut() {
		names = append(names, command.AskedNames()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Command judges an exec.
func (p Policy) Command(e command.Exec) Verdict {
	step := command.Understand(e)
	if step.WipesRoot() {
		return Verdict{Rule: "built-in: rm -r /", Reason: "it would delete every file", Fix: "name the folder that you mean"}
	}
	for _, rule := range p.Commands.Deny {
		if step.Matches(rule.Pattern) {
			return Verdict{Rule: ruleName(KeyCommandDeny, rule, rule.Origin), Reason: "a rule denies it", Fix: "remove that rule"}
		}
	}
	var asks []Verdict
	for _, rule := range p.Commands.Ask {
		if step.Matches(rule.Pattern) {
			asks = append(asks, Verdict{
				Action: Ask, Rule: ruleName(KeyCommandAsk, rule, rule.Origin), Reason: ruleAsks, Fix: "remove that rule",
				Scope: commandScope + rule.String(), Fixed: rule.Fixed,
			})
		}
	}
	if p.Network.HasWayOut() {
		asks = append(asks, p.Commands.builtInAsks(step)...)
	}
	return together(asks)
}

const builtIn = "built-in: "

func (c Commands) builtInAsks(step command.Step) (asks []Verdict) {
	allowed := make([]command.Pattern, len(c.Allow))
	for i, rule := range c.Allow {
		allowed[i] = rule.Pattern
	}
	for _, concern := range step.Concerns(allowed) {
		ask := Verdict{
			Action: Ask, Rule: builtIn + concern.What, Reason: concern.Reason,
			Fix: fmt.Sprintf("--allow-command '%s'", concern.Allow), Scope: commandScope + concern.What,
		}
		// An "always" would be a way around the ceiling's list.
		if pattern, _ := command.ParsePattern(concern.Allow); c.bounded && !slices.ContainsFunc(c.bound, func(b command.Pattern) bool { return b.Covers(pattern) }) {
			ask.Fixed, ask.Fix = true, "ask the administrator to add it to "+string(KeyCommandAllow)
		}
		asks = append(asks, ask)
	}
	return asks
}

// together makes one verdict of all the rules that ask. Its scope names each, so that a yes to one
// does not answer the others. With none, it allows.
func together(asks []Verdict) Verdict {
	if len(asks) == 0 {
		return Verdict{Action: Allow}
	}
	verdict := asks[0]
	var scopes, rules []string
	for _, ask := range asks {
		if !slices.Contains(scopes, ask.Scope) {
			scopes, rules = append(scopes, ask.Scope), append(rules, ask.Rule)
		}
		if verdict.Fixed = verdict.Fixed || ask.Fixed; verdict.Reason == ruleAsks {
			verdict.Reason = ask.Reason
		}
	}
	slices.Sort(scopes)
	verdict.Scope, verdict.Rule = strings.Join(scopes, scopeJoint), strings.Join(rules, "; ")
	return verdict
}
