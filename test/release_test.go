package test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// mainJob is the README's first example.
const mainJob = `paddock run -- sh -c 'rm -r src; echo done > NOTES'; test -d src
	paddock diff --name-status; paddock apply; ls; paddock undo; paddock verify > /dev/null; git status --porcelain`

func TestAReleaseIsReproducibleAndWorksWhereItIsInstalled(t *testing.T) {
	slow(t)
	need(t, "dpkg")
	need(t, "man")
	t.Parallel()
	w := ordinaryWorld(t)
	w.repo()
	w.must(os.Chmod(w.base, 0o755))
	// The builds are by whoever runs the tests, who has Go's caches. They are of the tree as it is, committed or not.
	build := exec.CommandContext(t.Context(), "sh", "-ec", `umask 022
		git init -q --bare "$0/origin"
		git --git-dir "$0/origin" --work-tree .. add -A ..
		git --git-dir "$0/origin" --work-tree .. -c user.name=Test -c user.email=test@example.test -c commit.gpgsign=false commit -qm release
		cd "$0"; git clone -q "file://$0/origin" first; first/packaging/release out > /dev/null
		(umask 077; git clone -q "file://$0/origin" second; TZ=Asia/Tokyo second/packaging/release again "$1" > sums)
		(cd out; sha256sum --check --quiet ../sums SHA256SUMS)
		cd first; CGO_ENABLED=0 GOBIN="$0/from-a-clone" go install ./cmd/...
		touch stray; ! packaging/release ../never`, w.base, runtime.GOARCH)
	w.launch(build).wait().exits(0).says("has changes")

	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		w.sh(`mkdir ~/` + architecture + `; cd ~/` + architecture + `; tar --strip-components 1 -xf ` + w.base + `/out/*_` + architecture + `.tar.gz
			dpkg-deb -x ` + w.base + `/out/*_` + architecture + `.deb deb; diff -r bin deb/usr/bin`)
		program, err := elf.Open(filepath.Join(w.home, architecture, "bin/paddock"))
		w.must(err)
		w.equal("the machine", program.Machine, machine)
		w.must(program.Close())
	}

	const dpkg = `PATH=$PATH:/usr/sbin:/sbin dpkg --root ~/root --log /dev/null --force-not-root --force-script-chrootless --force-depends `
	install := dpkg + `-i ` + w.base + `/out/*_` + runtime.GOARCH + `.deb > /dev/null; `
	w.try(`mkdir -p ~/root/var/lib/dpkg ~/root/etc/apparmor.d/abi; ` + install + `ls ~/root/etc/apparmor.d`).prints("abi")
	w.try(`touch ~/root/etc/apparmor.d/abi/4.0; ` + install + `cat ~/root/etc/apparmor.d/paddock`).has(`"/usr/bin/paddock"`)
	for _, folder := range []string{w.home + "/root/usr/bin", w.home + "/" + runtime.GOARCH + "/bin", w.base + "/from-a-clone"} {
		w.try(`PATH=`+folder+`:/usr/bin:/bin; `+mainJob).prints("A\tNOTES", "D\tsrc/main.c", "NOTES", "a.txt", "b.txt").lacks("companion")
		w.sh(`paddock discard`)
	}
	w.try(`MANPATH=~/root/usr/share/man MANWIDTH=200 man paddock paddock-run`).exits(0).has("paddock-apply", "--secret VAR[:HEADER]=HOST", "*.")
	w.try(`bash -c '. ~/root/usr/share/bash-completion/completions/paddock; complete -p paddock'`).has("__start_paddock")
	w.try(`cat ~/root/usr/share/doc/paddock/copyright`).has("Apache License", "github.com/spf13/pflag", "The Go Authors")
	w.try(dpkg + `--purge paddock > /dev/null; cd ~/root; find . -name '*paddock*'`).prints()
}
