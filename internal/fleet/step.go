package fleet

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/hostview"
)

// Step is a step of a build, as E2B's clients send it.
type Step struct {
	Type string `json:"type"`
	// Args are, for COPY: source, target, user, mode. RUN: command, user. ENV: name, value, and so on. WORKDIR and USER: one.
	Args []string `json:"args"`
	// Hash names the upload that a COPY reads.
	Hash string `json:"filesHash"`
}

func (s Step) arg(i int) string {
	if i < len(s.Args) {
		return s.Args[i]
	}
	return ""
}

func (s Step) summary() string {
	if s.Type == "ENV" {
		return s.arg(0) + "=..."
	}
	return s.arg(0)
}

func (s Step) check() (err error) {
	switch s.Type {
	case "RUN":
		_, err = checkUser(cmp.Or(s.arg(1), Root))
	case "USER":
		_, err = checkUser(s.arg(0))
	case "COPY":
		if _, notOctal := strconv.ParseUint(cmp.Or(s.arg(3), "0"), 8, 12); notOctal != nil || s.arg(1) == "" || !isWord(s.Hash) {
			return errors.New("COPY needs a source, a target, the hash of an upload, and a mode, if any, in octal")
		}
	case "ENV":
		if len(s.Args)%2 != 0 || len(s.Args) > 2*mostVariables {
			return fmt.Errorf("ENV takes up to %d pairs of a name and a value", mostVariables)
		}
	case "WORKDIR":
	default:
		return fmt.Errorf("%.20q is not supported; the steps are RUN, COPY, ENV, WORKDIR and USER", s.Type)
	}
	if err == nil && s.arg(0) == "" {
		return fmt.Errorf("%s needs an argument", s.Type)
	}
	return err
}

// apply has the later steps see a setup.
func (b *builder) apply(setup Setup) {
	b.run.mutex.Lock()
	defer b.run.mutex.Unlock()
	setup.Env = merged(b.run.setup.Env, setup.Env)
	b.run.setup = setup
}

func (b *builder) take(ctx context.Context, step Step, setup *Setup) (err error) {
	defer func() {
		if b.apply(*setup); errors.As(err, new(*errand.Error)) {
			err = conflict("%v%s", err, b.hint(errors.Is(err, unix.EROFS)))
		}
	}()
	inFolder := func(typed string) string {
		if path.IsAbs(typed) || strings.HasPrefix(typed, "~") {
			return b.run.Resolve(setup.User, typed)
		}
		return path.Join(b.run.Resolve(setup.User, ""), typed)
	}
	switch step.Type {
	case "USER":
		setup.User = step.arg(0)
	case "WORKDIR":
		setup.Dir = inFolder(step.arg(0))
		if _, err := b.run.Errands().MakeFolder(ctx, setup.Dir); !errors.Is(err, unix.EEXIST) {
			return err
		}
	case "ENV":
		env := merged(setup.Env, nil)
		for i := 0; i < len(step.Args); i += 2 {
			env[step.Args[i]] = b.expand(step.Args[i+1], env)
			if err := CheckEnv(env); err != nil {
				return err
			}
		}
		setup.Env = env
	case "COPY":
		target := inFolder(step.arg(1))
		if strings.HasSuffix(step.arg(1), "/") {
			target += "/"
		}
		return b.copy(ctx, step, target)
	default:
		command, feed, err := b.run.shell(step.arg(1), step.arg(0))
		if err == nil {
			err = feed.Drain(ctx, b.hear)
		}
		if err == nil && command.Exited.Status != 0 {
			err = conflict("%.200q ended with status %d%s", step.arg(0), command.Exited.Status, b.hint(true))
		} else if err != nil && ctx.Err() == nil && command != nil {
			<-b.run.ended
			err = conflict("the build's sandbox was ended by its %s limit, or was stopped", b.run.outcome.Cause)
		}
		return err
	}
	return nil
}

func (b *builder) hint(mayBeReadOnly bool) string {
	if !mayBeReadOnly || b.run.Layered() {
		return ""
	}
	return "; note that only " + hostview.BareHome + " and /tmp can be written to, unless the base is an image and the isolation is container"
}

// expand replaces $NAME and ${NAME}, as a Dockerfile's ENV does. It stops doing so when the value is too long to be used.
func (b *builder) expand(value string, env map[string]string) string {
	size := 0
	return os.Expand(value, func(name string) string {
		if size > longestVariable {
			return ""
		}
		set, ok := env[name]
		if !ok {
			set = b.run.Getenv(name)
		}
		size += len(set)
		return set
	})
}

func (b *builder) copy(ctx context.Context, step Step, target string) error {
	file, err := os.Open(b.tenant.path("uploads", step.Hash))
	if err != nil {
		return conflict("the files of %.200q have not been uploaded", step.arg(0))
	}
	defer file.Close()
	buffered := bufio.NewReader(file)
	var archive io.Reader = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		if archive, err = gzip.NewReader(buffered); err != nil {
			return conflict("the uploaded files are damaged: %v", err)
		}
	}
	mode, _ := strconv.ParseUint(cmp.Or(step.arg(3), "0"), 8, 12)
	if err = b.run.Errands().Copy(ctx, step.arg(0), target, uint32(mode), archive); err != nil && ctx.Err() == nil && !errors.As(err, new(*errand.Error)) {
		return conflict("cannot copy the uploaded files: %v", err)
	}
	return err
}
