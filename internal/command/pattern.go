package command

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
)

// The limits of a pattern.
const (
	longestPattern = 1000
	mostWords      = 32
)

// Any is the name that stands for every program.
const Any = "*"

// anyWords, in a pattern, stands for any number of words.
const anyWords = "**"

// Pattern is a rule's words, such as "git push --force". The zero Pattern matches nothing.
type Pattern struct {
	name string
	// folder is how the path to the program must end, if it must.
	folder string
	args   []string
	wanted arguments
}

// ParsePattern reads a pattern. A launcher at its start is dropped: "python manage.py migrate" is "manage.py migrate".
func ParsePattern(typed string) (Pattern, error) {
	words, err := splitPattern(typed)
	if err != nil {
		return Pattern{}, fmt.Errorf("%.200q: %w", typed, err)
	}
	if wrapped := len(words) > 1 && hasWord("sudo env timeout nohup xargs exec time", words[0]) ||
		len(words) > 2 && hasWord("sh bash", words[0]) && words[1] == "-c"; wrapped {
		return Pattern{}, fmt.Errorf("%.200q: leave out %s; a rule sees the command that it runs, however that is started", typed, words[0])
	}
	chain := calls(Exec{Args: words})
	c := chain[len(chain)-1]
	folder, name := path.Split(path.Clean(c.files[0]))
	t := c.tool()
	switch {
	case name == "" || name == "." || name == ".." || strings.HasSuffix(c.files[0], "/"):
		return Pattern{}, fmt.Errorf("%.200q: name a program; for all in a folder, end it with /*", typed)
	case hasWord("bin sbin .bin", path.Base(folder)) && !strings.Contains(name, "*"):
		// Such folders are links to each other, and the program may be in any.
		folder = ""
	}
	if t.name != "" && folder == "" && path.Ext(name) != ".sh" {
		name = t.name
	}
	for strings.HasPrefix(folder, "../") || strings.HasPrefix(folder, "~/") {
		_, folder, _ = strings.Cut(folder, "/")
	}
	return Pattern{name: usualName(name), folder: folder, args: c.args, wanted: t.parse(c.args)}, nil
}

// splitPattern cuts at spaces outside quotes, and refuses what only a shell would understand.
func splitPattern(typed string) ([]string, error) {
	if len(typed) > longestPattern {
		return nil, fmt.Errorf("a pattern can have %d bytes", longestPattern)
	}
	if strings.ContainsFunc(typed, func(c rune) bool { return !unicode.IsGraphic(c) && c != '\t' || c == unicode.ReplacementChar }) {
		return nil, errors.New("it has a line break or an invisible character; remove it")
	}
	var words []string
	for rest := strings.TrimSpace(typed); rest != ""; rest = strings.TrimSpace(rest) {
		var word string
		if quote := rest[:1]; quote == `"` || quote == "'" {
			var closed bool
			if word, rest, closed = strings.Cut(rest[1:], quote); !closed {
				return nil, errors.New("a quote is not closed")
			}
		} else {
			word = strings.Fields(rest)[0]
			if rest = rest[len(word):]; hasWord("| || && ; & > >> <", word) || strings.HasSuffix(word, ";") {
				return nil, errors.New("a rule sees one program at a time, and no shell's syntax; give each command on its own")
			}
			if strings.HasPrefix(word, "$") || strings.HasSuffix(word, ",") || strings.ContainsAny(word, `"'“”‘’`) {
				return nil, errors.New("write plain words, with no variable or comma, and straight quotes only around a whole word")
			}
		}
		words = append(words, word)
	}
	switch {
	case len(words) == 0 || words[0] == "":
		return nil, errors.New(`it is empty; write a command, such as "git push"`)
	case len(words) > mostWords:
		return nil, fmt.Errorf("a pattern can have %d words", mostWords)
	case isOption(words[0]) || strings.ContainsAny(words[0], "=()"):
		return nil, errors.New(`start with the program's name, as in "git push --force"; * is any program`)
	}
	return words, nil
}

// String gives the pattern in its usual spelling.
func (p Pattern) String() string {
	words := slices.Concat([]string{p.folder + p.name}, p.args)
	for i, word := range words {
		switch plain, err := splitPattern("x " + word); {
		case err == nil && len(plain) == 2 && plain[1] == word:
		case strings.Contains(word, "'"):
			words[i] = `"` + word + `"`
		default:
			words[i] = "'" + word + "'"
		}
	}
	return strings.Join(words, " ")
}

// Name gives the one of an exec's Names that the pattern needs, or Any.
func (p Pattern) Name() string {
	if strings.Contains(p.name, "*") {
		return Any
	}
	return p.name
}

// Covers reports whether this pattern matches all that another does.
func (p Pattern) Covers(other Pattern) bool {
	if same := p.String() == other.String(); same || slices.Contains(other.args, anyWords) && len(p.args) > 0 {
		return same
	}
	c := call{names: []string{other.name}, files: [2]string{other.folder + other.name}}
	return p.matches(&reading{call: c, tool: c.tool(), arguments: other.wanted}, "")
}

func (p Pattern) matches(r *reading, dir string) bool {
	return slices.ContainsFunc(r.names, func(name string) bool { return glob(p.name, name) }) &&
		(p.folder == "" || p.isAt(r.files[0], dir) || p.isAt(r.files[1], dir)) && r.has(p.wanted)
}

func (p Pattern) isAt(file, dir string) bool {
	folder, _ := path.Split(absolute(dir, file))
	return file != "" && (glob(p.folder, folder) || !path.IsAbs(p.folder) && glob("*/"+p.folder, folder))
}
