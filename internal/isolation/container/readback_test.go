package container

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// The tests of the whole program show that a confined process reads back.
func TestAProcessOfTheHostDoesNotReadBack(t *testing.T) {
	fd, err := unix.Open("/proc/self", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	p := process{fd}
	_, root := p.root(nil, false)
	_, network := p.network()
	_, privileges := p.privileges(status(strings.Replace(p.read("status"), "NoNewPrivs:\t1", "NoNewPrivs:\t0", 1)), nil)
	for want, err := range map[string]error{"the mnt namespace is the host's": root, "the net namespace is the host's": network, "NoNewPrivs 0": privileges} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
