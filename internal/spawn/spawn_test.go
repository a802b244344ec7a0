package spawn

import (
	"errors"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// run runs a shell script after the steps that prepare adds, and gives its output.
func run(t *testing.T, script string, prepare func(*Plan)) (string, error) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	plan, fd := New(), int(writer.Fd())
	plan.Files(fd, fd, fd)
	plan.ResetSignals()
	prepare(plan)
	plan.Wait(0)
	child, err := plan.Start(0)
	if err != nil {
		t.Fatal(err)
	}
	defer Reap(child.PID)
	plan.Exec("/bin/sh", []string{"sh", "-c", script}, []string{"PATH=/usr/bin:/bin"})
	err = errors.Join(child.Run(nil), writer.Close())
	output, _ := io.ReadAll(reader)
	return string(output), err
}

func TestTheChildStartsCleanAfterItsSteps(t *testing.T) {
	leak, err := unix.Open("/", unix.O_RDONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(leak)
	got, err := run(t, `pwd; ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status`, func(p *Plan) { p.Call("enter", unix.SYS_CHDIR, "/usr") })
	if want := "/usr\n0\n1\n2\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n"; got != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFailedStepIsNamedAndNothingRuns(t *testing.T) {
	got, err := run(t, `echo ran`, func(p *Plan) { p.Call("enter", unix.SYS_CHDIR, "/no/such/folder") })
	var failed *Error
	if !errors.As(err, &failed) || *failed != (Error{"enter", unix.ENOENT}) || got != "" {
		t.Errorf("got %q, %v", got, err)
	}
}
