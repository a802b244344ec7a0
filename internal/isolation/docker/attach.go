package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
)

// attachment is the engine's program while it carries a container's standard streams, and the link over them.
type attachment struct {
	link   *remote.Link
	kill   context.CancelFunc
	exited chan struct{}
}

// attach runs a container, and returns when its process 1 has taken the setup. The caller removes it, also after an error.
func (e engine) attach(args []string, s setup) (*attachment, error) {
	theirInput, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	output, theirOutput, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, theirInput.Close(), input.Close())
	}
	ctx, kill := context.WithCancel(context.Background())
	a, bytes := &attachment{kill: kill, exited: make(chan struct{})}, channel.Duplex{ReadCloser: output, WriteCloser: input}
	command, said := e.command(ctx, args...)
	command.Stdin, command.Stdout = theirInput, theirOutput
	err = command.Start()
	if channel.CloseAll([]*os.File{theirInput, theirOutput}); err != nil {
		kill()
		return nil, errors.Join(err, bytes.Close())
	}
	go func() {
		_ = command.Wait()
		close(a.exited)
	}()
	if a.link, err = remote.Connect(bytes, s, 0); err != nil {
		if a.await(); said.String() != "" && errors.Is(err, remote.ErrEnded) {
			err = errors.New(said.String())
		} else if said.String() != "" {
			err = fmt.Errorf("%w: %s", err, said)
		}
		return nil, fmt.Errorf("the container did not start under %s: %w", e, err)
	}
	return a, nil
}

// await returns when the program has ended, which it does with the container's process 1.
func (a *attachment) await() {
	const patience = 5 * time.Second
	defer a.kill()
	defer time.AfterFunc(patience, a.kill).Stop()
	<-a.exited
}

// close ends the program at once.
func (a *attachment) close() {
	a.kill()
	_ = a.link.Close()
	<-a.exited
}
