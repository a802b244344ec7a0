package secrets

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Rules are compiled late, so a bad one in a newer ruleset would otherwise show only at a user's.
func TestEveryRuleCompilesAndIsUnderstood(t *testing.T) {
	r, err := Load()
	if err != nil {
		t.Fatal(err)
	}
	if !slices.ContainsFunc(r.rules, func(rule rule) bool { return rule.ID == genericRule && strings.Contains(rule.Regex, namePrefix) }) {
		t.Errorf("the rule %s is gone, or has another form", genericRule)
	}
	for _, rule := range r.rules {
		if regexp.MustCompile(strings.ReplaceAll(rule.Regex, namePrefix, "")).NumSubexp() < rule.SecretGroup {
			t.Errorf("%s lacks its group", rule.ID)
		}
		r.pattern(rule.Path)
		for _, list := range append(rule.Allowlists, r.global) {
			for _, source := range append(list.Paths, list.Regexes...) {
				r.pattern(source)
			}
			if list.Condition != "" && len(list.Paths) == 0 {
				t.Errorf("%s has a condition, which is not obeyed", rule.ID)
			}
		}
	}
}

func TestTheIndexFindsJustWhatTheTextHas(t *testing.T) {
	for _, text := range []string{"", "key", "an api key, a token and a secret"} {
		x := newIndex([]byte(text))
		for start := range len(text) {
			for end := start; end <= len(text); end++ {
				if word := text[start:end]; !x.contains(strings.ToUpper(word)) || x.contains(word+"!") {
					t.Errorf("the index of %q is wrong about %q", text, word)
				}
			}
		}
	}
}
