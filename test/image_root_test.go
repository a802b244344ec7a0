package test

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// writeOwned puts a package and an archive into the project, both with files of other owners.
func (w *world) writeOwned() {
	need(w.T, "dpkg-deb")
	w.write("owned.tar", string(tarOf(member{name: "theirs/", mode: 0o700, owner: 33}, member{name: "theirs/file", contents: "theirs\n", mode: 0o600, owner: 33},
		member{name: "theirs/far", owner: 1_000_000})))
	w.sh(`umask 022; mkdir -p ~/x/DEBIAN ~/x/usr/bin ~/x/usr/share/doc/x ~/x/etc; cd ~/x; printf '#!/bin/sh\necho installed\n' > usr/bin/x-tool; touch etc/x.conf usr/share/doc/x/README
		printf 'Package: x\nVersion: 1\nArchitecture: all\nMaintainer: a <a@example.test>\nDescription: x\n' > DEBIAN/control
		printf '#!/bin/sh -e\nmkdir -m 700 /var/lib/x; chown nobody:nogroup /var/lib/x\n' > DEBIAN/postinst
		chmod 755 usr/bin/x-tool DEBIAN/postinst; dpkg-deb -Znone --root-owner-group -b . ~/project/x.deb`)
}

// installsAndOwns is field case 9.
func (w *world) installsAndOwns(flags ...string) {
	w.Helper()
	w.writeOwned()
	_, report := w.reported(`id -u; apt-get install -qy ./x.deb >&2; x-tool; tar -xpf owned.tar; touch mine; chown 123:456 mine; cp -a theirs /tmp; echo done > result`,
		append(flags, "--root", "--changes", "apply")...)
	w.equal("the status and the grade", fmt.Sprint(report.Status, " ", report.Grades["privileges"]), "0 enforced")
	w.equal("what was applied, and what is not the user's", w.sh(`cat result theirs/file; find . `+stateFolder+`/sandboxes/*/scratch ! -user $(id -u) 2>/dev/null || true`), "done\ntheirs")
	w.run(`test ! -e /usr/bin/x-tool`, append(flags, "--root")...).exits(0)
	w.sh(`test ! -e /usr/bin/x-tool; paddock gc --all; test -z "$(ls ` + stateFolder + `/sandboxes)"`)
}

func TestRootInstallsPackagesAndOwnsFilesInAnImage(t *testing.T) {
	eachWithImages(t, func(w *world) {
		w.importSystem("debian")
		w.installsAndOwns("--image", "debian")
	})
}

func TestRootInstallsPackagesAndOwnsFilesOnTheHostsSystem(t *testing.T) {
	eachUser(t, func(w *world) {
		need(w.T, "apt-get")
		w.installsAndOwns()
		w.run(`rm /usr/bin/tac; echo new > /usr/bin/tac; cat /usr/bin/tac; test ! -e /etc/shadow; test ! -e /etc/apt/auth.conf.d`, "--root").prints("new").says("cannot edit them in place")
		w.equal("the host's file", w.sh(`echo a | /usr/bin/tac`), "a")
	})
}

func TestRootStaysInside(t *testing.T) {
	eachUser(t, func(w *world) {
		w.importSmall("small", nil)
		w.sh(`mkdir ~/shown; echo shown > ~/shown/file`)
		w.run(`touch /bin/x; mv /etc /moved; mv /moved /etc; cat ~/shown/file
			for step in 'busybox mount -t tmpfs none /tmp' 'busybox umount /proc/keys' 'busybox mknod /node c 1 3' 'busybox ip link set lo down' 'busybox unshare -U true' \
				'cat /proc/1/environ' 'ls /proc/1/root/' 'echo 1 > /proc/sys/kernel/msgmni' 'echo x > ~/shown/file' 'chmod 600 /dev/null' 'rm /run/paddock/paddock' 'touch /dev/x'; do
				if sh -c "$step" 2>/dev/null; then echo "$step"; fi
			done; grep CapBnd /proc/self/status`, "--image", "small", "--root", "--read", w.home+"/shown").prints("shown", "CapBnd:\t00000000000000fb")
		w.paddock("receipt").has("CapEff 00000000000000fb").lacks("all 0")
		w.run(`touch x`, "--image", "small", "--root", "--workspace", "direct").exits(125).says("--changes apply")
	})
}

// fillsTheDisk writes where only another user can look, if there is one.
func (w *world) fillsTheDisk() {
	w.Helper()
	w.run(`mkdir -m 700 /hidden; chown 700 /hidden; dd if=/dev/zero of=/hidden/a bs=1M count=12; cat /hidden/a > /hidden/b; sleep 170`,
		"--image", "small", "--root", "--disk", "20M").exits(137).says("disk limit")
}

func TestRootsWritesCountAgainstTheDiskLimit(t *testing.T) {
	eachUser(t, func(w *world) {
		w.importSmall("small", nil)
		w.fillsTheDisk()
	})
}

// withSubordinateIDs gives a lab's user an account and a block of ids, in the lab's own mount namespace.
func (l *lab) withSubordinateIDs() {
	needRoot(l.T, "to give a user subordinate ids")
	need(l.T, "newuidmap")
	if l.user == nil {
		return
	}
	block := fmt.Sprintf("%d:3000000:65536\n", ordinaryID)
	for name, contents := range map[string]string{"subuid": block, "subgid": block, "passwd": fmt.Sprintf("root:x:0:0::/:/bin/sh\nordinary:x:%d:%[1]d::/:/bin/sh\n", ordinaryID)} {
		l.must(os.WriteFile(l.base+"/"+name, []byte(contents), 0o644))
		l.must(unix.Mount(l.base+"/"+name, "/etc/"+name, "", unix.MS_BIND, ""))
	}
}

func TestWithABlockOfIDsRootHasOtherUsers(t *testing.T) {
	inLab(t, func(l *lab) {
		l.withSubordinateIDs()
		l.importSmall("small", nil, tarOf(member{name: "srv/app/", mode: 0o700, owner: 700}))
		flags := []string{"--image", "small", "--root"}
		l.run(`touch /x; chown 123:1000 /x; stat -c %u:%g /x /srv/app; su app -c 'id -u; touch /srv/app/x; touch /x || echo refused'`, flags...).
			prints("123:1000", "700:700", "700", "refused")
		l.fillsTheDisk()

		// Also after a crash, all that they wrote can be reviewed and removed.
		p, _ := l.pause(`mkdir -p theirs/in /tmp/a/b; echo kept > theirs/in/file; chown -R 700 theirs /tmp/a; chmod 700 theirs /tmp/a`, "", flags...)
		l.must(p.Process.Kill())
		p.wait()
		l.paddock("apply").exits(0)
		l.equal("what was applied", l.sh(`cat theirs/in/file; find . ! -user $(id -u); paddock gc --all; ls `+stateFolder+`/sandboxes`), "kept")

		l.write("Dockerfile", "FROM small\nRUN mkdir /data && chown 123:456 /data\nRUN touch /data/x /srv/app/x\n")
		l.paddock("image", "build", "-t", "built").exits(0)
		l.run(`stat -c %u:%g /data /srv/app /data/x`, "--image", "built", "--root").prints("123:456", "700:700", "0:0")

		// More files than a run gives their owners, of which a later step stores only those that it changes.
		l.write("Dockerfile", `FROM small
RUN mkdir /many /kept && i=0 && while [ $i -lt 1100 ]; do : > /many/$i; : > /kept/own$i; i=$((i + 1)); done && chown -R 700 /many /kept
RUN chown -R 0:0 /many
USER app
WORKDIR /made
RUN find /many ! -user 0; find /kept ! -user 700; stat -c %u:%g /made`)
		l.paddock("image", "build", "-t", "built").prints("700:701")
		l.equal("copies of a file that one step made", l.sh(`find `+stateFolder+`/images/layers -name own7 | wc -l`), "1")
	})
}
