package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const sampleProfile = `folder = "~/.bot"
pass = ["BOT_MODEL"]
model = { url = "https://model.example.com", url_env = "BOT_URL" }
login = { hosts = ["login.example.com"], files = ["auth.json"] }
[[key]]
env = "BOT_KEY"
`

func TestProfileYields(t *testing.T) {
	const key = "BOT_KEY=0123456789 "
	for _, c := range []struct{ name, ceiling, user, env, want string }{
		{"a key", "", "", key, "[model.example.com] 1 secrets, persists"},
		{"no key", "", "", "", "[model.example.com login.example.com] 0 secrets, persists"},
		{"a key with a control character", "", "", "BOT_KEY=a\x01b", "[model.example.com login.example.com] 0 secrets, persists, noted"},
		{"a ceiling with the host", `network.allow = ["*.example.com"]`, "", key, "[model.example.com] 1 secrets, persists"},
		{"a ceiling without it", `network.allow = ["other.example.com"]`, "", key, "[] 0 secrets, persists, noted"},
		{"a ceiling that denies it", `network.deny = ["model.example.com"]`, "", key, "[] 0 secrets, persists, noted"},
		{"a ceiling without the login's", `network.allow = ["model.example.com"]`, "", "", "[model.example.com] 0 secrets, persists"},
		{"a ceiling on what persists", `files.persist = []`, "", key, "[model.example.com] 1 secrets"},
		{"a ceiling on variables", `env.pass = []`, "", key + "BOT_MODEL=big", "[model.example.com] 1 secrets, persists"},
		{"a moved model", "", "", key + "BOT_URL=http://127.0.0.1:4000/v1", "[localhost:4000] 1 secrets, persists"},
		{"a moved model whose variable may not pass", `env.pass = []`, "", key + "BOT_URL=https://a.test", "[] 0 secrets, persists, noted"},
		{"a moved model on a published port", "", `network.publish = [4000]`, key + "BOT_URL=http://localhost:4000", "[] 0 secrets, persists, noted"},
		{"a URL with the key in it", "", "", key + "BOT_URL=https://a.test/0123456789", "[] 0 secrets, persists, noted"},
	} {
		t.Run(c.name, func(t *testing.T) {
			folder := t.TempDir()
			sources := Sources{
				Defaults: Defaults(1<<30, 1<<30), Places: Places{Home: "/home/me", Base: folder},
				Ceiling: filepath.Join(folder, "ceiling"), UserFile: filepath.Join(folder, "user"),
			}
			for path, contents := range map[string]string{sources.Ceiling: c.ceiling, sources.UserFile: c.user} {
				if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			env := map[string]string{}
			for entry := range strings.FieldsSeq(c.env) {
				name, value, _ := strings.Cut(entry, "=")
				env[name] = value
			}
			profile, err := ParseProfile("bot", "bot.toml", []byte(sampleProfile))
			if err != nil {
				t.Fatal(err)
			}
			p, agent, err := sources.LoadWith(AgentSource{profile, "/home/me", func(name string) string { return env[name] }})
			if err != nil {
				t.Fatal(err)
			}
			got := fmt.Sprintf("%v %d secrets", p.Network.Allow, len(p.Network.Secrets))
			if agent.Persists {
				got += ", persists"
			}
			if len(agent.Notes) > 0 {
				got += ", noted"
			}
			if got != c.want {
				t.Errorf("got %s %q, want %s", got, agent.Notes, c.want)
			}
		})
	}
}

func TestProfileMistakesAreExplained(t *testing.T) {
	const model = "\nmodel.url = 'https://a.test'\n"
	for contents, want := range map[string]string{
		"":                        "names no model",
		"version = 2\nfuture = 1": "upgrade Paddock",
		"model.url = 'a.test'":    "not a URL",
		"pass = 'A'" + model:      "bot.toml:1: this value has the wrong type",
		"histroy = []" + model:    `bot.toml:1: unknown key "histroy"; did you mean "history"?`,
		"hosts = []" + model:      "does not belong in this table",
		"history = ['a']" + model: "folder must name",
		"folder = '/etc'" + model: "folder must name",
		"folder = '.a'\nhistory = ['../b']" + model:    "not a path below",
		"folder = '.a'\nlogin.files = ['*']" + model:   "only history takes wildcards",
		"folder = '.a'\ninstall = ['~/.a']" + model:    "programs alone",
		"pass = ['K']\nkey = [{env = 'K'}]" + model:    "is also set or passed",
		"key = [{env = 'K', header = 'Host'}]" + model: "cannot carry a secret",
		"login.hosts = ['https://login.test']" + model: "write a host and not a URL",
		"file = [{path = 'a', when = 'keys'}]" + model: `did you mean "key"`,
		"folder = “.a”":                                "not valid TOML",
		"pass = " + strings.Repeat("[", maxBrackets+1): "brackets",
	} {
		if _, err := ParseProfile("bot", "bot.toml", []byte(contents)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", contents, err, want)
		}
	}
}
