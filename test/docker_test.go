package test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const dockerImage = `
	mkdir -p image/usr/bin image/etc image/tmp image/work && cd image
	cp "$(command -v busybox)" "$(command -v paddock)" "$(command -v paddock-companion)" "$(command -v probe)" usr/bin
	for applet in sh cat mkdir; do ln -s busybox usr/bin/$applet; done
	ln -s usr/bin bin
	chmod -R a+rX . && chmod 1777 tmp work
	tar -c . | docker import - paddock-test`

// dockerJob is the main job, as a container's command.
const dockerJob = `
	mkdir -p ~/project && cd ~/project && echo one > a.txt
	paddock run -- sh -c 'echo ran; echo two >> a.txt'
	cat a.txt; paddock diff --name-status; paddock apply; cat a.txt
	paddock run --memory 32M -- probe hog 1 0
	paddock run --memory 32M -- probe hog 64 30 || echo $?`

// startDocker gives a world whose docker command talks to a daemon of its own, which has the image paddock-test.
func startDocker(t *testing.T) *world {
	need(t, "busybox")
	w := newWorld(t, nil)
	w.useEngine(w.ownEngine(dockerd, false))
	w.sh(dockerImage)
	return w
}

// Field case 20.
func TestInsideDockerItWorksOrNamesTheMissingOptions(t *testing.T) {
	slow(t)
	daemon := startDocker(t)
	for name, uid := range map[string]int{"root": 0, "user": ordinaryID} {
		t.Run(name, func(t *testing.T) {
			w := *daemon
			w.T = t
			job := func(options ...string) result {
				t.Helper()
				return w.try(fmt.Sprintf("docker run --rm -i --network none --user %d:%[1]d --env HOME=/work/home %s paddock-test sh -e <<'END'%s\nEND",
					uid, strings.Join(options, " "), dockerJob))
			}
			works := func(r result) result {
				t.Helper()
				return r.prints("ran", "one", "M\ta.txt", "one", "two", "137")
			}
			refusal := job().exits(125).says("Start the container with").lacks("ran\n")
			options := regexp.MustCompile(`--(security-opt|cap-add) \S+`).FindAllString(refusal.stderr, -1)

			// The container's own root is an overlay, which cannot hold another.
			works(job(options...)).says("working on a copy")
			w.sh(fmt.Sprintf(`install -d -o %d ~/%s`, uid, name))
			works(job(append(options, "--volume ~/"+name+":/work")...).lacks("working on a copy"))

			for i, option := range options {
				// This daemon applies no AppArmor profile.
				if !strings.Contains(option, "apparmor") {
					job(slices.Delete(slices.Clone(options), i, i+1)...).exits(125).says(option).lacks("ran\n")
				}
			}
		})
	}
}
