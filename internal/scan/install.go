package scan

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

const (
	npmHooks      = "preinstall install postinstall preprepare prepare postprepare prepublish preuninstall uninstall postuninstall dependencies pnpm:devPreinstall"
	composerHooks = `pre-install-cmd post-install-cmd pre-update-cmd post-update-cmd pre-autoload-dump post-autoload-dump post-root-package-install
		post-create-project-cmd pre-package-install post-package-install pre-package-update post-package-update pre-package-uninstall
		post-package-uninstall pre-operations-exec pre-command-run pre-file-download post-file-download pre-pool-create init command`
	startsOrFetches = `\b(?:subprocess|os\.(?:system|popen|exec\w+|spawn\w+)|cmdclass|urllib\w*|urlopen|requests\.(?:get|post)|socket|__import__|child_process|` +
		`Command::new|TcpStream|reqwest|ureq|Net::HTTP|open-uri|IO\.popen|Open3|curl|wget)\b|\b(?:exec|eval|system|fetch)\s*\(|<!@?\(`
)

var installRoles = []role{
	{kind: Install, noun: "a package's manifest", names: "package.json", inspect: func(c *check) { c.hooks(npmHooks) }},
	{kind: Install, noun: "a package's manifest", names: "composer.json", inspect: func(c *check) { c.hooks(composerHooks) }},
	{
		kind: Install, noun: "an install script", whole: true, dangers: []danger{{startsOrFetches, "starts a program or uses the network"}},
		names: `setup.py build.rs extconf.rb binding.gyp .pnpmfile.cjs hatch_build.py pdm_build.py sitecustomize.py usercustomize.py makefile.pl build.pl
			debian/*preinst debian/*postinst debian/*prerm debian/*postrm chocolateyinstall.ps1`,
	},
	{kind: Install, noun: "a .pth file", names: "*.pth", dangers: []danger{{`(?m)(?:^|\r)import[ \t]`, "Python runs at every start"}}},
	{kind: Install, noun: "a gem's specification", names: "*.gemspec", dangers: []danger{{`\.extensions\s*(?:=|<<|\+=)`, "builds an extension on install"}}},
	{kind: Install, noun: "a crate's manifest", names: "cargo.toml", dangers: []danger{{`(?m)^[ \t]*(?:package\.)?["']?build["']?\s*=\s*["']`, "names a build script"}}},
	{kind: Install, noun: "a package's manifest", names: "pyproject.toml", dangers: []danger{{`\bbackend-path\b`, "names a build backend of its own"}}},
	{
		kind: Install, noun: "a package manager's settings file", names: ".npmrc .yarnrc .yarnrc.yml .cargo/config .cargo/config.toml",
		dangers: []danger{{
			`(?m)^[ \t]*["']?(?:script-shell|node-options|onload-script|git|pnpmfile|yarn-path|yarnPath|plugins|runner|rustc|rustc-wrapper|rustc-workspace-wrapper)["']?[ \t]*[=: ]`,
			"names a program to run",
		}},
	},
}

// hooks compares the scripts as the package manager reads them, so that no spelling hides one.
func (c *check) hooks(names string) {
	now, valid := scriptsIn(c.text)
	old, _ := scriptsIn(c.old)
	if !valid {
		// Go stops at a depth of nesting that other parsers accept.
		mayHide := bytes.Contains(c.text, []byte(`"scripts"`)) || bytes.Contains(c.text, []byte(`\u`))
		c.report(Unscanned, mayHide, 0, "not valid JSON, so its install hooks are unknown")
	}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		if isOneOf(name, names) && now[name] != old[name] {
			c.reportAt(Install, serious, c.findKey(name), "a new or changed "+name+" hook, which runs on install")
		}
	}
}

// findKey gives the offset of a key's first use on an added line, or else of the first added line, or else of the key.
func (c *check) findKey(name string) int {
	key := []byte(strconv.Quote(name))
	for offset, line := range c.addedLines() {
		if bytes.Contains(line, key) {
			return offset
		}
	}
	if offset, added := c.firstAdded(span{0, len(c.text)}); added {
		return offset
	}
	return max(bytes.Index(c.text, key), 0)
}

// scriptsIn uses maps, since the fields of a struct would match in any letter case.
func scriptsIn(manifest []byte) (scripts map[string]string, valid bool) {
	var top, raw map[string]json.RawMessage
	if json.Unmarshal(manifest, &top) != nil {
		return nil, false
	}
	_ = json.Unmarshal(top["scripts"], &raw)
	scripts = map[string]string{}
	for name, value := range raw {
		var compact bytes.Buffer
		_ = json.Compact(&compact, value)
		scripts[name] = compact.String()
	}
	return scripts, true
}
