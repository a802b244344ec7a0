package test

import "testing"

func TestASuggestionMakesTheRunPass(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		l.repo()
		l.sh(`git init -q --bare remote.git`)
		base := l.policy("[network]\ndeny = ['bad.test']\n[[network.rule]]\nhost = 'docs.test'\nmethods = ['GET']\npath = '/a'\naction = 'allow'")
		const script = printStatus + `status https://api.test/; status -d x https://docs.test/b; status https://bad.test/; status https://docs.test/c
			git push -q ./remote.git HEAD:refs/heads/x 2>/dev/null && echo pushed || echo $?`
		l.curl(script, base).prints("000 failed", "403 000 failed", "403 126")
		server.saw()

		suggested := l.paddock("policy", "suggest").exits(0).has(`"api.test"`, `"git push"`, `path = "/b"`).says("left out bad.test: it is denied by network.deny")
		l.curl(script, base, l.policy(suggested.stdout)).prints("200 200 000 failed", "200 pushed")
		server.saw("GET api.test/", "POST docs.test/b", "GET docs.test/c")
		l.paddock("policy", "suggest").prints().says("nothing to suggest")
	})
}

func TestAPersonsNoIsNotSuggestedAway(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.paddock("policy", "suggest").fails().says("no sandbox has run")
		w.run(`true`)
		w.paddock("policy", "suggest").prints().says("was refused nothing")

		w.run(`git push nowhere`, "--allow", "git.test", "--name", "unanswered").exits(126)
		w.write("../.config/paddock/policy.toml", "approval.command = 'echo no'")
		w.run(`git push nowhere`, "--allow", "git.test").exits(126)
		w.paddock("policy", "suggest").prints().says("git push: a person said no")
		w.paddock("policy", "suggest", "unanswered").exits(0).has(`"git push"`)
	})
}

func TestASuggestionIsLeftToThePersonOutside(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`git push nowhere || paddock policy suggest`, "--allow", "git.test").fails().says("`paddock policy suggest` is for the person outside")
		w.paddock("policy", "suggest").exits(0).has(`"git push"`)
	})
}

func TestASandboxWithNoRecordGetsASuggestionFromItsEnd(t *testing.T) {
	inLab(t, func(l *lab) {
		l.curl(`fetch https://api.test/`, "--allow", "other.test").prints("failed")
		l.sh(`find "${PADDOCK_HOME:-$HOME}" -name record.jsonl -print -delete | grep -q .`)
		l.paddock("policy", "suggest").exits(0).has(`"api.test"`)
	})
}
