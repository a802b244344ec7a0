package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// Rule judges the HTTP requests to a host.
type Rule struct {
	Host Host
	// Methods is empty for all methods. Path is a pattern, in which * stays within a segment and ** does not.
	Methods []string
	Path    string
	Action  Action
}

func (r Rule) String() string {
	methods := "any method"
	if len(r.Methods) > 0 {
		methods = strings.Join(r.Methods, ",")
	}
	return fmt.Sprintf("%s %s %s%s", r.Action, methods, r.Host, r.Path)
}

func (r Rule) scope() string {
	return requestScope + cmp.Or(strings.Join(r.Methods, ","), "*") + " " + r.Host.String() + r.Path
}

func parseRule(t *table) []fmt.Stringer {
	rule := Rule{Path: "/**"}
	t.require("host", "action")
	t.one("host", func(value string) (err error) {
		rule.Host, err = ParseHost(value)
		return err
	})
	t.each("methods", func(value string) error {
		method, err := parseMethod(value)
		rule.Methods = append(rule.Methods, method)
		return err
	})
	t.one("path", func(value string) error {
		rule.Path = value
		return checkPathPattern(value)
	})
	t.one("action", func(value string) error {
		actions := []string{Deny.String(), Ask.String(), Allow.String()}
		word, err := Choose(value, actions...)
		rule.Action = Action(slices.Index(actions, word))
		return err
	})
	return []fmt.Stringer{rule}
}

// parseMethod takes known methods only, since a misspelt one would deny nothing.
func parseMethod(value string) (string, error) {
	known := strings.Fields("get head post put patch delete options query trace " +
		"propfind proppatch mkcol copy move lock unlock report merge mkactivity checkout search purge")
	method, err := Choose(value, known...)
	return strings.ToUpper(method), err
}

func checkPathPattern(pattern string) error {
	switch {
	case !strings.HasPrefix(pattern, "/"):
		return fmt.Errorf("%q must start with /, as in /v1/** or /**/upload", pattern)
	case strings.ContainsAny(pattern, "?#"):
		return fmt.Errorf("%q has a query, and rules see only the path; remove it", pattern)
	case pattern != withoutLastSlash(pattern):
		return fmt.Errorf("%q: add ** for all below it, or drop the last slash for that path alone", pattern)
	case strings.ContainsAny(pattern, `%\;`) || pattern != text.Line(pattern) || path.Clean(pattern) != pattern:
		return fmt.Errorf("%q is not in its plain form; write it with no %%, ;, \\, // or dot segments", pattern)
	case !doublestar.ValidatePattern(pattern):
		return errors.New("a bracket or a brace is not closed")
	case strings.Count(pattern, "*")+strings.Count(pattern, "{") > mostWildcards || strings.Count(pattern, "**") > 2:
		return fmt.Errorf("a path can have two ** and %d wildcards in all; use several rules", mostWildcards)
	case spellings(pattern) > mostSpellings:
		return fmt.Errorf("a path's braces can stand for %d spellings; use several rules", mostSpellings)
	}
	return nil
}

const mostWildcards, mostSpellings = 8, 1000

// spellings is no less than the ways through a pattern's braces, each of which a match may try.
func spellings(pattern string) int {
	count := 1
	for _, group := range strings.Split(pattern, "{")[1:] {
		count = min(count*(1+strings.Count(group, ",")), mostSpellings+1)
	}
	return count
}

func withoutLastSlash(path string) string {
	if len(path) > 1 {
		return strings.TrimSuffix(path, "/")
	}
	return path
}

// matches ignores letter case for a rule that restricts, as some servers do.
func (r Rule) matches(method, path string) bool {
	pattern := r.Path
	if r.Action != Allow {
		pattern, path = strings.ToLower(pattern), strings.ToLower(path)
	}
	return (len(r.Methods) == 0 || slices.Contains(r.Methods, method)) && doublestar.MatchUnvalidated(pattern, path)
}

// readings gives the paths that servers might take a request's for, by decoding it and tidying it
// up in any order. It gives nil for a path that is too long, or has too many.
func readings(raw string) []string {
	const longest, most = 8 << 10, 32
	steps := []func(string) string{
		decodeButSlashes, decodeLeniently, path.Clean, withoutParameters,
		func(p string) string { return strings.ReplaceAll(p, `\`, "/") },
		func(p string) string { return p[:strings.IndexAny(p+"?", "?#\x00")] },
	}
	found := []string{withoutLastSlash(raw)}
	for i := 0; i < len(found); i++ {
		if len(raw) > longest || len(found) > most {
			return nil
		}
		for _, step := range steps {
			if next := withoutLastSlash(step(found[i])); !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
	}
	// Patterns are written decoded, and so only a slash can stay encoded in what they see.
	if decodeButSlashes(raw) != raw {
		found = found[1:]
	}
	return found
}

func decodeButSlashes(path string) string {
	pieces := strings.Split(strings.ReplaceAll(path, "%2f", "%2F"), "%2F")
	for i := range pieces {
		pieces[i] = decodeLeniently(pieces[i])
	}
	return strings.Join(pieces, "%2F")
}

func decodeLeniently(path string) string {
	pieces := strings.Split(path, "%")
	for i, piece := range pieces[1:] {
		pieces[i+1] = "%" + piece
		if decoded, err := url.PathUnescape(pieces[i+1]); err == nil {
			pieces[i+1] = decoded
		}
	}
	return strings.Join(pieces, "")
}

// withoutParameters drops ";name=value" from each segment, as Java's servers do.
func withoutParameters(path string) string {
	segments := strings.Split(path, "/")
	for i := range segments {
		segments[i], _, _ = strings.Cut(segments[i], ";")
	}
	return strings.Join(segments, "/")
}
