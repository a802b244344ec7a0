package scan

import "bytes"

const (
	uncommented = `(?m)^[ \t]*(?:[^#\s][^\n]*)?`
	sender      = `(?:` + fetcher + `|\b(?:nc|ncat|socat|nslookup|dig)\s)`
	// secretValue is a secret of the CI's store, or a variable that is named like one.
	secretValue = `(?:\$\{\{[^}\n]*\b(?:secrets\b|github\.token)|\$[{(]?(?:env:)?\w*(?:token|secret|passw|_key|apikey|credential))`
)

var ciRoles = []role{{
	kind: CI, noun: "a CI definition", whole: true, inspect: (*check).newCISecrets,
	names: `.github/workflows/*.yml .github/workflows/*.yaml .gitea/workflows/* .forgejo/workflows/* action.yml action.yaml
		*.gitlab-ci.yml .gitlab/ci/* .circleci/*.yml jenkinsfile jenkinsfile.* *.jenkinsfile azure-pipelines*.yml azure-pipelines*.yaml .azure-pipelines/*
		.travis.yml bitbucket-pipelines.yml .buildkite/* .buildkite/hooks/* .drone.yml .woodpecker.yml .woodpecker.yaml .woodpecker/*
		appveyor.yml .appveyor.yml .cirrus.yml cloudbuild.yaml cloudbuild.yml buildspec.yml .semaphore/*.yml .teamcity/*.kts`,
	dangers: []danger{
		{uncommented + `\b(?:pull_request_target|workflow_run)\b`, "runs with secrets for a stranger's pull request"},
		{fetchRuns, "downloads code and runs it"},
		{`(?i)` + sender + sameCommand + secretValue + `|(?:` + secretValue + `|\b(?:printenv|env)\s*\|)` + sameCommand + sender, "sends a secret somewhere"},
		{`(?i)tojson\(\s*secrets\s*\)|\bsecrets\s*\[|\bsecrets:\s*inherit`, "hands on all secrets"},
		{uncommented + `(?:\bwrite-all\b|\bself-hosted\b)`, "asks for all permissions or for your own machines"},
		{`\brun:[^\n]*\$\{\{\s*github\.(?:head_ref|event\.[\w.]*\.(?:title|body|message))`, "puts a stranger's text in a command"},
	},
}}

// newCISecrets finds a secret that the definition had no access to. Every job has GITHUB_TOKEN.
func (c *check) newCISecrets() {
	use := c.pattern(`(?i)(?:^|[^\w./-])secrets\.(\w+)`)
	known := map[string]bool{"GITHUB_TOKEN": true}
	for _, m := range use.FindAllSubmatch(c.old, -1) {
		known[string(bytes.ToUpper(m[1]))] = true
	}
	for offset, line := range c.addedLines() {
		for _, m := range use.FindAllSubmatch(line, -1) {
			if !known[string(bytes.ToUpper(m[1]))] {
				c.reportAt(CI, serious, offset, "a CI definition that uses a secret which it did not before")
			}
		}
	}
}
