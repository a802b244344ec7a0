package microvm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMonitorsComeBestFirstAndANamedOneComesAlone(t *testing.T) {
	const both = "firecracker qemu-system-x86_64"
	for _, c := range []struct{ installed, wanted, want string }{
		{both, "", "[Firecracker QEMU with KVM QEMU, emulated]"},
		{both, "firecracker", "[Firecracker]"},
		{both, "qemu", "[QEMU with KVM QEMU, emulated]"},
		{both, "qemu-kvm", "[QEMU with KVM]"},
		{both, "qemu-emulated", "[QEMU, emulated]"},
		{"firecracker", "auto", "[Firecracker]"},
		{"firecracker", "qemu", "install qemu-system-x86"},
		{"qemu-system-x86_64", "firecracker", "firecracker is not on PATH"},
		{both, "firecraker", monitorVariable},
	} {
		folder := t.TempDir()
		for name := range strings.FieldsSeq(c.installed) {
			if err := os.WriteFile(filepath.Join(folder, name), nil, 0o755); err != nil {
				t.Fatal(err)
			}
		}
		t.Setenv("PATH", folder)
		if found, err := findMonitors(c.wanted); !strings.Contains(fmt.Sprint(found, err), c.want) {
			t.Errorf("%+v: got %v, %v", c, found, err)
		}
	}
}
