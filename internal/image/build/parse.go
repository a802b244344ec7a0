package build

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// instruction is one of a Dockerfile, before its variables are filled in.
type instruction struct {
	// word is in capitals.
	word     string
	args     []string
	isList   bool
	flags    map[string]string
	heredocs []parser.Heredoc
	line     int
	written  string
}

// flagsOf has the instructions, each with its flags.
var flagsOf = map[string][]string{
	"FROM": {"platform"}, "RUN": {"mount"}, "COPY": {"chown", "chmod", "link"}, "ADD": {"chown", "chmod", "link"},
	"ARG": nil, "ENV": nil, "WORKDIR": nil, "USER": nil, "SHELL": nil,
	// These describe a service, and a sandbox runs the command that it is given.
	"CMD": nil, "ENTRYPOINT": nil, "EXPOSE": nil, "VOLUME": nil, "LABEL": nil, "MAINTAINER": nil, "STOPSIGNAL": nil,
	"HEALTHCHECK": {"interval", "timeout", "start-period", "start-interval", "retries"},
}

var errStages = errors.New("builds with several stages are not supported; keep one stage, or build with Docker and run `docker save NAME | paddock image import -`")

// parse finds all that can be wrong before anything has run.
func parse(name string, data []byte) (list []instruction, escape rune, err error) {
	if bytes.ContainsRune(data, 0) {
		return nil, 0, fmt.Errorf("%s is not text in UTF-8", name)
	}
	// In a here-document a carriage return would reach the shell.
	result, err := parser.Parse(bytes.NewReader(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))))
	if err != nil {
		const longest = 300
		var located *parser.LocationError
		if errors.As(err, &located) && len(located.Locations) > 0 && len(located.Locations[0]) > 0 {
			name = fmt.Sprintf("%s:%d", name, max(1, located.Locations[0][0].Start.Line))
		}
		return nil, 0, fmt.Errorf("%s: %s", name, text.Clip(text.Line(err.Error()), longest))
	}
	started := false
	for _, node := range result.AST.Children {
		i := instruction{
			word: strings.ToUpper(node.Value), isList: node.Attributes["json"], flags: map[string]string{},
			heredocs: node.Heredocs, line: node.StartLine, written: strings.Join(strings.Fields(node.Original), " "),
		}
		for arg := node.Next; arg != nil; arg = arg.Next {
			i.args = append(i.args, arg.Value)
		}
		if err := i.check(node.Flags, started); err != nil {
			return nil, 0, fmt.Errorf("%s:%d: %w", name, i.line, err)
		}
		list, started = append(list, i), started || i.word == "FROM"
	}
	if !started {
		return nil, 0, fmt.Errorf("%s has no FROM", name)
	}
	return list, result.EscapeToken, nil
}

func (i *instruction) check(flags []string, started bool) error {
	const longest = 40
	known, isKnown := flagsOf[i.word]
	copies := i.word == "COPY" || i.word == "ADD"
	switch {
	case i.word == "ONBUILD":
		return errors.New("ONBUILD is not supported; put the instruction into the Dockerfile that builds on this image")
	case !isKnown:
		words := slices.Sorted(maps.Keys(flagsOf))
		if near := text.Closest(i.word, strings.Fields(strings.ToLower(strings.Join(words, " ")))); near != "" {
			return fmt.Errorf("%s is no instruction; did you mean %s?", text.Line(i.word), strings.ToUpper(near))
		}
		return fmt.Errorf("%s is no instruction; these are: %s", text.Clip(text.Line(i.word), longest), strings.Join(words, ", "))
	case i.word == "FROM" && started:
		return errStages
	case i.word != "FROM" && i.word != "ARG" && !started:
		return fmt.Errorf("%s comes before FROM", i.word)
	case len(i.args) == 0 && i.word != "CMD" && i.word != "ENTRYPOINT":
		return fmt.Errorf("%s needs an argument", i.word)
	case i.word == "FROM" && len(i.args) != 1 && (len(i.args) != 3 || !strings.EqualFold(i.args[1], "as")):
		return errors.New("write FROM IMAGE")
	case i.word == "SHELL" && !i.isList:
		return errors.New(`write SHELL as a list, such as ["/bin/bash", "-c"]`)
	case copies && len(i.args) < 2:
		return fmt.Errorf("%s needs a source and a destination", i.word)
	}
	for _, flag := range flags {
		name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		switch name = strings.ToLower(name); {
		case name == "from" && copies:
			return errStages
		case name == "mount" && !slices.Contains(strings.Split(value, ","), "type=cache"):
			return errors.New("of the mounts only a cache is supported; COPY brings files, and --secret a key")
		case !slices.Contains(known, name):
			return fmt.Errorf("%s --%s is not supported", i.word, text.Clip(text.Line(name), longest))
		}
		i.flags[name] = value
	}
	if copies && slices.ContainsFunc(i.args[:len(i.args)-1], isURL) {
		return errURL
	}
	return nil
}

var errURL = errors.New("it would be fetched outside the sandbox and its policy; get it with RUN, and --allow its host")

func isURL(source string) bool {
	return strings.Contains(source, "://") || strings.HasPrefix(source, "git@")
}

// chomped gives a here-document's text.
func chomped(heredoc parser.Heredoc) string {
	if heredoc.Chomp {
		return parser.ChompHeredocContent(heredoc.Content)
	}
	return heredoc.Content
}

// script gives what the shell is to run for a RUN.
func (i instruction) script() string {
	line := i.args[0]
	if len(i.heredocs) == 1 && parser.MustParseHeredoc(line) != nil {
		body := chomped(i.heredocs[0])
		first, _, _ := strings.Cut(body, "\n")
		if interpreter, ok := strings.CutPrefix(first, "#!"); ok {
			return fmt.Sprintf("exec %s /dev/fd/3 3<<'%s'\n%s%[2]s\n", interpreter, i.heredocs[0].Name, body)
		}
		return body
	}
	for _, heredoc := range i.heredocs {
		line += "\n" + heredoc.Content + heredoc.Name
	}
	return line
}
