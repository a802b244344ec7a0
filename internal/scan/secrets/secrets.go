// Package secrets finds secrets by the rules of gitleaks. It is too heavy for paddock itself.
//
// It takes only the rules from that module. Gitleaks' own detector compiles all of them at its
// start, and passes over what a comment or a file's name tells it to.
package secrets

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/zricethezav/gitleaks/v8/config"

	"github.com/paddock-sandbox/paddock/internal/scan"
)

const (
	// genericRule goes by a variable's name and the randomness of its value alone.
	genericRule = "generic-api-key"
	// namePrefix starts many rules. It never decides whether one matches, and takes most of the time.
	namePrefix     = `[\w.-]{0,50}?`
	namePrefixSize = 50
	// mostMatches bounds the memory that one rule takes.
	mostMatches = 100000
)

// Rules is a scan.SecretFinder. It is not safe for concurrent use.
type Rules struct {
	rules    []rule
	global   allowlist
	compiled map[string]*regexp.Regexp
}

type rule struct {
	ID, Description, Regex, Path string
	SecretGroup                  int
	Entropy                      float64
	Keywords                     []string
	Allowlists                   []allowlist
}

type allowlist struct {
	Description, Condition, RegexTarget string
	Paths, Regexes, StopWords           []string
}

// Load reads the rules. Each is compiled when one of its keywords is first seen.
func Load() (*Rules, error) {
	var file struct {
		Title, MinVersion string
		Allowlist         allowlist
		Rules             []rule
	}
	// A field that a newer ruleset adds may change what a rule means.
	if err := toml.NewDecoder(strings.NewReader(config.DefaultConfig)).DisallowUnknownFields().Decode(&file); err != nil {
		return nil, err
	}
	return &Rules{rules: file.Rules, global: file.Allowlist, compiled: map[string]*regexp.Regexp{}}, nil
}

func (r *Rules) pattern(source string) *regexp.Regexp {
	if r.compiled[source] == nil {
		r.compiled[source] = regexp.MustCompile(source)
	}
	return r.compiled[source]
}

func (r *Rules) matchesAny(patterns []string, text []byte) bool {
	return slices.ContainsFunc(patterns, func(source string) bool { return r.pattern(source).Match(text) })
}

// Find implements scan.SecretFinder.
func (r *Rules) Find(path string, text []byte) ([]scan.Match, error) {
	lower := scan.LowerASCII(text)
	index := newIndex(lower)
	var found, generic []scan.Match
	for _, rule := range r.rules {
		switch {
		case len(rule.Keywords) > 0 && !slices.ContainsFunc(rule.Keywords, index.contains), rule.Path != "" && !r.pattern(rule.Path).MatchString(path):
			continue
		case rule.Regex == "":
			found = append(found, scan.Match{Rule: rule.ID, End: len(text)})
			continue
		}
		matches, err := r.search(rule, text, lower)
		if err != nil {
			return nil, err
		}
		if rule.ID == genericRule {
			generic = matches
		} else {
			found = append(found, matches...)
		}
	}
	// Lock files and the like are full of digests. A file's name can only make a guess doubtful, never hide it.
	doubtful := len(generic) > 0 && r.matchesAny(r.global.Paths, []byte(path))
	named := map[int]bool{}
	for _, m := range found {
		named[m.Start] = true
	}
	for _, m := range generic {
		if m.Doubtful = doubtful; !named[m.Start] {
			found = append(found, m)
		}
	}
	slices.SortStableFunc(found, func(a, b scan.Match) int { return cmp.Compare(a.Start, b.Start) })
	return found, nil
}

func (r *Rules) search(rule rule, text, lower []byte) ([]scan.Match, error) {
	var matches []scan.Match
	pattern := r.pattern(strings.ReplaceAll(rule.Regex, namePrefix, ""))
	for _, w := range rule.windows(lower) {
		candidates := pattern.FindAllSubmatchIndex(text[w.start:w.end], mostMatches)
		if len(candidates) == mostMatches {
			return nil, errors.New("too many candidates")
		}
		for _, groups := range candidates {
			if m, ok := r.judge(rule, text[w.start:w.end], groups); ok {
				m.Start, m.End = w.start+m.Start, w.start+m.End
				matches = append(matches, m)
			}
		}
	}
	return matches, nil
}

func containsAny(lower []byte, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(lower, []byte(strings.ToLower(word))) })
}

// judge picks the secret out of a match, and applies the rule's exceptions.
func (r *Rules) judge(rule rule, text []byte, groups []int) (scan.Match, bool) {
	group := rule.SecretGroup
	for i := 1; group == 0 && 2*i < len(groups); i++ {
		if groups[2*i+1] > groups[2*i] {
			group = i
		}
	}
	m := scan.Match{Rule: rule.ID, Start: groups[2*group], End: groups[2*group+1]}
	if m.Start < 0 {
		return m, false
	}
	secret, start := text[m.Start:m.End], groups[0]
	if entropy(secret) <= rule.Entropy {
		return m, false
	}
	for strings.Contains(rule.Regex, namePrefix) && start > max(groups[0]-namePrefixSize, 0) && r.pattern(`[\w.-]`).Match(text[start-1:start]) {
		start--
	}
	allows := func(list allowlist) bool {
		subject := secret
		if list.RegexTarget == "match" {
			subject = text[start:groups[1]]
		}
		// Whoever writes a file chooses its name, and the rest of the line.
		return list.RegexTarget != "line" && len(list.Paths) == 0 && (containsAny(bytes.ToLower(secret), list.StopWords) || r.matchesAny(list.Regexes, subject))
	}
	// A private key has room between its lines for a word that would make it a placeholder.
	isPlaceholder := !bytes.HasPrefix(secret, []byte("-----")) && allows(allowlist{Regexes: r.global.Regexes, StopWords: r.global.StopWords})
	return m, !isPlaceholder && !slices.ContainsFunc(rule.Allowlists, allows)
}

// entropy is Shannon's, in bits for each byte.
func entropy(data []byte) (bits float64) {
	var counts [256]int
	for _, b := range data {
		counts[b]++
	}
	for _, count := range counts {
		if share := float64(count) / float64(len(data)); count > 0 {
			bits -= share * math.Log2(share)
		}
	}
	return bits
}
