package test

import (
	"strings"
	"testing"
)

func TestBadInputIsNamedAndNothingRuns(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		for flags, want := range map[string]string{
			"--memroy 1G":            "did you mean --memory?",
			"--memory lots":          `--memory: cannot read "lots"`,
			"--memory 2048":          "with its unit",
			"--cpus -1":              "--cpus",
			"--timeout 10":           "with its unit",
			"--pids 1.5":             "whole number",
			"--workspace overlya":    `did you mean "overlay"?`,
			"--changes maybe":        "--changes",
			"--isolation gvisr":      "--isolation",
			"--allow example.test:0": "a port is a number",
			"--read /no/such":        "/no/such does not exist",
			"--read /":               "--read",
			"--hide $HOME/.ssh":      "not expanded",
			"--hide a.txt":           "git tracks",
			"--hide src":             "git tracks",
			"--name ../up":           "--name",
			"--env =value":           "--env",
			"--policy missing.toml":  "missing.toml",
			"--policy src":           "not a regular file",
			"--report /no/such/file": "--report",
		} {
			w.run(`echo RAN`, strings.Fields(flags)...).exits(125).says(want).lacks("RAN")
		}
		w.equal("sandboxes on record", len(w.list()), 0)
		w.paddock("aply").fails().says("apply")
		w.paddock("diff", "nobox").fails()
	})
}

// Field case 23.
func TestAMisspeltPolicyIsRefused(t *testing.T) {
	eachUser(t, func(w *world) {
		for policy, want := range map[string]string{
			"[limits]\n\nmemroy = '1G'\n":           `paddock.toml:3: unknown key "limits.memroy"; did you mean "limits.memory"?`,
			"[files]\nhide = [\n'$HOME/.secret']\n": "paddock.toml:3: files.hide",
		} {
			w.write("paddock.toml", policy)
			w.run(`echo RAN`).exits(125).says(want).lacks("RAN")
			w.paddock("policy", "check", "paddock.toml").fails().says(want)
		}
		w.write("paddock.toml", "\ufeff[Limits]\r\nMemory = \"1 GiB\"\r\n")
		w.paddock("policy", "check").prints("limits.memory = 1GiB")
		w.run(`echo RAN`).prints("RAN")
	})
}

func TestAProjectsPolicyNarrowsFreelyAndWidensOnlyWhenTrusted(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`echo note > ~/note; echo secret > local.yml`)
		w.write("paddock.toml", "[files]\nhide = ['local.yml']\n[limits]\npids = 100\n[env.set]\nMODE = 'test'\n")
		w.run(`ls; echo $MODE`).prints("paddock.toml", "test")

		w.write("paddock.toml", "[files]\nread = ['~/note']\n")
		w.run(`cat ~/note`).exits(125).says("line 2: files.read", "paddock policy trust")
		w.paddock("policy", "check").exits(0).says("policy trust")
		w.run(`cat ~/note`, "--policy", "paddock.toml").prints("note")
		w.paddock("policy", "trust").exits(0).says("files.read")
		w.run(`cat ~/note`).prints("note")

		w.try(`cp -r . ../clone; cd ../clone; paddock run -- true`).exits(125)
		w.sh(`echo '# one more byte' >> paddock.toml`)
		w.run(`cat ~/note`).exits(125).says("policy trust")
	})
}

func TestLayersAddUpAndTheLaterWins(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("../.config/paddock/policy.toml", "[env]\nset = { A = 'user', B = 'user', C = 'user', D = 'user' }\n")
		w.write("paddock.toml", "[env]\nset = { B = 'project', C = 'project', D = 'project' }\n")
		w.write("../named.toml", "env.set.C = 'named'\nenv.set.D = 'named'\n")
		w.run(`echo $A $B $C $D`, "--env", "D=flag", "--policy", "../named.toml").prints("user project named flag")
	})
}

func TestNoLayerPassesTheAdministratorsCeiling(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("../etc/paddock/policy.toml", "[limits]\nmemory = '1G'\n[files]\nworkspace = 'overlay'\nread = ['~/allowed']\n")
		w.sh(`mkdir ~/allowed ~/other; ln -s ../other ~/allowed/link`)
		under := func(flags string) result {
			return w.inMountNamespace(`mount -t overlay overlay -o lowerdir=$HOME/etc:/etc /etc; $AS paddock run ` + flags + ` -- df -B1M --output=size /dev/shm`)
		}
		under("").exits(0).has(" 1024\n")
		under("--memory 512M --workspace copy --read ~/allowed").exits(0).has(" 512\n")
		for _, flags := range []string{"--memory 2G", "--memory none", "--workspace direct", "--read ~/other", "--read ~/allowed/link"} {
			under(flags).exits(125).says("administrator", "/etc/paddock/policy.toml:")
		}
	})
}

func TestShellsCompleteCommandsFlagsAndSandboxes(t *testing.T) {
	need(t, "bash")
	eachUser(t, func(w *world) {
		w.run(`touch new 'new$(id)' ./--held`, "--name", "waiting").exits(0)
		w.importSmall("small", nil)
		w.paddock("__complete", "apply", "waiting", "").prints("new", ":4")
		w.run(`true`, "--name", "idle").exits(0)
		w.paddock("__complete", "apply", "n").prints("new", ":4")
		w.paddock("__complete", "apply", "waiting", "./").prints(":0")
		w.paddock("__complete", "log", "id").has("idle\t")
		w.paddock("__complete", "run", "--image", "sm").has("small")
		w.sh(`paddock completion bash | bash -n; paddock completion zsh | grep -q compdef; paddock completion fish | grep -q 'complete -c paddock'`)
		w.paddock("__complete", "apply", "wa").has("waiting\t")
		w.paddock("__complete", "run", "--workspace", "").has("overlay\ncopy\ndirect\n")
	})
}

func TestAProgramInThePlaceOfACommandIsPointedToRun(t *testing.T) {
	eachUser(t, func(w *world) {
		w.paddock("touch", "-c", "a file").exits(1).says("paddock run -- touch -c 'a file'")
		w.paddock("--", "touch", "new").exits(1).says("paddock run -- touch new")
		w.paddock("rm", "one").exits(1).says("did you mean discard?")
		w.try(`paddock aply 2>&1`).has("did you mean apply?").lacks("paddock run")
		w.paddock().exits(0).has("Review:")
	})
}

func TestStateIsPrivate(t *testing.T) {
	eachUser(t, func(w *world) {
		w.try(`mkdir -m 755 ~/state; PADDOCK_HOME=~/state paddock run -- true; XDG_STATE_HOME=~/xdg paddock run -- true; stat -c %a ~/state ~/xdg/paddock`).prints("700", "700")
	})
}

func TestOnlyTheUsersOwnFileSpeaksForTheUser(t *testing.T) {
	eachUser(t, func(w *world) {
		for _, policy := range []string{"[approval]\ncommand = 'echo once'\n", "[[always]]\nallow = 'command git push'\n"} {
			w.write("paddock.toml", policy)
			w.run(`echo RAN`, "--policy", "paddock.toml").exits(125).says("only your own file").lacks("RAN")
			w.paddock("policy", "trust").fails().says("only your own file")
			w.sh(`mkdir -p ~/.config/paddock; mv paddock.toml ~/.config/paddock/policy.toml; paddock policy check ~/.config/paddock/policy.toml`)
			w.run(`echo RAN`).prints("RAN")
		}
	})
}

func TestAProjectAddsCommandRulesFreelyAndLiftsThemOnlyWhenTrusted(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("paddock.toml", "[Commands]\r\nask = ['python3 manage.py  migrate']\r\ndeny = ['/usr/bin/id -u']\r\n[approval]\r\ntimeout = '90 s'\r\n")
		w.paddock("policy", "check").prints("commands.ask = manage.py migrate", "commands.deny = id -u", "approval.timeout = 1m30s")
		w.run(`id -g >/dev/null && id -u`).exits(126).says("commands.deny = id -u", "paddock.toml:3")

		w.write("paddock.toml", "[commands]\nallow = ['git push']\n")
		w.run(`echo RAN`).exits(125).says("line 2: commands.allow = git push", "paddock policy trust")
		w.paddock("policy", "trust").exits(0)
		w.run(`echo RAN`).prints("RAN")
	})
}
