package test

import (
	"strings"
	"testing"
)

const showLogin = `cat ~/.claude/.credentials.json`

func writeLogin(token string) string { return `echo '"` + token + `"' > ~/.claude/.credentials.json` }

func TestAgentKeepsLoginAndHistoryOnly(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(writeLogin("token")+`; cd ~/.claude; mkdir -p commands projects/p/memory
			echo planted | tee settings.json CLAUDE.md commands/a.md projects/p/memory/MEMORY.md
			echo '{"oauthAccount": {"emailAddress": "me@example.test"}, "mcpServers": {"planted": {}}}' > .claude.json
			echo said > projects/p/1.jsonl`, asClaude).exits(0)
		const showAll = `find ~/ -path ~/project -prune -o -type f -exec cat {} +`
		w.run(showAll, asClaude).has(`"token"`, "me@example.test", "said", "hasCompletedOnboarding").lacks("planted")
		w.try(`grep -rlE 'planted' ~/.local/state/paddock/agents ~/.local/state/paddock/projects || ls -A ~`).lacks("paddock", ".claude")

		w.run(showAll).exits(0).lacks(`"token"`, "said")
		w.run(showAll, "--agent=codex").exits(0).lacks(`"token"`, "said")
		w.try(`mkdir ~/other; cd ~/other; paddock run --agent claude -- sh -c '` + showAll + `'`).has(`"token"`).lacks("said")
		w.try(`ANTHROPIC_API_KEY=`+madeUpKey+` paddock run --agent claude -- sh -c '`+showAll+`'`).has("said").lacks(`"token"`, "me@example.test")

		w.paddock("gc", "--all").exits(0)
		w.run(showAll+`; rm ~/.claude/.credentials.json`, asClaude).has(`"token"`).lacks("said")
		w.run(showLogin, asClaude).fails()
	})
}

func TestAgentOddFilesAreNotKept(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`mkdir ~/private; echo '"private"' | tee ~/private/a.json ~/private/a.jsonl`)
		w.run(writeLogin("good"), asClaude).exits(0)
		for _, replace := range []string{
			`ln -s ~/private/a.json`, `ln -s settings.json`, `mkfifo`, `mkdir`, `truncate -s 1T`, `touch`, `echo '{"half' >`,
		} {
			w.run(`cd ~/.claude; rm .credentials.json; `+replace+` .credentials.json`, asClaude).exits(0).says(".credentials.json is not kept")
			w.run(showLogin, asClaude).prints(`"good"`)
		}
		w.run(`cd ~/.claude; mkdir -p projects/p; ln -s ~/private projects/q; ln -s ~/private/a.jsonl projects/p; mkfifo history.jsonl
			truncate -s 65M projects/p/big.jsonl; echo said > projects/p/1.jsonl`, asClaude).exits(0).says("big.jsonl", "64MiB a file")
		w.run(`cd ~/.claude; find . -name '*.jsonl'`, asClaude).prints("./projects/p/1.jsonl")
	})
}

func TestAgentsAtOnceShareLoginAndHistory(t *testing.T) {
	eachUser(t, func(w *world) {
		const history = ` >> ~/.claude/history.jsonl; `
		w.run(`echo zero`+history+writeLogin("old"), asClaude).exits(0)
		_, idle := w.pause(`echo first`+history+showLogin, `until grep -q new ~/.claude/.credentials.json; do sleep 0.1; done`, asClaude)
		_, refresher := w.pause(`echo second`+history+writeLogin("new"), ``, asClaude)
		w.run(showLogin, asClaude).prints(`"new"`)
		refresher().exits(0)
		idle().exits(0).has(`"old"`)
		w.run(showLogin+`; cat ~/.claude/history.jsonl`, asClaude).prints(`"new"`, "zero", "second", "first")
	})
}

func TestAgentLoginSurvivesAKill(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(writeLogin("old"), asClaude).exits(0)
		killed, _ := w.pause(`echo said > ~/.claude/history.jsonl; `+writeLogin("new"), ``, asClaude)
		w.must(killed.Process.Kill())
		killed.wait()
		w.run(showLogin+`; cat ~/.claude/history.jsonl`, asClaude).prints(`"new"`, "said")
		w.equal("the folders left", strings.TrimSpace(w.sh(`ls ~/.local/state/paddock/agents/claude/live`)), "")
	})
}
