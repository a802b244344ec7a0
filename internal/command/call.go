package command

import (
	"path"
	"slices"
	"strings"
)

// mostLaunchers bounds a chain such as python, uv, python, manage.py.
const mostLaunchers = 8

// call is one program that an exec amounts to: the one that was loaded, or one that this goes on to run.
type call struct {
	names []string
	// files are the paths that it was found by, perhaps relative.
	files [2]string
	args  []string
}

func newCall(file string, args []string) call {
	return call{names: addNames(make([]string, 0, 4), file), files: [2]string{file}, args: args}
}

// calls gives the program that was loaded, and then each that the one before it launches.
func calls(e Exec) []call {
	chain := []call{loaded(e)}
	for len(chain) <= mostLaunchers {
		next, ok := chain[len(chain)-1].launched()
		if !ok {
			break
		}
		chain = append(chain, next)
	}
	return chain
}

func loaded(e Exec) call {
	if len(e.Args) == 0 {
		return newCall(e.Program, nil)
	}
	// A login shell's name starts with a dash.
	c := newCall(strings.TrimPrefix(e.Args[0], "-"), e.Args[1:])
	c.files[1] = e.Program
	if len(c.names) > 0 {
		switch subcommand, dashed := strings.CutPrefix(c.names[0], "git-"); {
		case dashed:
			c.names, c.args = append(c.names, "git"), slices.Concat([]string{subcommand}, c.args)
		case len(c.args) == 0:
		case c.names[0] == "clickhouse" && c.args[0] == "client":
			c.names, c.args = append(c.names, "clickhouse-client"), c.args[1:]
		case c.names[0] == "cargo-sqlx" && c.args[0] == "sqlx":
			// That is how cargo starts it.
			c.names, c.args = append(c.names, "sqlx"), c.args[1:]
		}
	}
	// Such a program is whichever its first argument names.
	if !hasWord("busybox toybox coreutils", path.Base(e.Program)) || len(c.names) == 0 {
		c.names = addNames(c.names, e.Program)
	}
	return c
}

// tool gives the table for the first of the names that has one, or an empty table.
func (c call) tool() *tool {
	for _, name := range c.names {
		if t := findTool(name); t != nil {
			return t
		}
	}
	return &tool{}
}

func absolute(dir, file string) string {
	if path.IsAbs(file) {
		return path.Clean(file)
	}
	return path.Join(dir, file)
}
