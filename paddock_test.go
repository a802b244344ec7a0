package paddock_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock"
	"github.com/paddock-sandbox/paddock/internal/files"
)

var scratch string

func TestMain(m *testing.M) {
	var err error
	// Not /tmp, which may be a file system that cannot hold an overlay.
	if scratch, err = os.MkdirTemp("/var/tmp", "paddock-api-"); err != nil {
		log.Fatal(err)
	}
	defer files.RemoveAll(scratch) //nolint:errcheck // It is only a temporary folder.
	build := exec.Command("go", "build", "-o", scratch+"/bin/", "./cmd/...")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	err = cmp.Or(build.Run(), os.Mkdir(scratch+"/home", 0o700))
	os.Clearenv()
	if err := cmp.Or(err, os.Setenv("HOME", scratch+"/home"), os.Setenv("PATH", scratch+"/bin:/usr/bin:/bin")); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// newProject makes a folder with one file, notes.txt.
func newProject() string {
	project, err := os.MkdirTemp(scratch+"/home", "project")
	if err := cmp.Or(err, os.WriteFile(filepath.Join(project, "notes.txt"), []byte("old\n"), 0o644)); err != nil {
		log.Panic(err)
	}
	return project
}

func start(t *testing.T, flags ...string) (*paddock.Sandbox, string) {
	t.Helper()
	project := newProject()
	sandbox, err := paddock.Start(t.Context(), paddock.Options{Dir: project, Flags: flags})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sandbox.Stop(context.Background()) })
	return sandbox, project
}

func TestFilesGoInAndOutAndWaitForReview(t *testing.T) {
	sandbox, project := start(t)
	ctx, data := t.Context(), bytes.Repeat([]byte("\x00\x1b]52;c;\r\n\xff"), 100_000)
	if err := sandbox.WriteFile(ctx, "-a b/$c", data); err != nil {
		t.Fatal(err)
	}
	if got, err := sandbox.ReadFile(ctx, "-a b/$c"); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("read %d bytes of %d: %v", len(got), len(data), err)
	}
	if _, err := sandbox.ReadFile(ctx, "nothing"); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	if err := sandbox.Command(ctx, "sh", "-c", "rm -r ./-a*; echo new > notes.txt; echo 'root = true' > paddock.toml").Run(); err != nil {
		t.Fatal(err)
	}
	if patch, err := sandbox.Diff(ctx); err != nil || !strings.Contains(string(patch), "-old\n+new\n") {
		t.Fatalf("%s: %v", patch, err)
	}
	if err := sandbox.Apply(ctx); !errors.Is(err, paddock.ErrHeld) || files.Exists(project+"/paddock.toml") {
		t.Fatal(err)
	}
	if err := sandbox.WriteFile(ctx, "late", nil); err == nil || !strings.Contains(err.Error(), "not running") {
		t.Fatal(err)
	}
}

func TestAContextEndsACommandAndItsChildren(t *testing.T) {
	sandbox, _ := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	sleeping := func(want bool) {
		for began := time.Now(); (sandbox.Command(t.Context(), "sh", "-c", "grep -qsx sleep /proc/*/comm").Run() == nil) != want; time.Sleep(10 * time.Millisecond) {
			if time.Since(began) > time.Minute {
				t.Fatalf("whether it sleeps is not %t", want)
			}
		}
	}
	command := sandbox.Command(ctx, "sh", "-c", "setsid sleep 170 & wait")
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	sleeping(true)
	cancel()
	_ = command.Wait()
	sleeping(false)
}

func TestErrorsHavePaddocksWords(t *testing.T) {
	for want, options := range map[string]paddock.Options{
		"--memory": {Flags: []string{"--memory=lots"}}, "there is no image": {Image: "nothing"}, "not a URL": {Allow: []string{"https://ok.test"}}, "Options.Program": {Program: "nothing"},
	} {
		options.Dir = newProject()
		if _, err := paddock.Start(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q in: %v", want, err)
		}
	}
	sandbox, _ := start(t, "--timeout=1s")
	_ = sandbox.Command(t.Context(), "sleep", "170").Run()
	if err := sandbox.Stop(t.Context()); err == nil || !strings.Contains(err.Error(), "time limit") {
		t.Fatal(err)
	}
}
