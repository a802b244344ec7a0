package test

import (
	"cmp"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/isolation/microvm"
	"github.com/paddock-sandbox/paddock/internal/isolation/microvm/assemble"
)

// firecrackerVariable is a pattern for the tests of the conformance suite to run under Firecracker. A dot gives all.
const firecrackerVariable = "PADDOCK_TEST_FIRECRACKER"

// firecrackerPart has one test of each thing that crosses the machine's boundary.
var firecrackerPart = []string{
	"ChangesWaitForApplyAndCanBeUndone", "CommitsComeBack", "AHiddenFileIsNeverLostOrShown", "AWildcardAllowsTheNamesBelowItAndDenyBeatsAllow",
	"ADeniedCommandExits126AndIsToldWhy", "AMemoryHogIsEnded", "ACrashIsToldFromTampering",
}

// The test boots a host whose emulated processor has KVM. It runs again in there, with the conformance suite's variants for microvm.
func TestFirecracker(t *testing.T) {
	slow(t)
	if os.Getenv("PADDOCK_VM_STAGE") != "" {
		// The suite runs as a user. Root's monitor gets a device node of its own.
		t.Run("as-root", func(t *testing.T) { checkMonitor(newWorld(t, nil), "firecracker", "Firecracker") })
		t.Run("beside-qemu", func(t *testing.T) { checkMonitor(ordinaryWorld(t), "qemu-kvm", "QEMU with KVM") })
		return
	}
	program, err := exec.LookPath("firecracker")
	if err != nil {
		t.Skip("firecracker is not on PATH; no package source has it, so CI may lack it too")
	}
	tests := conformanceTests(t, cmp.Or(os.Getenv(firecrackerVariable), strings.Join(firecrackerPart, "|")))
	others := slices.DeleteFunc(slices.Collect(maps.Keys(kinds)), func(name string) bool { return name == "microvm" })
	skipped := "^(" + strings.Join(append(others, "root", "user"), "|") + ")$"
	console := bootVM(t, emulated{
		hardware: "-cpu EPYC,+svm,+npt -smp 1 -m 4096",
		// All takes about that much longer in there, which no limit of time should notice.
		slowness: 4,
		init:     "/vm/init-kvm", modules: "irqbypass kvm ccp kvm-amd " + gatewayModules, files: []string{program, unpackedKernel(t)},
		alsoRun: "^(" + strings.Join(tests, "|") + ")$", skip: "./" + skipped + "|././" + skipped,
		lifetime: time.Duration(2+len(tests)) * 2 * patience,
	})
	if !strings.Contains(console, "stage kvm ended with 0\n") {
		t.Error("the tests in the host failed")
	}
}

// unpackedKernel spares the emulated host a minute for each user.
func unpackedKernel(t *testing.T) string {
	folder := t.TempDir()
	if err := assemble.Command([]string{debianKernel(t), folder, filepath.Join(binFolder, "paddock"), folder}); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(folder, microvm.KernelFile)
}

// conformanceTests finds in the source those that match a pattern, since a test shows that it is one only by running.
func conformanceTests(t *testing.T, pattern string) (names []string) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		t.Fatalf("%s: %v", firecrackerVariable, err)
	}
	function, conforms := regexp.MustCompile(`(?ms)^func (Test\w+).*?^}`), regexp.MustCompile(`\b(eachIsolation|inEachLab)\(`)
	paths, _ := filepath.Glob("*_test.go")
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range function.FindAllSubmatch(source, -1) {
			if conforms.Match(match[0]) && wanted.Match(match[1]) {
				names = append(names, string(match[1]))
			}
		}
	}
	if len(names) == 0 {
		t.Fatalf("no test of the conformance suite matches %s", pattern)
	}
	return names
}

func checkMonitor(w *world, monitor, name string) {
	w.on("microvm").write("shown", "from the host\n")
	w.env = append(w.env, "PADDOCK_MONITOR="+monitor)
	w.run(`cat shown; ls /sys/class/net; echo work > kept`).prints("from the host", "lo")
	w.paddock("diff", "--name-status").prints("A\tkept")
	w.paddock("receipt").has("a machine under " + name)
}
