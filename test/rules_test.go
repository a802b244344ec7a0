package test

import (
	"fmt"
	"testing"
)

// Each tool is the installed one, so the rules meet its real wrappers. Nothing listens in the lab.
func TestBuiltInRulesKnowRealToolsThroughTheirWrappers(t *testing.T) {
	inLab(t, func(l *lab) {
		l.repo()
		l.write("drop.sql", "-- it's old\ndrop table t;\n")
		l.write("select.sql", "select 'drop table t';\n")
		l.write("manage.py", "print('managed')\n")
		l.sh(`git config alias.up push; git init -q --bare remote.git`)
		for _, c := range []struct{ tool, asks, rule, passes string }{
			{"git", "git up remote.git HEAD:x", "git push", "git up --dry-run remote.git HEAD:x"},
			{"git", "$(git --exec-path)/git-push remote.git HEAD:x", "git push", "git stash push"},
			{"python3", "python3 -u manage.py migrate", "manage.py migrate", "python3 manage.py migrate --plan"},
			{"npm", "npm --offline publish", "npm publish", "npm publish --help"},
			{"psql", "psql -h db.test -f drop.sql", "psql with destructive SQL", "psql -h db.test -f select.sql || [ $? = 2 ]"},
			{"psql", "psql -h db.test < drop.sql", "psql with destructive SQL", "psql -h db.test -c 'select 1' < drop.sql || [ $? = 2 ]"},
			{"psql", "cat drop.sql | psql -h db.test", "psql with destructive SQL", "cat select.sql | psql -h db.test || [ $? = 2 ]"},
		} {
			need(l.T, c.tool)
			l.run(c.asks, "--allow", "other.test").fails().says(fmt.Sprintf("built-in: %s\n", c.rule))
			l.run(c.passes, "--allow", "other.test").exits(0).lacks("built-in")
		}
	})
}
