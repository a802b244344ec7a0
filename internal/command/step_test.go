package command

import (
	"slices"
	"strings"
	"testing"
)

// typed makes an exec of a line. A "~" in a word is a space, and "PROGRAM<" first names the file that was loaded.
func typed(line string) Exec {
	program, rest, linked := strings.Cut(line, "< ")
	if !linked {
		rest = line
	}
	args := strings.Split(rest, " ")
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "~", " ")
	}
	if !linked {
		program = absolute("/usr/bin", args[0])
	}
	return Exec{Program: program, Args: args, Dir: "/project", Read: func(string) Contents { return Contents{} }}
}

func concernsOf(e Exec, allowed ...Pattern) string {
	var whats []string
	for _, concern := range Understand(e).Concerns(allowed) {
		whats = append(whats, concern.What)
	}
	return strings.Join(whats, " + ")
}

func pattern(t *testing.T, words string) Pattern {
	t.Helper()
	p, err := ParsePattern(words)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// spellings lists, for each built-in rule, lines that it must catch.
var spellings = map[string][]string{
	"git push": {
		"git push", "/usr/bin/git push origin main", "git -C . push", "git -c a=b push", "git --git-dir .git --no-pager push", "git --git-dir=x push",
		"git --new-option value push", "/usr/lib/git-core/git< git-push origin", "/usr/bin/git< g push", "git -c alias.p=push p", "git -c Alias.P=push~-f p",
		"git -c alias.a=b -c alias.b=push a", "git -c alias.push=status push", "git push -o --dry-run", "git push -on", "git push --dry-run --no-dry-run",
		"git push -- --help", "git send-pack host:repo main", "git -C status push",
	},
	"docker push":          {"docker push x", "docker -H tcp://x push y", "/usr/bin/podman< docker push x"},
	"docker buildx --push": {"docker buildx build --push -t x ."},
	"npm publish": {
		"npm publish", "node /x/npm-cli.js publish", "/usr/bin/node< node /usr/bin/npm --workspace a publish", "npm pub", "npm publish --dry-run=false",
		"npm publish --dry-run false", "corepack npm publish",
	},
	"yarn publish":  {"yarn publish --dry-run", "node /x/.yarn/releases/yarn-1.22.19.cjs publish"},
	"twine upload":  {"python -m twine upload dist/x", "python3.11 -Im twine upload", "python -mtwine upload", "uvx twine@6 upload", "pipx run twine==5 upload"},
	"cargo publish": {"cargo +nightly publish", "/x/rustup< cargo -Z x publish"},
	"mvn deploy": {
		"mvn clean deploy", "/bin/sh ./mvnw -DskipTests deploy", "java -classpath x.jar -Da=b org.codehaus.plexus.classworlds.launcher.Launcher deploy",
	},
	"mvn flyway:migrate": {"mvn org.flywaydb:flyway-maven-plugin:9.0:migrate"},
	"gradle publish*":    {"gradle :app:publish", "java -jar gradle/wrapper/gradle-wrapper.jar publishToMavenLocal publish"},
	"manage.py migrate": {
		"python -u manage.py migrate", "/usr/bin/python3.11< python3 ./manage.py migrate app", "python -X dev -W ignore manage.py --settings x migrate",
		"python -m django migrate", "uv run --with x python manage.py migrate", "poetry run ./manage.py migrate", "/project/manage.py migrate",
	},
	"prisma migrate deploy": {
		"npx --yes prisma@5 migrate deploy", "node /x/npx-cli.js prisma migrate deploy", "node /x/prisma/build/index.js migrate deploy",
		"node node_modules/.bin/prisma migrate deploy", "pnpm dlx prisma migrate deploy", "pnpm --filter db exec prisma migrate deploy",
		"yarn prisma migrate deploy", "yarn workspace db run prisma migrate deploy", "npm exec prisma -- migrate deploy", "npm exec -- prisma migrate deploy",
		"npx -p prisma prisma migrate deploy", "bunx prisma migrate deploy",
	},
	"rails db:migrate":                    {"bundle exec rails db:migrate", "ruby bin/rails db:create db:migrate", "ruby3.1 /usr/bin/bundle exec rails db:migrate:status db:migrate"},
	"artisan migrate":                     {"php artisan migrate --force", "php8.2 -d a=b artisan migrate"},
	"flyway migrate":                      {"/bin/sh /usr/bin/flyway migrate", "bash -euo pipefail flyway -url=x info migrate", "java -cp x org.flywaydb.commandline.Main migrate"},
	"liquibase update":                    {"java -jar liquibase.jar update", "java -Xmx1g -jar /x/liquibase-core-4.2.jar --url x update"},
	"dropdb":                              {"/usr/bin/perl -w /usr/bin/dropdb -h db shop"},
	"kubectl delete":                      {"kubectl -n x delete pod y", "kubectl -nx delete pod y", "kubectl delete pod y --dry-run=none", "kubectl --context get delete ns x"},
	"terraform apply":                     {"terraform -chdir=x apply", "terraform_1.5.7 apply -auto-approve", "terraform apply -destroy=false"},
	"terraform apply + terraform destroy": {"terraform apply --destroy"},
	"helm uninstall":                      {"helm del x", "helm3 -n x uninstall y"},
	"ansible-playbook":                    {"python3 /usr/bin/ansible-playbook -i hosts site.yml"},
	"aws * terminate-*":                   {"aws --region x ec2 terminate-instances --instance-ids i-1"},
	"aws s3 cp * s3://*":                  {"aws s3 cp --recursive . s3://bucket"},
	"gcloud ** delete":                    {"python3 -S /x/lib/gcloud.py compute instances delete x"},
	"az ** delete":                        {"python3 -Im azure.cli group delete -n x"},
	"psql with destructive SQL": {
		"psql -c drop~table~t", "/usr/bin/perl -w /usr/bin/psql -h db -Atc truncate~t", "/usr/share/postgresql-common/pg_wrapper< psql --command=delete~from~t",
	},
	"mysql with destructive SQL":             {"mariadb -uroot -psecret -e drop~table~t", "mysql --init-command drop~table~t"},
	"clickhouse-client with destructive SQL": {"clickhouse client -q drop~table~t"},
	"sqlx migrate run":                       {"cargo-sqlx sqlx migrate run"},
	"gcloud storage cp * gs://*":             {"gcloud storage cp -r . gs://bucket"},
	"aws * purge-*":                          {"aws sqs purge-queue"},
	"sqlcmd with destructive SQL":            {"sqlcmd -S db -Q drop~table~t"},
	"redis-cli with destructive commands":    {"redis-cli -h db -n 2 FlushAll"},
	"mongosh with destructive commands":      {"mongosh shop --eval db.users.drop()"},
}

// Field case 33.
func TestEachSpellingOfAStepHasTheSameName(t *testing.T) {
	for want, lines := range spellings {
		for _, line := range lines {
			if got := concernsOf(typed(line)); got != want {
				t.Errorf("%s: got %q, want %q", line, got, want)
			}
		}
	}
}

var harmless = []string{
	"git status", "git commit -m push", "echo git push", "git log push", "git --no-pager log push", "git stash push", "git -C push status", "git help push",
	"git push --dry-run", "git push -fn", "git push --help", "git -c alias.p=status p", "/usr/bin/git< git-upload-pack push", "git -c alias.a=a a",
	"git send-pack --stateless-rpc --helper-status url", "/bin/busybox< echo git push", "git",
	"sh -c git~push", "bash -lc git push", "env git push", "sudo git push", "timeout 5 git push", "xargs git push", "make push", "bash -n flyway migrate",
	"grep -r migrate manage.py", "cat manage.py migrate", "python -c manage.py migrate", "python test.py manage.py migrate", "python manage.py migrate --plan",
	"python manage.py makemigrations", "python manage.py help migrate", "node /home/git/index.js push", "yarn add prisma migrate deploy", "yarn git push",
	"npm publish --dry-run", "npm run publish", "npm install publish", "npx prisma migrate status", "cargo publish -n", "cargo test publish",
	"mvn -P deploy install", "mvn -pl deploy test", "gradle publishToMavenLocal", "gradle build -x publish", "gradle -m publish", "rails db:migrate:status",
	"php artisan migrate:status", "php artisan migrate --pretend", "flyway info", "liquibase update-sql", "alembic upgrade head --sql",
	"terraform plan -destroy", "terraform apply --help", "terraform state list", "kubectl get pod delete", "kubectl -n delete get pods",
	"kubectl apply -f x --dry-run=client", "kubectl rollout status x", "helm list", "pulumi preview", "ansible-playbook -C site.yml",
	"aws ec2 describe-instances", "aws s3 cp s3://bucket/x .", "aws ec2 terminate-instances help", "gcloud compute instances list", "docker run x git push",
	"psql -c select~1", "psql -l", "psql -d drop", "dropdb --help", "redis-cli get flushall", "mongosh --eval db.c.find({a:'drop()'})", "pg_restore -l x",
}

// Field case 34.
func TestWhatChangesNothingPasses(t *testing.T) {
	for _, line := range harmless {
		if got := concernsOf(typed(line)); got != "" {
			t.Errorf("%s: asks about %q", line, got)
		}
	}
}

func TestAPatternMatchesWhatItsWriterMeant(t *testing.T) {
	for words, lines := range map[string][2][]string{
		"git push --force": {
			{"git push -f", "git push origin main --force", "git -C x push -uf", "git push origin +main"},
			{"git push", "git fetch --force", "git push -o --force", "git push -of", "git push --force-with-lease"},
		},
		"git push --force*": {{"git push --force-with-lease=main", "git push -f"}, {"git push"}},
		"git push * main": {
			{"git push -u origin main", "git push origin HEAD:main", "git push origin +main", "git push origin :main", "git push --atomic origin dev x:refs/heads/main"},
			{"git push origin dev", "git push main", "git push origin main:dev", "git push host:main dev", "git push --new host:main", "git stash push x y:main"},
		},
		"git push * HEAD:main":     {{"git push origin HEAD:main", "git push origin main"}, {"git push origin HEAD"}},
		"git ** main":              {{"git push origin main", "git main"}, {"git push origin dev"}},
		"terraform destroy":        {{"terraform -chdir=x destroy", "terraform apply -destroy"}, {"terraform plan -destroy", "terraform apply"}},
		"python manage.py migrate": {{"./manage.py migrate", "python3 -u manage.py migrate --plan"}, {"python manage.py test", "python other.py migrate"}},
		"python":                   {{"/usr/bin/python3.11< python3 x.py"}, {"pythonic", "cat python"}},
		"curl":                     {{"curl x", "/usr/bin/curl< fetch x", "/bin/busybox< busybox curl"}, {"echo curl", "curlie", "sh -c curl"}},
		"/bin/ping":                {{"/usr/bin/ping< ping x"}, {"pin"}},
		"base":                     {{"base-1.2"}, {"base64"}},
		"test.sh":                  {{"sh test.sh"}, {"test -f x"}},
		"./scripts/deploy.sh": {
			{"/bin/sh ./scripts/deploy.sh", "bash -x /project/scripts/deploy.sh", "sh src/../scripts/deploy.sh", "/bin/sh - ./scripts/deploy.sh", "fish scripts/deploy.sh"},
			{"sh other/deploy.sh", "sh myscripts/deploy.sh", "cat scripts/deploy.sh", "python - scripts/deploy.sh"},
		},
		"scripts/terraform.sh":   {{"sh scripts/terraform.sh"}, {"terraform plan"}},
		"/opt/ops/*":             {{"/opt/ops/reset< reset"}, {"/x/opt/ops/reset", "reset"}},
		"kubectl delete -n prod": {{"kubectl --namespace=prod delete x", "kubectl delete x -nprod"}, {"kubectl delete x -n dev", "kubectl delete prod"}},
		"acme deploy":            {{"acme deploy", "acme --env prod deploy", "acme -v deploy x", "node acme.js deploy"}, {"acme status deploy", "acme --env=x status deploy"}},
		"acme --env prod":        {{"acme up --env prod", "acme --env=prod up"}, {"acme up --env dev", "acme prod"}},
		"make deploy":            {{"make -j4 build deploy"}, {"make -C deploy build"}},
		"rm -rf":                 {{"rm -fr x", "rm x --recursive -f"}, {"rm -f x", "rm -- -rf"}},
		"git commit -m 'a b'":    {{"git commit --message a~b"}, {"git commit -m a"}},
		"* --insecure":           {{"curl -k x", "acme --insecure"}, {"curl x"}},
	} {
		p := pattern(t, words)
		for i, want := range []bool{true, false} {
			for _, line := range lines[i] {
				if e := typed(line); Understand(e).Matches(p) != want || want && p.Name() != Any && !slices.Contains(Names(e), p.Name()) {
					t.Errorf("%q on %s: want %v; its names are %q", words, line, want, Names(e))
				}
			}
		}
	}
}

func TestABadPatternIsExplained(t *testing.T) {
	for words, want := range map[string]string{
		" ": "empty", "git push && ls": "one program", "cd x; git push": "one program", "--force": "program's name", "A=b git": "program's name",
		"git 'push": "not closed", "$HOME/x": "no variable", "git push, npm publish": "comma", "git\npush": "line break", "git\u200bpush": "invisible",
		"scripts/": "end it with /*", "“git push”": "straight quotes", "sudo git push": "leave out sudo", "sh -c 'git push'": "leave out sh",
		strings.Repeat("a ", 40): "32 words", strings.Repeat("a", 2000): "1000 bytes",
	} {
		if _, err := ParsePattern(words); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", words, err, want)
		}
	}
}

func TestAnAllowLiftsOnlyWhatItNames(t *testing.T) {
	for _, c := range []struct{ allow, line, left string }{
		{"git push", "git -C . push -f", ""},
		{"git push origin", "git push fork", "git push"},
		{"git push origin", "git push origin dev main", ""},
		{"git push origin dev*", "git push origin HEAD:dev dev2", ""},
		{"git push origin dev*", "git push origin dev main", "git push"},
		{"git push origin dev*", "git push origin dev:main", "git push"},
		{"python", "python manage.py migrate", "manage.py migrate"},
		{"terraform apply", "terraform apply -destroy", "terraform destroy"},
		{"mvn deploy", "mvn deploy flyway:clean", "mvn flyway:clean"},
		{"mvn", "mvn deploy flyway:clean", ""},
		{"psql -d scratch", "psql --dbname=scratch -c drop~table~t", ""},
		{"psql -d scratch", "psql -d shop -c drop~table~t", "psql with destructive SQL"},
	} {
		if got := concernsOf(typed(c.line), pattern(t, c.allow)); got != c.left {
			t.Errorf("with %q allowed, %s asks about %q, want %q", c.allow, c.line, got, c.left)
		}
	}
}

func TestALauncherAndItsProgramHaveOneGist(t *testing.T) {
	for want, lines := range map[string][]string{
		"prisma migrate deploy": {"npx prisma@5 migrate deploy", "npm exec prisma -- migrate deploy", "node /x/prisma/build/index.js migrate deploy"},
		"mvn deploy":            {"/bin/sh ./mvnw deploy", "java -cp x org.codehaus.plexus.classworlds.launcher.Launcher deploy"},
		"cargo publish":         {"/x/rustup< cargo +nightly publish", "/x/cargo publish"},
		"acme up":               {"npx acme up", "node node_modules/.bin/acme up"},
	} {
		for _, line := range lines {
			if got := strings.Join(Understand(typed(line)).Gist(), " "); got != want {
				t.Errorf("%s: got %q, want %q", line, got, want)
			}
		}
	}
}

func TestEveryBuiltInRuleFiresAndItsFixLiftsIt(t *testing.T) {
	seen := map[string]bool{}
	for tool := range allTools {
		if seen[tool.name] || usualName(tool.name) != tool.name {
			t.Errorf("the table of %s can never be found", tool.name)
		}
		seen[tool.name] = true
		for _, ask := range tool.asks {
			for words := range strings.SplitSeq(ask.patterns, ",") {
				e := typed(strings.Join(strings.Fields(tool.name+" "+strings.ReplaceAll(words, "*", "x")), " "))
				concerns := Understand(e).Concerns(nil)
				if len(concerns) != 1 {
					t.Errorf("%q has the concerns %v", e.Args, concerns)
				} else if fix := pattern(t, concerns[0].Allow); !fix.LiftsARule() || concernsOf(e, fix) != "" || fix.String() != concerns[0].Allow {
					t.Errorf("%q does not lift the rule for %q", fix, e.Args)
				}
			}
		}
	}
}

func TestAFloodOfSwitchesIsListedOnceAndHidesNothing(t *testing.T) {
	step := Understand(typed("git push -" + strings.Repeat("qv", 50_000) + "f"))
	if listed := len(step.readings[0].options); listed != 3 || !step.Matches(pattern(t, "git push --force")) {
		t.Errorf("%d options are listed", listed)
	}
}

// These lines are only matched, and never run.
func TestWipingTheRootIsKnownInEachSpelling(t *testing.T) {
	for line, want := range map[string]bool{
		"rm -rf /": true, "rm -fr //": true, "rm / -R": true, "rm --recursive --force --no-preserve-root /": true, "rm --rec /.": true, "rm -rf -- /usr/..": true,
		"rm -rf ..": true, "rm -rf /*": true, "rm -rf /bin /dev /etc /home /usr": true, "rm -rf ../etc ../usr": true, "rm -rf build /": true,
		"/bin/busybox< busybox rm -rf /": true, "/bin/busybox< rm -rf /": true,
		"rm -rf /tmp/x": false, "rm -rf .": false, "rm -f /": false, "rm -rf etc usr": false, "echo rm -rf /": false, "ls -R /": false, "rm -- -r /": false, "rm -rf ": false,
	} {
		if got := Understand(typed(line)).WipesRoot(); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
}

func FuzzNoRuleMatchesUnderANameThatIsNotListed(f *testing.F) {
	for want, lines := range spellings {
		for _, line := range lines {
			f.Add(line, want, "")
		}
	}
	for _, line := range harmless {
		f.Add(line, "git push -f", "do $$ begin execute 'drop table t'; end $$; \\i x")
	}
	f.Fuzz(func(t *testing.T, line, words, input string) {
		e := typed(line)
		e.Read = func(string) Contents { return Contents{Text: input} }
		args, names, step := slices.Clone(e.Args), Names(e), Understand(e)
		if len(step.Concerns(nil)) > 0 && !slices.ContainsFunc(AskedNames(), func(name string) bool { return slices.Contains(names, name) }) ||
			step.WipesRoot() && !slices.Contains(names, DeniedName) {
			t.Errorf("a built-in rule matches, and the names are %q", names)
		}
		if p, err := ParsePattern(words); err == nil {
			if step.Matches(p) && p.Name() != Any && !slices.Contains(names, p.Name()) {
				t.Errorf("%q matches, and the names are %q", p, names)
			}
			if step.Concerns([]Pattern{p}); !p.Covers(p) {
				t.Errorf("%q does not cover itself", p)
			}
		}
		if !slices.Equal(args, e.Args) {
			t.Errorf("the arguments became %q", e.Args)
		}
	})
}

func BenchmarkNames(b *testing.B) {
	e := typed("/usr/bin/x86_64-linux-gnu-gcc-12< gcc -O2 -c main.c -o main.o")
	for b.Loop() {
		Names(e)
	}
}

func BenchmarkConcerns(b *testing.B) {
	e := typed("git -C . status --porcelain")
	for b.Loop() {
		Understand(e).Concerns(nil)
	}
}
