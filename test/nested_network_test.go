package test

import (
	"strings"
	"testing"
)

// nestedFetch defines `inner URL FLAG...`, which fetches in a nested run.
const nestedFetch = `inner() { url=$1; shift; paddock run "$@" -- curl -fsS --max-time 60 $url || echo failed; }` + "\n"

func TestANestedRunReachesOnlyWhatBothAllow(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		l.curl(nestedFetch+`inner https://a.test; inner https://a.test --allow a.test; inner https://b.test --allow a.test
			inner https://c.test --allow c.test; inner https://c.test --allow '*.test'; inner https://b.test --allow '*.test'
			inner https://c.test --network public; inner https://a.test --network public`, "--allow", "a.test", "--allow", "b.test").
			prints("failed", "hello from a.test/", "failed", "failed", "failed", "hello from b.test/", "failed", "hello from a.test/").
			says("c.test stays closed", "*.test is cut", "the mode public is cut")
		l.equal("requests", len(server.take()), 3)
		l.curl(nestedFetch + `inner https://a.test --allow a.test`).prints("failed")
		server.sawNothing()
	})
}

func TestNamingAHostInANestedRunLiftsNoneOfTheParentsConditions(t *testing.T) {
	inLab(t, func(l *lab) {
		l.web("", nil)
		l.point("inside.test", privateAddress)
		const script = nestedFetch + `inner https://a.test --allow a.test; inner http://a.test --allow a.test; inner https://inside.test --allow inside.test`
		l.curl(script, "--allow", "*.test").prints("hello from a.test/", "hello from a.test/", "failed").says("private address")
		l.curl(script, "--network", "public").prints("hello from a.test/", "failed", "failed")
		l.curl(script, "--allow", "inside.test").prints("failed", "failed", "hello from inside.test/")
	})
}

func TestTheParentsRulesAndBudgetsHoldInANestedRun(t *testing.T) {
	inLab(t, func(l *lab) {
		l.web("", nil)
		rules := l.policy("[network]\nallow = [\"a.test\"]\n[[network.rule]]\nhost = \"a.test\"\npath = \"/admin\"\naction = \"deny\"\n")
		l.write("own.toml", "[[network.rule]]\nhost = \"a.test\"\npath = \"/a*\"\naction = \"allow\"\n")
		l.curl(nestedFetch+`for path in admin all b; do inner https://a.test/$path --policy own.toml; done; inner https://a.test/admin --allow a.test`, rules).
			prints("failed", "hello from a.test/all", "failed", "failed")
		budget := l.policy("[network]\nallow = [\"a.test\"]\n[[network.budget]]\nrequests = 2\n")
		l.curl(nestedFetch+`fetch https://a.test; inner https://a.test --allow a.test; inner https://a.test --allow a.test; fetch -f https://a.test`, budget).
			prints("hello from a.test/", "hello from a.test/", "failed", "failed").says("a budget is used up")
	})
}

func TestASecretsHostTakesNoCredentialFromANestedRun(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		l.withSecret()
		l.write("get.sh", `for key in "$TOKEN" a-strangers ""; do curl -so /dev/null -w '%{http_code} ' -H "Authorization: $key" https://api.test/; done`)
		const inner = `paddock run --allow api.test --env TOKEN -- `
		l.run(`sh get.sh; `+inner+`sh get.sh; `+inner+inner+`sh get.sh`, "--secret", "TOKEN=api.test").prints("200 403 200 403 403 200 403 403 200 ")
		l.equal("what arrived", strings.TrimSpace(server.headers("Authorization")), realValue)
	})
}

func TestTheParentsQuestionsAreAskedForANestedRun(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", nil)
		for answer, want := range map[string]string{"deny": "failed", "approve": "hello from a.test/"} {
			p := l.background(nestedFetch+`inner https://a.test --allow a.test`, willWait, "--network=ask")
			l.equal("the subject", l.answerNext(answer).Subject, "a.test:443")
			p.wait().prints(want)
		}
		l.equal("requests", len(server.take()), 1)

		const push = `git init -q --bare /tmp/r; git push -q /tmp/r main || echo $?`
		l.repo()
		l.run(`paddock run --allow a.test --allow-command 'git push' -- sh -c '`+push+`'; paddock run -- sh -c '`+push+`; echo sealed'`, "--allow", "a.test").prints("126", "sealed")
		l.run(`paddock run --allow a.test --allow-command 'git push' -- sh -c '`+push+`'`, "--allow", "a.test", "--allow-command", "git push").prints()
	})
}

func TestANestedRunGetsTheHostsPortsOnlyThroughItsParent(t *testing.T) {
	inLab(t, func(l *lab) {
		l.web("", nil)
		const script = nestedFetch + `inner http://localhost --allow localhost:80; inner http://localhost`
		l.curl(script, "--allow", "localhost:80").prints("hello from localhost/", "failed")
		l.curl(script, "--network", "ask", willWait).prints("failed", "failed")
	})
}
