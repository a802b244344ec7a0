package test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The conformance suite is the tests that start with eachIsolation or inEachLab. They say what a sandbox does, whatever
// confines it. Each runs on container as root and as an ordinary user, and on each other isolation in a subtest
// of that name. Other tests are of the host's side, which is the same for all, or of one isolation.

// kind is an isolation other than container, as the tests use it.
type kind struct {
	// slow puts it in the slow tier.
	slow bool
	// workspaces are the modes that it has. A subtest that is named for another is left out.
	workspaces []string
	// share, if set, gives variables for all its worlds, once a run. It may start a server, and must then call atExit.
	share func(t *testing.T) []string
	// enter, if set, makes a world ready for it.
	enter func(w *world)
	// processes, if set, lists those of the sandbox that runs, the outermost first. Otherwise they are below its supervisor.
	processes func(w *world) []int
	// lacks maps each test that does not apply, without "Test", to the reason. The docs say the same.
	lacks map[string]string
	// only, if set, lists the tests that do.
	only []string
}

// kinds is filled by each isolation's own file.
var kinds = map[string]kind{}

// wideVariable names an isolation on which every test of eachUser and inLab is to run, to see what else differs.
const wideVariable = "PADDOCK_TEST_WIDE"

// variant is one way to run a test.
type variant struct {
	name     string
	newWorld func(*testing.T) *world
}

// variants gives the ways to run a test.
func variants(t *testing.T, conformance bool) (all []variant) {
	if os.Geteuid() == 0 {
		all = append(all, variant{"root", func(t *testing.T) *world { return newWorld(t, nil) }})
	}
	all = append(all, variant{"user", ordinaryWorld})
	test := strings.TrimPrefix(t.Name(), "Test")
	top, _, _ := strings.Cut(test, "/")
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		k := kinds[name]
		applies := conformance && k.lacks[test] == "" && k.lacks[top] == "" && (k.only == nil || slices.Contains(k.only, top))
		if mode, _, _ := strings.Cut(filepath.Base(test), "-"); slices.Contains([]string{"overlay", "copy", "direct"}, mode) {
			applies = applies && slices.Contains(k.workspaces, mode)
		}
		if applies || os.Getenv(wideVariable) == name {
			all = append(all, variant{name, func(t *testing.T) *world { return ordinaryWorld(t).on(name) }})
		}
	}
	return all
}

// on has all of a world's sandboxes use an isolation.
func (w *world) on(name string) *world {
	w.Helper()
	w.isolation, w.env = name, slices.Concat(w.env, sharedFor(w.T, name), []string{"PADDOCK_ISOLATION=" + name})
	if enter := kinds[name].enter; enter != nil {
		enter(w)
	}
	return w
}

// sharedFor gives the variables of an isolation. A lab gets them from the process that started it.
func sharedFor(t *testing.T, name string) []string {
	k := kinds[name]
	if k.slow {
		slow(t)
	}
	if inherited, inLab := os.LookupEnv(sharedVariable); inLab {
		return strings.FieldsFunc(inherited, func(r rune) bool { return r == '\n' })
	}
	if k.share == nil {
		return nil
	}
	return once(t, "isolation "+name, k.share)
}

const sharedVariable = "PADDOCK_TEST_SHARED"

// shareState makes a folder of the state one that all worlds of this user have in common, since it is slow to fill.
func (w *world) shareState(name string) {
	w.Helper()
	owner := os.Geteuid()
	if w.user != nil {
		owner = int(w.user.Uid)
	}
	shared := filepath.Join(sharedFolder(), name+"-"+strconv.Itoa(owner))
	w.must(os.MkdirAll(shared, 0o700))
	w.own(shared)
	w.sh(`umask 077; mkdir -p ` + stateFolder + `; ln -sfn ` + shared + ` ` + stateFolder + `/` + name)
}

// workspaces gives those of some modes that the world's isolation has.
func (w *world) workspaces(modes ...string) []string {
	return slices.DeleteFunc(modes, func(mode string) bool {
		return w.isolation != "" && !slices.Contains(kinds[w.isolation].workspaces, mode)
	})
}

// atLeast stretches a limit of time within which a shell has to start, which takes an emulated processor long.
func (w *world) atLeast(limit time.Duration) time.Duration {
	if w.isolation == "microvm" {
		return max(limit, 5*time.Second)
	}
	return limit
}

// family lists the host's processes that make up a supervisor's sandbox, the outermost first.
func (p *process) family() []int {
	if processes := kinds[p.w.isolation].processes; processes != nil {
		return processes(p.w)
	}
	return descendants(p.Process.Pid)
}
