package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/command"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Key names a setting as a policy file does.
type Key string

// The keys of the sandbox itself, apart from those of LimitKey.
const (
	KeyIsolation  Key = "isolation"
	KeyImage      Key = "image"
	KeyRoot       Key = "root"
	KeyStrict     Key = "strict"
	KeyWorkspace  Key = "files.workspace"
	KeyRead       Key = "files.read"
	KeyHide       Key = "files.hide"
	KeyPersist    Key = "files.persist"
	KeyEnvPass    Key = "env.pass"
	KeyEnvSet     Key = "env.set"
	KeyNested     Key = "process.nested_namespaces"
	KeyScanOutput Key = "scan.output"

	limitPrefix = "limits."
)

// LimitKey gives the key of a limit.
func LimitKey(name control.Name) Key { return Key(limitPrefix + name) }

func (k Key) limit() (control.Name, bool) {
	name, ok := strings.CutPrefix(string(k), limitPrefix)
	return control.Name(name), ok
}

func (k Key) isList() bool {
	return slices.Contains([]Key{
		KeyRead, KeyHide, KeyPersist, KeyEnvPass, KeyAllow, KeyAsk, KeyDeny, KeyDenyFiles, KeyPublish, KeyNoProxy, KeyCA,
		KeyCommandAllow, KeyCommandAsk, KeyCommandDeny, KeyStopOn,
	}, k)
}

func allKeys() []Key {
	keys := []Key{
		KeyIsolation, KeyImage, KeyRoot, KeyStrict, KeyWorkspace, KeyRead, KeyHide, KeyPersist, KeyEnvPass, KeyEnvSet, KeyNested,
		KeyMode, KeyAllow, KeyAsk, KeyDeny, KeyDenyFiles, KeyPublish, KeyProxy, KeyNoProxy, KeyProxyKey, KeyCA, KeyRule, KeyBudget, KeySecret,
		KeyCommandAllow, KeyCommandAsk, KeyCommandDeny, KeyApprovalTimeout, KeyApprovalCommand, KeyAlways, KeyTrace, KeyStopOn, KeyScanOutput,
	}
	for _, name := range control.Limits() {
		keys = append(keys, LimitKey(name))
	}
	return keys
}

// Setting is one checked value; a list is one Setting for each entry.
type Setting struct {
	Key    Key
	Origin Origin
	// word is a choice, a path or a variable's name; value is what a variable is set to, or a command.
	word, value string
	number      int64
	on          bool
	// entry is a Host, a Publication, a Rule, a Budget, a Secret, a command.Pattern or an Always.
	entry fmt.Stringer
	// fixed says that the setting is the ceiling's.
	fixed bool
}

// Layer is the settings of one file, or of the flags.
type Layer struct {
	Settings []Setting
	// lists holds the lists that the layer names, also empty ones: to a ceiling those mean "none".
	lists map[Key]Origin
}

// Places are what the paths of a layer are relative to.
type Places struct {
	Home string
	Base string
}

// Add puts a setting that was typed as a flag into the layer.
func (l *Layer) Add(key Key, flag, value string, places Places) error {
	setting, err := newSetting(key, value, places)
	setting.Origin = Origin{Source: flag}
	if err != nil {
		return setting.Origin.Errorf("%w", err)
	}
	l.Settings = append(l.Settings, setting)
	return nil
}

func newSetting(key Key, value string, places Places) (Setting, error) {
	s := Setting{Key: key}
	var err error
	if key.isNetwork() {
		err = s.parseNetwork(value, places)
		return s, err
	}
	switch key {
	case KeyIsolation:
		s.word, err = Choose(value, Isolations()...)
	case KeyImage:
		s.word, err = parseImage(value)
	case KeyWorkspace:
		s.word, err = Choose(value, string(Overlay), string(Copy), string(Direct))
	case KeyCommandAllow, KeyCommandAsk, KeyCommandDeny:
		s.entry, err = command.ParsePattern(value)
	case KeyApprovalTimeout:
		s.number, err = parseApprovalTimeout(value)
		s.word = FormatLimit(control.Timeout, s.number)
	case KeyApprovalCommand:
		s.value, err = parseHostCommand(value)
		s.word = notShown
	case KeyStopOn:
		s.word, err = parseFlagName(value)
	case KeyRoot, KeyStrict, KeyNested, KeyTrace, KeyScanOutput:
		s.word, err = Choose(value, "true", "false")
		s.on = s.word == "true"
	case KeyRead, KeyHide, KeyPersist:
		s.word, err = parsePath(value, places)
	case KeyEnvPass:
		s.word, err = value, checkVariableName(value)
	case KeyEnvSet:
		s.word, s.value, _ = strings.Cut(value, "=")
		if err = checkVariableName(s.word); err == nil && strings.ContainsRune(s.value, 0) {
			err = errors.New("a variable's value cannot hold a NUL byte")
		}
	default:
		name, _ := key.limit()
		s.number, err = ParseLimit(name, value)
	}
	return s, err
}

// Choose gives the choice that a value names, in any letter case.
func Choose(value string, choices ...string) (string, error) {
	word := strings.ToLower(strings.TrimSpace(value))
	if slices.Contains(choices, word) {
		return word, nil
	}
	if likely := text.Closest(word, choices); likely != "" {
		return "", fmt.Errorf("%q is not a choice; did you mean %q?", value, likely)
	}
	return "", fmt.Errorf("%q is not a choice; use %s", value, strings.Join(choices, ", "))
}

// notShown stands for a command, which may hold a token.
const notShown = "(a command)"

// String shows the setting. It leaves out a variable's value, a command and a proxy's password.
func (s Setting) String() string {
	if name, ok := s.Key.limit(); ok {
		return fmt.Sprintf("%s = %s", s.Key, FormatLimit(name, s.number))
	}
	switch {
	case s.entry != nil:
		return fmt.Sprintf("%s = %s", s.Key, s.entry)
	case s.Key == KeyProxy:
		return fmt.Sprintf("%s = %s", s.Key, withoutPassword(s.word))
	}
	return fmt.Sprintf("%s = %s", s.Key, s.word)
}
