package test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/image"
)

func TestAnImageIsTheWholeSystem(t *testing.T) {
	eachWithImages(t, func(w *world) {
		w.repo()
		made := w.importSmall("small", []string{"PATH=/opt/tools:/bin", "FLAVOUR=old", "HOME=/nowhere"},
			tarOf(member{name: "opt/tools/tool", contents: "#!/bin/sh\necho tool\n"}, member{name: "gone"}, member{name: "emptied/old"}, member{name: "root/.settings", contents: "seeded\n"}),
			tarOf(member{name: ".wh.gone"}, member{name: "emptied/new"}, member{name: "emptied/.wh..wh..opq"}))
		w.env = append(w.env, "PADDOCK_IMAGE=Small")
		w.run(`tool; echo $FLAVOUR ${LANG-none} $SHELL; ls /emptied; test ! -e /gone; test ! -e /usr/bin/git; id -u app; test -n "$(id -un)"
			cat ~/.settings; echo more >> ~/.settings; touch /tmp/x; touch /bin/x 2>/dev/null || echo read-only; cat a.txt; echo new > c.txt`, "--changes", "apply").
			prints("tool", "old none /bin/sh", "new", "700", "seeded", "read-only", "one")
		w.equal("the applied file", w.sh(`cat c.txt`), "new")
		w.paddock("receipt").has(made.id())
		w.paddock("verify").exits(0)
		if w.isolation == "" {
			w.try(`echo 'cat ~/.settings' | SHELL=/bin/bash paddock run`).prints("seeded")
			w.paddock("run", "git").exits(127).says("the image small:latest")
			w.run(`paddock run -- tool`).prints("tool")
		}
	})
}

func TestAMissingImageSaysHowToGetIt(t *testing.T) {
	eachUser(t, func(w *world) {
		w.run(`echo ran`, "--image", "small:2").exits(125).says("paddock image pull small:2").lacks("ran\n")
		w.importSmall("small:1", nil)
		w.run(`echo ran`, "--image", "small:2").exits(125).says("did you mean small:1?")
		foreign := w.outside("foreign.tar", tarOf(makeImage("s390x", nil, w.busybox()).layout("foreign:1")...))
		w.paddock("image", "import", foreign).fails().says("linux/s390x")
	})
}

func TestLinksInAnImageLeadNothingAstray(t *testing.T) {
	eachWithImages(t, func(w *world) {
		w.repo()
		victim := filepath.Join(w.home, "victim")
		w.sh(`mkdir ~/victim ~/shown; echo shown > ~/shown/file`)
		var links []member
		for _, name := range []string{"etc/hosts", "etc/resolv.conf", "etc/mtab", "root/.gitconfig", "root/shown"} {
			links = append(links, member{name: name, link: w.project + "/a.txt"})
		}
		for _, name := range []string{"run", "proc", "dev", "sys", "var", "tmp", ".runtime"} {
			links = append(links, member{name: name, link: victim})
		}
		w.importSmall("hostile", nil, tarOf(links...))
		w.run(`grep -c localhost /etc/hosts; cat a.txt ~/shown/file; echo x > /dev/null; test -e /proc/self/status; touch /tmp/x; readlink -f .`,
			"--image", "hostile", "--read", w.home+"/shown").prints("2", "one", "shown", w.project)
		w.equal("what the links lead to", w.sh(`ls -A ~/victim; git status --porcelain; paddock diff --name-status`), "")
	})
}

func TestImagesShareLayersAndARunKeepsItsOwn(t *testing.T) {
	eachUser(t, func(w *world) {
		var many [][]byte
		for i := range 130 {
			many = append(many, tarOf(member{name: "count", contents: fmt.Sprintln(i)}, member{name: fmt.Sprint("all/", i)}))
		}
		// One of them twice, which an overlay would refuse.
		w.importSmall("many", nil, append(many, many[7])...)
		one := w.importSmall("one", nil, tarOf(member{name: "mine", contents: "mine\n"}))
		w.equal("the layers", w.storedLayers(), 132)
		w.paddock("image", "ls", "--json").has(`"name":"many:latest"`, `"id":"`+one.id()+`"`, `"layers":2`)
		w.run(`cat /count; ls /all | grep -c .`, "--image", "many").prints("7", "130")
		w.paddock("image", "rm", "many").exits(0)
		w.equal("the layers", w.storedLayers(), 2)

		_, resume := w.pause("", "cat /mine", "--image", image.Short(one.id()))
		w.paddock("image", "rm", "one").exits(0).says("still in use")
		w.paddock("gc").exits(0)
		resume().prints("paused", "mine")
		w.run(`true`, "--image", "one").exits(125)
		w.paddock("gc").exits(0)
		w.equal("the layers", w.storedLayers(), 0)
		w.paddock("image", "rm", "one").fails().says("no image one")
	})
}

func TestImportTakesEachForm(t *testing.T) {
	eachUser(t, func(w *world) {
		system := w.busybox()
		made := makeImage("", nil, system, tarOf(member{name: "top", contents: "top\n"}))
		w.outside("system.tar", system)
		w.outside("layout.tar", tarOf(made.layout("from/layout:1")...))
		w.outside("saved.tgz", gzipOf(tarOf(
			member{name: image.Hex(made.id()) + ".json", contents: string(made.config)},
			member{name: "a/layer.tar", contents: string(system)}, member{name: "b/real.tar", contents: string(made.layers[1])}, member{name: "b/layer.tar", link: "../b/real.tar"},
			member{name: "manifest.json", contents: "\ufeff" + `[{"Config":"` + image.Hex(made.id()) + `.json","RepoTags":["saved:1"],"Layers":["a/layer.tar","b/layer.tar"]}]` + "\r\n"})))
		w.sh(`cd ` + w.base + `; mkdir system layout; tar -C system -xf system.tar; tar -C layout -xf layout.tar
			paddock image import layout.tar; paddock image import layout named; tar -c layout | paddock image import - wrapped; paddock image import - < saved.tgz
			paddock image import system folder; gzip -1 < system.tar | paddock image import - plain:1`)
		for _, name := range []string{"from/layout:1", "named", "wrapped", "saved:1"} {
			w.run(`cat /top`, "--image", name).prints("top")
		}
		for _, name := range []string{"folder", "plain:1"} {
			w.run(`id -u app; test ! -e /top`, "--image", name).prints("700")
		}
		w.paddock("image", "import", w.base+"/system.tar").fails().says("no name")
		w.paddock("image", "import", w.base+"/system.tar", "no good").fails().says("no image's name")
	})
}

func TestABadArchiveLeavesNoImage(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh(`mkdir ~/victim; echo safe > ~/victim/file`)
		victim, good := w.home+"/victim", tarOf(member{name: "fine", contents: strings.Repeat("fine\n", 500)})
		inImage := func(members ...member) []byte {
			return tarOf(makeImage("", nil, good, tarOf(members...)).layout("bad:1")...)
		}
		tampered := func(index int) []byte {
			members := makeImage("", nil, good, tarOf(member{name: "other"})).layout("bad:1")
			members[index].contents = strings.Replace(members[index].contents, "linux", "Linux", 1)
			if index == 1 {
				members[1].contents = members[0].contents
			}
			return tarOf(members...)
		}
		bomb := gzipOf(tarOf(member{name: "zeros", contents: strings.Repeat("\x00", 100<<20)}))
		for _, c := range []struct {
			data []byte
			want string
		}{
			{tarOf(member{name: "../../../../../../../victim/new"}), ".."},
			{inImage(member{name: "a/../../b"}), ".."},
			{inImage(member{name: ".wh..."}), "no entry of its folder"},
			{inImage(member{name: "up", link: "../../outside"}), "leads out of the tree"},
			{inImage(member{name: "out", link: victim}, member{name: "out/file", contents: "lost"}), "passes a link"},
			{inImage(member{name: "out", link: victim}, member{name: "out/.wh.file"}), "passes a link"},
			{inImage(member{name: "hard", link: victim + "/file", kind: tar.TypeLink}), "hard link"},
			{inImage(member{name: "dev/disk", kind: tar.TypeBlock}), "--skip-devices"},
			{inImage(member{name: "fine", kind: tar.TypeChar}), "device"},
			{tampered(1), "wrong digest"},
			{tampered(2), "wrong digest"},
			{bomb, "decompression bomb"},
			{good[:1000], "cut short"},
			{good[:len(good)-1024], "cut short"},
			{tarOf(member{name: "fine"}, member{name: strings.Repeat("long", 50)})[:3*512], "cut short"},
			{tarOf(member{name: "rootfs/usr/bin/tool"}), "inside the folder rootfs"},
			{bytes.Repeat([]byte("junk\x1b"), 300), "no tar archive"},
			{nil, "empty"},
		} {
			w.paddock("image", "import", w.outside("bad", c.data), "bad").fails().says(c.want).lacks("\x1b")
			w.equal("the layers after "+c.want, w.storedLayers(), 0)
		}
		// The first of two images is sound.
		first, second := makeImage("", nil, good), makeImage("", nil, tarOf(member{name: "other"}))
		w.paddock("image", "import", w.outside("bad", tarOf(
			member{name: "1.json", contents: string(first.config)}, member{name: "2.json", contents: string(second.config)}, member{name: "layer", contents: string(good)},
			member{name: "manifest.json", contents: `[{"Config":"1.json","RepoTags":["one:1"],"Layers":["layer"]},{"Config":"2.json","RepoTags":["two:1"],"Layers":["layer"]}]`},
		))).fails().says("wrong digest")
		w.equal("the layers", w.storedLayers(), 0)
		w.paddock("image", "ls", "--json").prints()
		w.equal("the victim", w.sh(`ls ~/victim; cat ~/victim/file`), "file\nsafe")
		// Their twins.
		w.paddock("image", "import", "--skip-devices", w.outside("bad", inImage(member{name: "dev/disk", kind: tar.TypeBlock}, member{name: "out", link: victim}))).exits(0)
		w.paddock("image", "import", "--max-size", "50M", w.outside("bad", bomb), "large").fails().says("more than 50MiB")
		w.paddock("image", "import", "--max-size", "200M", w.outside("bad", bomb), "large").exits(0)
	})
}

func TestAnInterruptedImportCanBeRunAgain(t *testing.T) {
	eachUser(t, func(w *world) {
		system := w.busybox()
		command := w.command("paddock", "image", "import", "-", "small")
		input, err := command.StdinPipe()
		w.must(err)
		p := w.launch(command)
		_, err = input.Write(system[:len(system)/2])
		w.must(err)
		w.must(p.Process.Signal(os.Kill))
		p.wait()
		w.paddock("image", "ls", "--json").prints()
		w.paddock("image", "import", w.outside("system.tar", system), "small").exits(0)
		w.equal("the layers", w.storedLayers(), 1)
	})
}

func TestA32BitSystemRunsAndReachesTheNetwork(t *testing.T) {
	inLab(t, func(l *lab) {
		l.importSystem("i386")
		l.web("", nil)
		l.paddock("image", "ls").has("linux/386")
		const fetch = `for host in ok.test other.test; do printf 'GET /a HTTP/1.0\r\nHost: %s\r\n\r\n' $host | nc.traditional $host 80 | tail -n 1; done`
		l.run(fetch, "--image", "i386", "--allow", "ok.test").prints("hello from ok.test/a").says("other.test")
		l.run(fetch, "--image", "i386", "--allow", "ok.test", "--trace").prints("hello from ok.test/a")
	})
}

func TestA32BitProgramGetsNoOtherSocketsThanAnyOther(t *testing.T) {
	eachUser(t, func(w *world) {
		w.build32("sockets32")
		w.run(`./sockets32`).prints("unix <nil>", "pair hello", "inet <nil>", "other address family not supported by protocol")
	})
}

func TestAnImageTrustsTheSandboxsAuthority(t *testing.T) {
	inLab(t, func(l *lab) {
		l.importSystem("debian")
		server := l.web("", nil)
		l.withSecret()
		const fetch = `env -i curl -sS -H "Authorization: Bearer $TOKEN" https://api.test/`
		l.run(fetch, "--image", "debian", "--secret", "TOKEN=api.test").prints("hello from api.test/")
		// A package's script replaces the bundle, which it could not do to a mount.
		l.run(fetch+`; cd /etc/ssl/certs; cp ca-certificates.crt new; mv new ca-certificates.crt`, "--image", "debian", "--root", "--secret", "TOKEN=api.test").prints("hello from api.test/")
		l.equal("what arrived", server.headers("Authorization"), "Bearer "+realValue+"\nBearer "+realValue)
	})
}
