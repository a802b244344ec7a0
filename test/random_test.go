package test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// randomEdits gives a script of file operations on a few paths. Many fail, which is fine.
func randomEdits(random *rand.Rand, count int) string {
	path := func() string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = string(rune('a' + random.IntN(3)))
		}
		return strings.Join(parts, "/")
	}
	// Each link leads to a name in its own folder, so no operation can leave the project.
	operations := []string{
		"mkdir -p %[1]s", "mkdir -p %[1]s/..", "echo %[3]d > %[1]s", "echo %[3]d > %[1]s", "echo %[3]d >> %[1]s", "rm -rf %[1]s", "probe rename %[1]s %[2]s",
		"probe rename %[1]s %[2]s", "probe exchange %[1]s %[2]s", "ln -sT c %[1]s", "chmod 750 %[1]s", "cp -rT %[1]s %[2]s",
	}
	var script strings.Builder
	for range count {
		fmt.Fprintf(&script, "("+operations[random.IntN(len(operations))]+") 2>/dev/null || true\n", path(), path(), random.IntN(1000))
	}
	return script.String()
}

func TestAfterRandomEditsApplyGivesWhatTheGuestSawAndUndoTheOriginal(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w, random := ordinaryWorld(t), rand.New(rand.NewPCG(seed, 0))
			w.sh(randomEdits(random, 40))
			before := w.tree()
			inside := w.run(randomEdits(random, 25)+describeTree, "--name", "random", "--workspace", []string{"overlay", "overlay", "copy"}[seed%3]).exits(0).output()
			w.paddock("apply", "--held", "random").exits(0)
			w.equal("the project after apply", w.tree(), inside)
			if inside != before {
				w.paddock("undo").exits(0)
				w.equal("the project after undo", w.tree(), before)
			}
		})
	}
}
