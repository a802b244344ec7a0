package gitrepo

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Setting is one line of git configuration. Section and Key are in lower case.
type Setting struct{ Section, Subsection, Key, Value string }

// Name gives the setting's name as `git config` takes it.
func (s Setting) Name() string {
	if s.Subsection == "" {
		return s.Section + "." + s.Key
	}
	return s.Section + "." + s.Subsection + "." + s.Key
}

// Config is settings in the order read; a later one wins.
type Config []Setting

// Get gives the value of a name, or "".
func (c Config) Get(name string) string {
	for _, setting := range slices.Backward(c) {
		if setting.Name() == name {
			return setting.Value
		}
	}
	return ""
}

// String writes the configuration in git's format.
func (c Config) String() string {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	var out strings.Builder
	for i, s := range c {
		switch {
		case i > 0 && c[i-1].Section == s.Section && c[i-1].Subsection == s.Subsection:
		case s.Subsection == "":
			fmt.Fprintf(&out, "[%s]\n", s.Section)
		default:
			fmt.Fprintf(&out, "[%s \"%s\"]\n", s.Section, quote(s.Subsection))
		}
		fmt.Fprintf(&out, "\t%s = \"%s\"\n", s.Key, quote(s.Value))
	}
	return out.String()
}

func readConfig(path string) Config {
	data, _ := files.Read(path, maxSmallFile)
	return ParseConfig(string(data))
}

// ParseConfig reads git's format. It passes over what git would refuse.
func ParseConfig(source string) Config {
	var config Config
	var current Setting
	rest := strings.ReplaceAll(strings.TrimPrefix(source, "\ufeff"), "\r\n", "\n")
	for rest = strings.TrimSpace(rest); rest != ""; rest = strings.TrimSpace(rest) {
		switch rest[0] {
		case '#', ';':
			_, rest, _ = strings.Cut(rest, "\n")
		case '[':
			var header string
			header, rest = readValue(rest[1:], "]\n")
			section, subsection, spaced := strings.Cut(header, " ")
			if !spaced {
				section, subsection, _ = strings.Cut(strings.ToLower(header), ".")
			}
			current = Setting{Section: strings.ToLower(section), Subsection: subsection}
			rest = strings.TrimPrefix(rest, "]")
		default:
			current.Key, rest = readValue(rest, "=#;\n")
			current.Key, current.Value = strings.ToLower(current.Key), "true"
			if value, ok := strings.CutPrefix(rest, "="); ok {
				current.Value, rest = readValue(value, "#;\n")
			}
			config = append(config, current)
		}
	}
	return config
}

// readValue reads up to one of the stop bytes outside quotes, and undoes quotes and escapes.
func readValue(source, stop string) (value, rest string) {
	var out []byte
	quoted, kept := false, 0
	i := 0
	for ; i < len(source) && source[i] != '\n' && (quoted || strings.IndexByte(stop, source[i]) < 0); i++ {
		switch c := source[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && i+1 < len(source):
			i++
			if known := strings.IndexByte("ntb", source[i]); known >= 0 {
				out = append(out, "\n\t\b"[known])
			} else if source[i] != '\n' {
				out = append(out, source[i])
			}
		case !quoted && (c == ' ' || c == '\t'):
			if len(out) > 0 {
				out = append(out, ' ')
			}
			continue
		default:
			out = append(out, c)
		}
		kept = len(out)
	}
	return string(out[:kept]), source[i:]
}

// User is where a person's own git files are.
type User struct {
	Home string
	// ConfigHome is $XDG_CONFIG_HOME or its default.
	ConfigHome string
}

// expand resolves a path from the configuration against a base folder.
func (u User) expand(base, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(u.Home, rest)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// Settings is all the configuration that applies in a repository.
type Settings struct {
	Config
	// Included lists the files that the configuration includes, whether they exist or not.
	Included []string
	// Excludes is the ignore file that applies, and OwnExcludes the one that would without the
	// repository's own settings.
	Excludes, OwnExcludes string
}

// Settings reads the system's, the user's and the repository's configuration. repo may be zero.
func (u User) Settings(repo Repo) Settings {
	paths := []string{"/etc/gitconfig", filepath.Join(u.ConfigHome, "git", "config"), filepath.Join(u.Home, ".gitconfig")}
	if global := os.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		paths = append(paths[:1], global)
	}
	var settings Settings
	excludes := func(base string) string {
		return u.expand(base, cmp.Or(settings.Get("core.excludesfile"), filepath.Join(u.ConfigHome, "git", "ignore")))
	}
	for _, path := range paths {
		u.include(&settings, repo, path)
	}
	settings.OwnExcludes = excludes(u.Home)
	if repo.GitDir != "" {
		u.include(&settings, repo, filepath.Join(repo.CommonDir, "config"))
		u.include(&settings, repo, filepath.Join(repo.GitDir, "config.worktree"))
	}
	settings.Excludes = excludes(repo.WorkTree)
	return settings
}

// Hooks gives the folder from which git runs a repository's hooks.
func (u User) Hooks(repo Repo) string {
	return u.expand(repo.WorkTree, cmp.Or(u.Settings(repo).Get("core.hookspath"), filepath.Join(repo.CommonDir, "hooks")))
}

func (u User) include(settings *Settings, repo Repo, path string) {
	const mostIncludes = 64
	for _, s := range readConfig(path) {
		settings.Config = append(settings.Config, s)
		if s.Key != "path" || (s.Section != "include" && s.Section != "includeif") || len(settings.Included) == mostIncludes {
			continue
		}
		included := u.expand(filepath.Dir(path), s.Value)
		settings.Included = append(settings.Included, included)
		if s.Section == "include" || u.holds(s.Subsection, repo, filepath.Dir(path)) {
			u.include(settings, repo, included)
		}
	}
}

// holds evaluates the condition of an includeIf.
func (u User) holds(condition string, repo Repo, base string) bool {
	if repo.GitDir == "" {
		return false
	}
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	switch kind {
	case "gitdir", "gitdir/i":
		if strings.HasPrefix(pattern, "~/") || strings.HasPrefix(pattern, "./") {
			pattern = u.expand(base, pattern)
		} else if !filepath.IsAbs(pattern) {
			pattern = "**/" + pattern
		}
		if kind == "gitdir/i" {
			return matches(strings.ToLower(pattern), strings.ToLower(repo.GitDir))
		}
		return matches(pattern, repo.GitDir)
	case "onbranch":
		head, _ := files.Read(filepath.Join(repo.GitDir, "HEAD"), maxSmallFile)
		return matches("ref: refs/heads/"+pattern, strings.TrimSpace(string(head)))
	case "hasconfig":
		pattern, ok := strings.CutPrefix(pattern, "remote.*.url:")
		return ok && slices.ContainsFunc(readConfig(filepath.Join(repo.CommonDir, "config")), func(s Setting) bool {
			return s.Section == "remote" && s.Key == "url" && matches(pattern, s.Value)
		})
	}
	return false
}
