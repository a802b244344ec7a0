package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// The limits of a policy file.
const (
	Version     = 1
	MaxFileSize = 256 << 10
	maxBrackets = 2000
)

// Parse reads a policy file. An error starts with its name and the line.
func Parse(name string, data []byte, places Places) (Layer, error) {
	data, err := decodeText(data)
	if err != nil {
		return Layer{}, fmt.Errorf("%s: %w; save it as UTF-8", name, err)
	}
	// The library recurses once for each level of nesting.
	if strings.Count(string(data), "[")+strings.Count(string(data), "{") > maxBrackets {
		return Layer{}, fmt.Errorf("%s: more than %d tables and lists", name, maxBrackets)
	}
	// This checks all that TOML demands. The second pass is for line numbers and order.
	if err := toml.Unmarshal(data, new(map[string]any)); err != nil {
		return Layer{}, syntaxError(name, err)
	}
	r := reader{name: name, places: places, layer: Layer{lists: map[Key]Origin{}}, seen: map[string]Origin{}}
	r.parser.Reset(data)
	var table []string
	for r.parser.NextExpression() {
		node := r.parser.Expression()
		switch {
		case node.Kind != unstable.KeyValue:
			if err = r.closeTable(); err == nil {
				table, err = r.header(node)
			}
		case r.open != nil:
			err = r.field(node)
		default:
			err = r.keyValue(table, node)
		}
		if err != nil {
			return Layer{}, err
		}
	}
	err = cmp.Or(r.parser.Error(), r.closeTable())
	return r.layer, err
}

// decodeText gives UTF-8 for a file with any byte-order mark.
func decodeText(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// syntaxError does not quote the line, which may hold a secret.
func syntaxError(name string, err error) error {
	reason := strings.TrimPrefix(err.Error(), "toml: ")
	var located *toml.DecodeError
	if errors.As(err, &located) {
		line, _ := located.Position()
		name = Origin{name, line}.String()
	}
	return fmt.Errorf(`%s: not valid TOML: %s (text needs straight quotes, as in memory = "2G")`, name, reason)
}

type reader struct {
	name   string
	places Places
	parser unstable.Parser
	layer  Layer
	seen   map[string]Origin
	// open is the rule, budget or secret whose keys are being read.
	open *table
}

// line spares the parser's own count, which starts at the top each time and goes byte by byte.
func (r *reader) line(node *unstable.Node) int {
	return 1 + bytes.Count(r.parser.Data()[:node.Raw.Offset], []byte("\n"))
}

func (r *reader) key(prefix []string, node *unstable.Node) ([]string, Origin) {
	path, origin := slices.Clone(prefix), Origin{Source: r.name}
	for parts := node.Key(); parts.Next(); {
		part := string(parts.Node().Data)
		if len(path) > 2 || strings.Join(path, ".") != string(KeyEnvSet) {
			part = strings.ToLower(part)
		}
		path, origin.Line = append(path, part), r.line(parts.Node())
	}
	return path, origin
}

func isTable(name string) bool {
	return name == string(KeyEnvSet) || slices.ContainsFunc(allKeys(), func(key Key) bool { return strings.HasPrefix(string(key), name+".") })
}

func (r *reader) header(node *unstable.Node) ([]string, error) {
	path, origin := r.key(nil, node)
	switch name := strings.Join(path, "."); {
	case tableParser(Key(name)) != nil:
		r.open = &table{key: Key(name), origin: origin, places: r.places}
	case !isTable(name):
		return nil, unknownKey(origin, name)
	case node.Kind == unstable.ArrayTable:
		return nil, origin.Errorf("write [%s], with single brackets", name)
	}
	return path, nil
}

func (r *reader) field(node *unstable.Node) error {
	path, origin := r.key(nil, node)
	return r.open.add(strings.Join(path, "."), origin, node.Value())
}

func (r *reader) closeTable() error {
	if r.open == nil {
		return nil
	}
	settings, err := r.open.settings()
	r.layer.Settings, r.open = append(r.layer.Settings, settings...), nil
	return err
}

// inlineTables reads rules, budgets or secrets that are written as a list of { ... }.
func (r *reader) inlineTables(key Key, origin Origin, value *unstable.Node) error {
	switch value.Kind {
	case unstable.Array:
		return each(value, func(entry *unstable.Node) error { return r.inlineTables(key, origin, entry) })
	case unstable.InlineTable:
		r.open = &table{key: key, origin: Origin{r.name, r.line(value)}, places: r.places}
		return cmp.Or(each(value, r.field), r.closeTable())
	default:
		return origin.Errorf("%s is a table: write [[%s]] and put its keys below", key, key)
	}
}

func (r *reader) keyValue(table []string, node *unstable.Node) error {
	path, origin := r.key(table, node)
	name, value := strings.Join(path, "."), node.Value()
	if first, again := r.seen[name]; again {
		return origin.Errorf("%s is already set on line %d; keep one", name, first.Line)
	}
	r.seen[name] = origin
	variable, isVariable := strings.CutPrefix(name, string(KeyEnvSet)+".")
	switch key := Key(name); {
	case name == "version":
		if string(value.Data) != fmt.Sprint(Version) {
			return origin.Errorf("this release reads policy version %d only; correct the number or upgrade Paddock", Version)
		}
		return nil
	case isTable(name):
		if value.Kind != unstable.InlineTable {
			return origin.Errorf("%s is a table: write [%s] and put its keys below", name, name)
		}
		return each(value, func(child *unstable.Node) error { return r.keyValue(path, child) })
	case tableParser(key) != nil:
		return r.inlineTables(key, origin, value)
	case isVariable:
		if err := checkVariableName(variable); err != nil || strings.Contains(variable, "=") {
			return origin.Errorf("%q is not a variable's name", variable)
		}
		return r.scalar(KeyEnvSet, origin, variable+"=", value)
	case !slices.Contains(allKeys(), key):
		return unknownKey(origin, name)
	case key.isList():
		r.layer.lists[key] = origin
		if value.Kind != unstable.Array {
			return origin.Errorf(`%s is a list: write ["..."]`, name)
		}
		return each(value, func(entry *unstable.Node) error {
			if key == KeyPublish && entry.Kind == unstable.Integer {
				return r.scalar(key, origin, "", entry)
			}
			if entry.Kind != unstable.String {
				return origin.Errorf("each entry of %s needs quotes", name)
			}
			return r.scalar(key, Origin{r.name, r.line(entry)}, "", entry)
		})
	default:
		return r.scalar(key, origin, "", value)
	}
}

func each(parent *unstable.Node, visit func(*unstable.Node) error) error {
	for children := parent.Children(); children.Next(); {
		if err := visit(children.Node()); err != nil {
			return err
		}
	}
	return nil
}

func scalarText(node *unstable.Node) (string, bool) {
	switch value := string(node.Data); node.Kind {
	case unstable.Array, unstable.InlineTable:
		return "", false
	case unstable.Integer, unstable.Float:
		return strings.ReplaceAll(value, "_", ""), true
	default:
		return value, true
	}
}

func (r *reader) scalar(key Key, origin Origin, prefix string, node *unstable.Node) error {
	value, ok := scalarText(node)
	if !ok {
		return origin.Errorf("%s takes a single value", key)
	}
	setting, err := newSetting(key, prefix+value, r.places)
	if err != nil {
		return origin.Errorf("%s: %w", key, err)
	}
	setting.Origin = origin
	r.layer.Settings = append(r.layer.Settings, setting)
	return nil
}

func unknownKey(origin Origin, name string) error {
	known := []string{"version"}
	for _, key := range allKeys() {
		table, _, _ := strings.Cut(string(key), ".")
		known = append(known, string(key), table)
	}
	likely := text.Closest(name, known)
	// A right name in the wrong table is a better guess than a near spelling.
	last := name[strings.LastIndex(name, ".")+1:]
	named := slices.DeleteFunc(known, func(key string) bool { return key != last && !strings.HasSuffix(key, "."+last) })
	if named = slices.Compact(named); len(named) > 0 && !slices.Contains(named, likely) && likely != name+"s" {
		likely = strings.Join(named, `" or "`)
	}
	if likely == "" {
		return origin.Errorf("unknown key %q; the keys are %s", name, strings.Join(text.Convert[string](allKeys()), ", "))
	}
	return origin.Errorf("unknown key %q; did you mean \"%s\"?", name, likely)
}
