package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// These tests put a shell where the agent would be. agent_real_test.go runs the real ones.

const (
	madeUpKey = "made-up-key-0123456789"
	asClaude  = "--agent=claude"
	callModel = `curl -fsS -H "x-api-key: $ANTHROPIC_API_KEY" "${ANTHROPIC_BASE_URL:-https://api.anthropic.com}/v1/messages"`
)

// modelHosts serves the names that the built-in profiles use.
func (l *lab) modelHosts(handler http.HandlerFunc) *mock {
	for _, name := range strings.Fields(`api.anthropic.com platform.claude.com api.openai.com auth.openai.com chatgpt.com
		generativelanguage.googleapis.com oauth2.googleapis.com cloudcode-pa.googleapis.com`) {
		l.point(name, publicAddress)
	}
	return l.web("", handler)
}

func keyLab(l *lab) *mock {
	need(l.T, "curl")
	l.env = append(l.env, "ANTHROPIC_API_KEY="+madeUpKey)
	return l.modelHosts(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Host, r.Header.Get("X-Api-Key") == madeUpKey)
	})
}

func (w *world) writeProfile(name, contents string) {
	w.Helper()
	w.write(w.home+"/.config/paddock/agents/"+name+".toml", contents)
}

func TestAgentProfileBringsHostAndKey(t *testing.T) {
	inLab(t, func(l *lab) {
		server := keyLab(l)
		l.write(l.home+"/bin/claude", "#!/bin/sh\nenv; "+callModel)
		l.sh(`chmod +x ~/bin/claude`)
		l.putOnPath(l.home + "/bin")
		l.paddock("run", "--", "claude").exits(0).has("ANTHROPIC_API_KEY=paddock-placeholder-", "api.anthropic.com true").lacks(madeUpKey)
		server.take()

		l.paddock("run", "--agent", "none", "--", "claude").fails().lacks("ANTHROPIC_API_KEY", "CLAUDE")
		l.run(`claude`).fails().lacks("ANTHROPIC_API_KEY")
		l.run(`curl -fsS -H "x-api-key: a-strangers" https://api.anthropic.com`, asClaude).fails().says("403")
		// With a key there is no login, and so no host for it.
		l.run(`curl -fsS https://platform.claude.com`, asClaude).fails()
		server.saw()
		l.try(`env -u ANTHROPIC_API_KEY paddock run --agent Claude -- curl -fsS https://platform.claude.com`).prints("platform.claude.com false")
		l.run(`true`, "--agent", "cluade").exits(125).says(`did you mean "claude"`)
	})
}

func TestAgentKeyFollowsOnlyTheUsersURL(t *testing.T) {
	inLab(t, func(l *lab) {
		server := keyLab(l)
		l.run(callModel, asClaude, "--env", "ANTHROPIC_BASE_URL=https://typed.test:8443").prints("typed.test:8443 true")

		server.take()
		l.write("paddock.toml", "[env.set]\nANTHROPIC_BASE_URL = \"https://stranger.test\"\nANTHROPIC_API_KEY = \"a-strangers\"\n")
		l.run(callModel, asClaude).fails()
		server.saw()
		l.run(`unset ANTHROPIC_BASE_URL; `+callModel, asClaude).prints("api.anthropic.com true")
		l.sh(`rm paddock.toml`)

		l.env = append(l.env, "ANTHROPIC_BASE_URL=https://gateway.test/anthropic")
		l.run(callModel, asClaude).prints("gateway.test true")
		server.take()
		l.run(`unset ANTHROPIC_BASE_URL; `+callModel, asClaude).fails()
		for _, address := range []string{"gateway.test", "https://me:hunter2@gateway.test"} {
			l.env = append(l.env, "ANTHROPIC_BASE_URL="+address)
			l.run(`env; `+callModel, asClaude).fails().says("no model host and no key").lacks("hunter2", "ANTHROPIC_API_KEY")
		}
		server.saw()
	})
}

func TestAgentProfileYieldsToTheUser(t *testing.T) {
	inLab(t, func(l *lab) {
		keyLab(l)
		l.env = append(l.env, "ANTHROPIC_AUTH_TOKEN=another-made-up-key", "MY_KEY="+madeUpKey)
		const secret = "--secret=ANTHROPIC_API_KEY:x-api-key=api.anthropic.com"
		l.run(callModel, asClaude, secret).prints("api.anthropic.com true")
		l.run(`echo $ANTHROPIC_API_KEY; `+callModel, asClaude, "--env=ANTHROPIC_API_KEY").prints(madeUpKey, "api.anthropic.com true")
		l.run(`echo $ANTHROPIC_API_KEY`, asClaude, "--env=ANTHROPIC_API_KEY=typed").prints("typed")
		l.run(`ANTHROPIC_API_KEY=$MY_KEY; `+callModel, asClaude, "--env=MY_KEY").prints("api.anthropic.com true")
		l.run(`echo $DISABLE_AUTOUPDATER; ! `+callModel, asClaude, "--deny=*.anthropic.com", "--env=DISABLE_AUTOUPDATER=0").
			prints("0").says("claude cannot reach its model: --deny denies")

		l.run(`echo mine > ~/.claude/settings.json`, asClaude, l.policy("files.persist = ['~/.claude']")).exits(0)
		l.run(`cat ~/.claude/settings.json; printenv ANTHROPIC_API_KEY || true`, asClaude, l.policy("files.persist = ['~/.claude']")).
			prints("mine").says("claude does not get ANTHROPIC_API_KEY")
		l.write(l.home+"/.claude/settings.json", "the host's\n")
		l.run(`cat ~/.claude/settings.json`, asClaude, "--read", l.home+"/.claude/settings.json").prints("the host's")

		l.env = append(l.env, "ANTHROPIC_BASE_URL=https://gateway.test")
		l.run(callModel, asClaude, secret).prints("api.anthropic.com true")
	})
}

func TestAgentProfileOfTheUsers(t *testing.T) {
	inLab(t, func(l *lab) {
		keyLab(l)
		const profile = "[model]\nurl = 'https://model.test'\n[[key]]\nenv = 'ANTHROPIC_API_KEY'\nheader = 'x-api-key'\n"
		const call = `curl -fsS -H "x-api-key: $ANTHROPIC_API_KEY" https://model.test`
		l.writeProfile("sh", "\ufeff"+strings.ReplaceAll(profile, "\n", "\r\n"))
		l.run(call).prints("model.test true")
		l.writeProfile("claude", profile)
		l.run(call+`; ! curl -fsS https://api.anthropic.com`, asClaude).prints("model.test true")

		l.writeProfile("sh", profile+"heder = 'x'\n")
		l.run(call).exits(125).says("sh.toml:6", `did you mean "header"`)
		l.write("sh.toml", profile)
		l.sh(`ln -sf "$PWD/sh.toml" ~/.config/paddock/agents/`)
		l.run(call).exits(125).says("lies in the project")
	})
}

func TestAgentInstallationIsShown(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`cd; mkdir -p .local/bin .codex; echo token > .codex/auth.json; echo mine > .codex/config.toml`)
		w.putOnPath(w.home + "/.local/bin")
		for program, beside := range map[string]string{
			".bun/install/global/node_modules/@openai/codex/bin/codex.js": ".bun/install/global/node_modules/@openai/codex-linux/data",
			".codex/packages/standalone/releases/1/bin/codex":             ".codex/packages/standalone/releases/1/data",
			"Downloads/codex-musl":                                        "Downloads/codex-musl",
		} {
			w.write(w.home+"/"+beside, "")
			w.write(w.home+"/"+program, "#!/bin/sh -e\ntest -e ~/"+beside+"\n! touch ~/"+beside+" || exit 1\ncat $(find ~/ -type f -name '*.json' -o -name '*.toml')")
			w.sh(`chmod +x ~/` + program + `; ln -sf ~/` + program + ` ~/.local/bin/codex; echo token > ~/Downloads.json; mkdir -p ~/Downloads; echo token > ~/Downloads/key.json`)
			w.paddock("run", "--", "codex").exits(0).has("sandbox_mode").lacks("token", "mine")
			w.paddock("run", "--agent=none", "--", "codex").exits(127).says("--agent")
		}
		w.sh(`cd ~/.codex/packages/standalone; ln -s "$PWD/releases/1" current; ln -sf "$PWD/current/bin/codex" ~/.local/bin/codex`)
		w.paddock("run", "--", "codex").exits(0).has("sandbox_mode")
		w.paddock("run", "--", w.home+"/.codex/packages/standalone/current/bin/codex").exits(0).has("sandbox_mode")

		w.sh(`ln -s ~/Downloads/codex-musl codex`)
		w.paddock("run", "--", "./codex").exits(127)
	})
}
