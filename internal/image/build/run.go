package build

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"slices"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func (b *builder) run(i instruction) error {
	base, err := b.interim()
	if err != nil {
		return err
	}
	settings := b.config.Config
	user, err := account(base, settings.User)
	if err != nil {
		return err
	}
	step := image.Step{Args: i.args, Dir: b.inImage("."), Env: hostview.SetEnv([]string{"HOME=" + user.Home}, b.variables()...)}
	if !i.isList {
		step.Args = []string{"/bin/sh", "-c", i.script()}
		if len(settings.Shell) > 0 {
			step.Args = append(slices.Clone(settings.Shell), i.script())
		}
	}
	if _, mounts := i.flags["mount"]; mounts {
		b.sayOnce("a cache is not mounted: what the step writes there stays in the image")
	}
	return b.addLayer([]any{"RUN", step, user, b.Surroundings}, func() (*image.Unpacked, error) {
		if user.UID != 0 {
			b.sayOnce(fmt.Sprintf("steps run as root; the files that they make are given to %s", text.Line(user.Name)))
		}
		step.Image = base.ID
		return b.runStep(step, func(header *tar.Header) bool {
			name := path.Join("/", header.Name)
			if user.Owner != (files.Owner{}) && header.Uid == 0 && header.Gid == 0 {
				if _, existed := base.Find(name); !existed {
					header.Uid, header.Gid = user.UID, user.GID
				}
			}
			return !hostview.IsOfStep(name)
		})
	})
}

func (b *builder) runStep(step image.Step, keep func(*tar.Header) bool) (*image.Unpacked, error) {
	described, err := json.Marshal(step)
	if err != nil {
		return nil, err
	}
	layer, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer layer.Close()
	command := exec.Command(b.Build.Step[0], b.Build.Step[1:]...)
	command.Env = append(os.Environ(), image.StepVariable+"="+string(described))
	command.Stdout, command.Stderr, command.ExtraFiles = os.Stdout, os.Stderr, []*os.File{theirs}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	// The step ends its sandbox in good order, and then we end.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer close(signals)
	defer signal.Stop(signals)
	if err := errors.Join(command.Start(), theirs.Close()); err != nil {
		return nil, err
	}
	go func() {
		for received := range signals {
			_ = command.Process.Signal(received)
		}
	}()
	unpacked, err := b.Receive(func(to io.Writer) error { return archive.Rewrite(to, layer, keep) })
	// The rest of a refused layer can be of any size.
	_ = layer.Close()
	ended := command.Wait()
	var exit *exec.ExitError
	if errors.As(ended, &exit) && (err == nil || errors.Is(err, io.ErrUnexpectedEOF)) {
		return nil, fmt.Errorf("the step ended with %s; those before it are cached", exit.ProcessState)
	}
	return unpacked, cmp.Or(err, ended)
}
