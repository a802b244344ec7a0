package commits

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
)

const mostMemory = 1 << 30

// git runs the git program on one git folder.
type git struct {
	program, gitDir, workTree string
	// commonDir, if set, is where git finds its configuration and the objects.
	commonDir string
	// owner is whom root runs it as.
	owner *syscall.Credential
	// lock, if set, stays held until git has exited, even if we are killed first.
	lock *os.File
	// deadline, if set, bounds git's time and also its memory: a few nested trees can name a billion paths.
	deadline time.Time
}

// findGit passes over the project's own folders on PATH, where a guest may have put a "git".
func findGit(project string) (string, error) {
	if program, found := files.FindOutside("git", project); found {
		return program, nil
	}
	if program, err := exec.LookPath("/usr/bin/git"); err == nil {
		return program, nil
	}
	return "", errors.New("git is not installed on the host")
}

// storageConfig gives a configuration that has only how a repository stores its data, and the named settings.
func storageConfig(repo gitrepo.Repo, also ...string) string {
	own := gitrepo.Config{{Section: "core", Key: "repositoryformatversion", Value: "1"}}
	return append(own, repo.Only(append(also, "extensions.objectformat", "extensions.refstorage")...)...).String()
}

func (g git) stream(in io.Reader, out io.Writer, args ...string) error {
	// What a guest wrote may be built to take for ever, or all memory.
	ctx, cancel := context.WithDeadline(context.Background(), cmp.Or(g.deadline, time.Now().Add(10*time.Minute)))
	defer cancel()
	settings := []string{"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "core.fsync=all"}
	if g.lock == nil {
		settings[len(settings)-1] = "core.fsync=none"
	}
	command := exec.CommandContext(ctx, g.program, append(settings, args...)...)
	command.Dir = g.workTree
	command.Env = []string{
		"GIT_DIR=" + g.gitDir, "GIT_WORK_TREE=" + g.workTree, "PATH=/usr/bin:/bin", "LC_ALL=C",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_NO_REPLACE_OBJECTS=1", "GIT_ALLOW_PROTOCOL=", "GIT_ALLOC_LIMIT=2g",
		"GIT_COMMITTER_NAME=Paddock", "GIT_COMMITTER_EMAIL=paddock@localhost",
	}
	if g.commonDir != "" {
		command.Env = append(command.Env, "GIT_COMMON_DIR="+g.commonDir)
	}
	// In its own group, git outlives a Ctrl-C or a kill, and so leaves no lock file behind.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: g.owner}
	if g.lock != nil {
		command.ExtraFiles = []*os.File{g.lock}
	}
	complaint := firstLines{most: 1, longest: 300}
	command.Stdin, command.Stdout, command.Stderr = in, out, &complaint
	err := command.Start()
	if err == nil {
		if !g.deadline.IsZero() {
			_ = unix.Prlimit(command.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: mostMemory, Max: mostMemory}, nil)
		}
		err = command.Wait()
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("git %s: %s (%w)", args[0], strings.Join(complaint.lines, ""), err)
}

func (g git) run(args ...string) (string, error) {
	out := bounded{most: maxAnswer}
	err := g.stream(nil, &out, args...)
	return strings.TrimSuffix(out.text.String(), "\n"), err
}

// feed is run with input. That comes from a file, so git gets all of it even if we are killed.
func (g git) feed(input string, out io.Writer, args ...string) error {
	fd, err := unix.MemfdCreate("git-input", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "git-input")
	defer file.Close()
	if _, err := file.WriteAt([]byte(input), 0); err != nil {
		return err
	}
	return g.stream(file, out, args...)
}

// ask is run for a question that git answers with status 1 when the answer is "none".
func (g git) ask(args ...string) (string, error) {
	answer, err := g.run(args...)
	var exit *exec.ExitError
	if errors.As(err, &exit) && exit.ExitCode() == 1 {
		return "", nil
	}
	return answer, err
}

// Head is what is checked out. Branch is empty when detached, and Commit on an unborn branch.
type Head struct {
	Branch string `json:"branch,omitempty"`
	Commit string `json:"commit,omitempty"`
}

// refs is where HEAD and every direct ref point.
type refs struct {
	head   Head
	values map[string]string
}

func (g git) readRefs() (refs, error) {
	found := refs{values: map[string]string{}}
	list, err := g.run("for-each-ref", "--format=%(objectname) %(refname) %(symref)")
	if err != nil {
		return found, err
	}
	for line := range strings.Lines(list) {
		if fields := strings.Split(strings.TrimSuffix(line, "\n"), " "); len(fields) == 3 && fields[2] == "" {
			found.values[fields[1]] = fields[0]
		}
	}
	if found.head.Branch, err = g.ask("symbolic-ref", "--quiet", "HEAD"); err != nil {
		return found, err
	}
	if found.head.Branch != "" {
		found.head.Commit = found.values[found.head.Branch]
	} else {
		found.head.Commit, err = g.ask("rev-parse", "--quiet", "--verify", "HEAD")
	}
	return found, err
}
