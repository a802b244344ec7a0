package command

import (
	"slices"
	"strings"
)

// launcher is a program that runs the script or tool which its arguments name. A wrapper that only
// execs, such as env or sudo, is none: the kernel shows that exec too.
type launcher struct {
	names string
	// verbs, if any, are the subcommands that launch.
	verbs string
	// valued options take the next argument. After an inline option, the code is in the arguments and no tool is named.
	// A naming option has the tool as its value.
	valued, inline, naming string
	// clusters says that -uBm is three options.
	clusters bool
	// packages says that a tool may come with a version, as in prisma@5.
	packages bool
	// implicit says that a tool needs no verb, as in yarn prisma.
	implicit bool
}

var launchers = [...]launcher{
	{names: "sh bash dash ash zsh ksh mksh", valued: "-o -O +o +O --rcfile --init-file", inline: "-c -s -n", clusters: true},
	{names: "python", valued: "-W -X --check-hash-based-pycs", inline: "-c", naming: "-m", clusters: true},
	{
		names: "node tsx ts-node", inline: "-e -p -pe -c --eval --print --check --test",
		valued: "-r -C -P --require --import --loader --experimental-loader --conditions --env-file --title --project --tsconfig",
	},
	{names: "ruby", valued: "-I -r -C -E", inline: "-e -c", clusters: true},
	{names: "perl", valued: "-I", inline: "-e -E -c -ne -pe -le -lne -lane"},
	{names: "php", valued: "-d -c -z", inline: "-r -l -S", naming: "-f"},
	{
		names: "java", naming: "-jar",
		valued: "-cp -classpath --class-path -p --module-path --add-opens --add-exports --add-modules --add-reads --enable-native-access",
	},
	{names: "fish csh tcsh", inline: "-c -n"},
	{names: "lua luajit groovy elixir escript tclsh expect", inline: "-e -c"},
	{names: "busybox toybox coreutils corepack"},
	{names: "npx pnpx bunx", valued: "-p -w --package --workspace --registry --cache --prefix", inline: "-c --call", packages: true},
	{names: "npm", verbs: "exec x", valued: "-w -C --package --workspace --registry --cache --prefix", inline: "-c --call", packages: true},
	{names: "pnpm", verbs: "exec dlx", valued: "-C -F --dir --filter --package", inline: "-c --shell-mode", packages: true, implicit: true},
	{names: "yarn", verbs: "exec dlx run", valued: "-p --cwd --package", packages: true, implicit: true},
	{names: "bun", verbs: "x run", valued: "-p --cwd --package", inline: "-e --eval", packages: true, implicit: true},
	{names: "bundle", verbs: "exec", valued: "--gemfile"},
	{names: "uv", verbs: "run", valued: uvOptions, naming: "-m --module"},
	{names: "uvx", valued: uvOptions, packages: true},
	{names: "poetry pipenv pdm pipx", verbs: "run", valued: "-C -P -p --directory --project --spec --python", packages: true},
}

const uvOptions = "-p -w --python --with --with-editable --with-requirements --from --project --directory --package --extra --group --env-file --index --index-url"

func findLauncher(name string) *launcher {
	for i := range launchers {
		if hasWord(launchers[i].names, name) {
			return &launchers[i]
		}
	}
	return nil
}

// launched gives the program that this one goes on to run.
func (c call) launched() (call, bool) {
	for _, name := range c.names {
		if l := findLauncher(name); l != nil {
			return l.launch(c.args)
		}
	}
	return call{}, false
}

func (l *launcher) launch(args []string) (call, bool) {
	needsVerb := l.verbs != ""
	for i := 0; i < len(args); i++ {
		arg := args[i]
		switch option, value, attached := l.option(arg); {
		case arg == "-" && hasWord(l.names, "sh"):
			// It only ends a shell's options, as after "#!/bin/sh -".
		case arg == "-" || hasWord(l.inline, option):
			return call{}, false
		case hasWord(l.naming, option) && attached:
			return l.target(value, args[i+1:]), true
		case hasWord(l.valued, option) && !attached:
			i++
		case option != "":
		case needsVerb && hasWord(l.verbs, arg):
			needsVerb = false
		case needsVerb && l.names == "yarn" && arg == "workspace":
			i++
		default:
			next := l.target(arg, args[i+1:])
			// Where the word may as well be a subcommand or a script in package.json, only a known tool counts.
			doubtful := needsVerb || l.implicit && args[i-1] == "run"
			return next, !doubtful || l.implicit && next.tool().fromNPM || l.names == "bun" && strings.Contains(arg, ".")
		}
	}
	return call{}, false
}

// option gives the option in an argument that matters to the launcher, and a value that is joined to it.
func (l *launcher) option(arg string) (option, value string, attached bool) {
	if !strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "+") {
		return "", "", false
	}
	if l.clusters && !strings.HasPrefix(arg, "--") {
		for i := 1; i < len(arg); i++ {
			if letter := arg[:1] + arg[i:i+1]; hasWord(l.valued, letter) || hasWord(l.inline, letter) || hasWord(l.naming, letter) {
				return letter, arg[i+1:], i+1 < len(arg)
			}
		}
	}
	return strings.Cut(arg, "=")
}

func (l *launcher) target(file string, args []string) call {
	if l.packages {
		if cut := strings.IndexAny(file[min(1, len(file)):], "@="); cut >= 0 {
			file = file[:cut+1]
		}
		// npm exec prisma -- migrate
		if i := slices.Index(args, "--"); i >= 0 && l.names == "npm" {
			args = slices.Concat(args[:i], args[i+1:])
		}
	}
	c := newCall(file, args)
	if name := packageOf(file); name != "" {
		c.names = addNames(c.names, name)
	}
	return c
}
