package test

import (
	"os"
	"strings"
	"testing"
)

func TestBuildFollowsTheUsualInstructions(t *testing.T) {
	eachUser(t, func(w *world) {
		w.importSmall("small:1", nil, tarOf(member{name: "usr/lib/old"}, member{name: "lib", link: "usr/lib"}, member{name: "gone/file"}))
		w.sh(`mkdir -p src/sub logs over/lib; echo a > src/a.txt; echo b > src/sub/b.txt; echo no > src/x.o; echo no > logs/a; echo yes > logs/keep; echo TOKEN=1 > .env
			echo new > over/lib/new; tar -czf src.tgz src/sub; printf '**/*.o\r\nlogs\r\n!logs/keep\r\n' > .dockerignore`)
		w.write("Dockerfile", "\ufeff"+strings.ReplaceAll(`ARG TAG=2
from small:${TAG} AS only
ARG WORD=usual
ENV GREETING="hello $WORD" \
    PATH=/opt/bin:$PATH
ENV OLD style of value
WORKDIR /app
WORKDIR sub
COPY src/*.txt ./
COPY . /context
COPY --chmod=755 <<END /opt/bin/tool
#!/bin/sh
echo $WORD "\$@"
END
COPY over /
ADD src.tgz /unpacked
COPY src/a.txt /tmp/passed
RUN cat /tmp/passed > seen && rm -r /gone && mkdir /gone && echo "$WORD $HOME" >> seen && test ! -e `+w.project+`
RUN ["tool", "listed"]
SHELL ["/bin/sh", "-ec"]
USER app
RUN <<END
echo "$HOME" > home
END
LABEL a=b
EXPOSE 80
CMD ["true"]
`, "\n", "\r\n"))
		build := []string{"image", "build", "-t", "built", "--build-arg", "TAG=1", "--build-arg", "WORD=given"}
		w.paddock(build...).prints("given listed").says("leaving out .env")
		w.run(`echo "$GREETING; $OLD; ${WORD-none}"; cd /app/sub; cat a.txt seen home /unpacked/src/sub/b.txt; ls /gone; ls /lib/; cd /context; find . -type f | sort | grep 'env\|logs\|\.o'`, "--image", "built").
			prints("hello given; style of value; none", "a", "a", "given /root", "/home/app", "b", "new", "old", "./logs/keep")
		w.equal("what steps were given", w.sh(`find `+stateFolder+`/images/layers -name resolv.conf -o -name paddock`), "")

		// The contents count, and the times do not.
		first := w.sh(`paddock image ls --json | cut -d, -f1,2; touch src/a.txt`)
		w.paddock(build...).prints().says("from the cache")
		w.equal("the images", w.sh(`paddock image ls --json | cut -d, -f1,2`), first)
		w.write("src/a.txt", "changed\n")
		w.paddock(build...).prints("given listed")
		w.run(`head -n 1 /app/sub/seen`, "--image", "built").prints("changed")
		w.paddock(append(build, "--no-cache")...).prints("given listed")
	})
}

func TestABuildCopiesWhatASandboxWouldSee(t *testing.T) {
	eachUser(t, func(w *world) {
		w.importSmall("small", nil)
		w.repo()
		w.sh(`echo MODE=tracked > .env.production; git add -A; git commit -qm more; git remote add origin https://me:PLANTED@git.test/x
			echo //mirror.test/:_authToken=PLANTED > .npmrc; echo PLANTED > src/real; ln -s src/real .env.local; echo PLANTED > named
			for folder in a/b/c/d node_modules/x "$(printf 'caf\351')"; do mkdir -p $folder; echo PLANTED > $folder/.env; done; touch a/b/c/d/plain`)
		w.write("Dockerfile", "FROM small\nCOPY . /src\nRUN cat /src/.env.production; grep -rls PLANT[E]D /src || true\n")
		w.paddock("image", "build", "-t", "one", "-t", "two", "--hide", "named").prints("MODE=tracked").says("leaving out .git/config", "leaving out .npmrc")
		w.paddock("image", "ls").has("one:latest", "two:latest")
		w.paddock("image", "build", "-t", "one", "--read", ".npmrc", "--hide", "named").prints("MODE=tracked", "/src/.npmrc")
		w.write("a/b/c/d/Dockerfile", "FROM small\nCOPY . /src\nRUN ls -A /src\n")
		w.paddock("image", "build", "-t", "deep", "a/b/c/d").prints("Dockerfile", "plain").says("leaving out .env")
	})
}

func TestALayerThatIsTooLargeIsNotReadToItsEnd(t *testing.T) {
	eachUser(t, func(w *world) {
		w.importSmall("small", nil)
		w.write("Dockerfile", "FROM small\nARG SIZE\nRUN truncate -s $SIZE /holes\n")
		w.paddock("image", "build", "-t", "built", "--max-size", "10M", "--build-arg", "SIZE=4096G").fails().says("more than 10MiB").lacks("pipe")
		w.paddock("image", "build", "-t", "built", "--max-size", "10M", "--build-arg", "SIZE=1M").exits(0)
	})
}

func TestAStepKeepsFilesThatTheirOwnerCannotReadAndFollowsItsVariables(t *testing.T) {
	eachUser(t, func(w *world) {
		w.importSmall("small", nil)
		w.write("Dockerfile", "FROM small\nRUN mkdir /shut && echo $MODE > /shut/file && chmod 4111 /shut/file && chmod 0 /shut\n")
		for _, mode := range []string{"one", "two"} {
			w.paddock("image", "build", "-t", "built", "--env", "MODE="+mode).exits(0)
			w.run(`cat /shut/file`, "--image", "built").prints(mode)
		}
		w.equal("the true mode on record", w.sh(`grep -l '"mode": *2121' `+stateFolder+`/images/layers/*/layer.json | wc -l`), "1")
	})
}

func TestEachStepOfABuildIsUnderPolicy(t *testing.T) {
	inLab(t, func(l *lab) {
		l.importSmall("small", nil)
		server := l.web("", nil)
		l.write("Dockerfile", "FROM small\nRUN echo first\nRUN wget -qO /got http://mirror.test/package\n")
		l.paddock("image", "build", "-t", "built").fails().has("first").says("Dockerfile:3", "mirror.test")
		server.sawNothing()
		l.paddock("image", "build", "-t", "built", "--allow", "mirror.test", "--deny-command", "wget").fails().says("126")
		l.run(`true`, "--image", "built").exits(125)
		l.paddock("image", "build", "-t", "built", "--allow", "mirror.test").prints()
		l.paddock("log").has("mirror.test")
		l.run(`cat /got`, "--image", "built").prints("hello from mirror.test/package")
		l.write("Dockerfile", "FROM small\nRUN sleep 170\n")
		l.paddock("image", "build", "-t", "built", "--timeout", "1s").fails().says("time limit")
	})
}

func TestAnInterruptedBuildCanBeRunAgain(t *testing.T) {
	eachUser(t, func(w *world) {
		w.importSmall("small", nil)
		w.write("Dockerfile", "FROM small\nRUN echo first && touch /first\nARG PAUSE\nRUN echo second && sleep $PAUSE\n")
		p := w.start("image", "build", "-t", "built", "--build-arg", "PAUSE=170")
		p.awaitOutput("second\n")
		w.must(p.Process.Signal(os.Kill))
		p.wait()
		w.paddock("image", "ls").lacks("built")
		w.paddock("image", "build", "-t", "built", "--build-arg", "PAUSE=0").prints("second")
		w.run(`ls /first`, "--image", "built").prints("/first")
	})
}

func TestABadDockerfileIsRefused(t *testing.T) {
	eachUser(t, func(w *world) {
		w.importSmall("small", nil)
		w.sh(`echo key > ~/key; ln -s ../key out; echo TOKEN=1 > .env; ln -s .env alias; touch a b; echo b > .dockerignore`)
		w.write("bad.tar", string(tarOf(member{name: "../up"})))
		for lines, want := range map[string]string{
			"RUN echo ran\nFROM small":             "Dockerfile:3: builds with several stages",
			"RUN echo ran\nCOPY --from=a /b /c":    "several stages",
			"RUN echo ran\nRUM x":                  "did you mean RUN?",
			"RUN --mount=type=ssh true":            "only a cache",
			"RUN --security=insecure true":         "--security is not supported",
			"ADD https://mirror.test/x /":          "outside the sandbox",
			"ADD bad.tar /":                        "..",
			"COPY ../key /":                        "outside the context",
			"COPY out /":                           "out of the context",
			"COPY alias /":                         "--read .env",
			"COPY b /":                             ".dockerignore",
			"COPY nothing /":                       "has no nothing",
			"COPY a bad.tar /file":                 "must be a folder",
			"COPY --chown=nobody-of-that-name a /": "no user or group",
		} {
			w.write("Dockerfile", "FROM small\n"+lines+"\n")
			w.paddock("image", "build", "-t", "built").fails().says(want).lacks("ran\n")
		}
		w.write("Dockerfile", "ARG BASE\nFROM $BASE\n")
		w.paddock("image", "build", "-t", "built").fails().says("--build-arg")
		w.paddock("image", "ls").lacks("built")
		w.write("Dockerfile", "FROM small\nCOPY .env /\n")
		w.paddock("image", "build", "-t", "built", "--read", ".env").exits(0)
		w.paddock("image", "build").fails().says("--tag")
	})
}
