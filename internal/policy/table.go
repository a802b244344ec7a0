package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// table is one entry of a list of tables, such as a [[secret]]. Its parser asks for each key that
// it knows; what is left over is unknown.
type table struct {
	key    Key
	origin Origin
	places Places
	fields []field
	known  []string
	// An unknown key is told first, since it is often why another is missing.
	bad, incomplete error
}

type field struct {
	name   string
	origin Origin
	values []string
	isList bool
}

func tableParser(key Key) func(*table) []fmt.Stringer {
	switch key {
	case KeyRule:
		return parseRule
	case KeyBudget:
		return parseBudget
	case KeySecret:
		return parseSecret
	case KeyAlways:
		return parseAlways
	default:
		return nil
	}
}

func (t *table) add(name string, origin Origin, value *unstable.Node) error {
	if first := t.find(name); first != nil {
		return origin.Errorf("%s is already set on line %d; keep one", name, first.origin.Line)
	}
	f := field{name: name, origin: origin, isList: value.Kind == unstable.Array}
	take := func(node *unstable.Node) error {
		typed, ok := scalarText(node)
		if f.values = append(f.values, typed); !ok {
			return origin.Errorf("%s: %s takes no tables or inner lists", t.key, name)
		}
		return nil
	}
	defer func() { t.fields = append(t.fields, f) }()
	if f.isList {
		return each(value, take)
	}
	return take(value)
}

func (t *table) find(name string) *field {
	if i := slices.IndexFunc(t.fields, func(f field) bool { return f.name == name }); i >= 0 {
		return &t.fields[i]
	}
	return nil
}

func (t *table) require(names ...string) {
	for _, name := range names {
		if t.find(name) == nil && t.incomplete == nil {
			t.incomplete = fmt.Errorf("it needs %s; add %s", strings.Join(names, " and "), name)
		}
	}
}

func (t *table) fail(f *field, err error) {
	if t.bad == nil && err != nil {
		t.bad = f.origin.Errorf("%s: %s: %w", t.key, f.name, err)
	}
}

// each hands over the entries of a list. A single value is a list of one.
func (t *table) each(name string, take func(string) error) {
	t.known = append(t.known, name)
	f := t.find(name)
	if f == nil {
		return
	}
	if len(f.values) == 0 {
		t.fail(f, fmt.Errorf("it is empty, so this [[%s]] would have no effect", t.key))
	}
	for _, value := range f.values {
		t.fail(f, take(value))
	}
}

func (t *table) one(name string, take func(string) error) {
	if f := t.find(name); f != nil && f.isList {
		t.fail(f, fmt.Errorf("it takes a single value; for more, repeat the [[%s]]", t.key))
	}
	t.each(name, take)
}

func (t *table) settings() ([]Setting, error) {
	entries := tableParser(t.key)(t)
	for _, f := range t.fields {
		if slices.Contains(t.known, f.name) {
			continue
		}
		if likely := text.Closest(f.name, t.known); likely != "" {
			return nil, f.origin.Errorf("unknown key %q in [[%s]]; did you mean %q?", f.name, t.key, likely)
		}
		return nil, f.origin.Errorf("unknown key %q in [[%s]]; its keys are %s", f.name, t.key, strings.Join(t.known, ", "))
	}
	if t.bad == nil && t.incomplete != nil {
		t.bad = t.origin.Errorf("[[%s]]: %w", t.key, t.incomplete)
	}
	var settings []Setting
	for _, entry := range entries {
		settings = append(settings, Setting{Key: t.key, Origin: t.origin, entry: entry})
	}
	return settings, t.bad
}
