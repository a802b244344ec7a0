package paddock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock"
)

func Example() {
	ctx, project := context.Background(), newProject()
	sandbox, err := paddock.Start(ctx, paddock.Options{Dir: project})
	if err != nil {
		log.Fatal(err)
	}
	inside, err := sandbox.Command(ctx, "sh", "-c", "echo new > notes.txt; cat notes.txt").Output()
	if err != nil {
		log.Fatal(err)
	}
	before, _ := os.ReadFile(filepath.Join(project, "notes.txt"))
	if err := sandbox.Apply(ctx); err != nil {
		log.Fatal(err)
	}
	after, _ := os.ReadFile(filepath.Join(project, "notes.txt"))
	fmt.Printf("inside: %sbefore: %safter: %s", inside, before, after)
	// Output:
	// inside: new
	// before: old
	// after: new
}

func ExampleSandbox_Command() {
	sandbox, err := paddock.Start(context.Background(), paddock.Options{Dir: newProject(), Flags: []string{"--deny-command=git push"}})
	if err != nil {
		log.Fatal(err)
	}
	defer sandbox.Discard(context.Background()) //nolint:errcheck // Nothing was changed.

	push := sandbox.Command(context.Background(), "git", "push")
	_ = push.Run()
	fmt.Println("git push:", push.ProcessState.ExitCode())

	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	fmt.Println("sleep:", sandbox.Command(ctx, "sleep", "100").Run() != nil)
	// Output:
	// git push: 126
	// sleep: true
}

func ExampleSandbox_Apply() {
	ctx, project := context.Background(), newProject()
	sandbox, err := paddock.Start(ctx, paddock.Options{Dir: project})
	if err != nil {
		log.Fatal(err)
	}
	if err := sandbox.WriteFile(ctx, "notes.txt", []byte("the sandbox's\n")); err != nil {
		log.Fatal(err)
	}
	_ = os.WriteFile(filepath.Join(project, "notes.txt"), []byte("the host's\n"), 0o644)
	if err := sandbox.Apply(ctx); errors.Is(err, paddock.ErrConflict) {
		fmt.Println("a conflict; discarding:", sandbox.Discard(ctx))
	}
	// Output: a conflict; discarding: <nil>
}
