// Package command is the companion's side of `paddock image`.
package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/build"
	"github.com/paddock-sandbox/paddock/internal/image/source"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Run is image.Command. It takes the place of the paddock that the user started, and so speaks and exits as that.
func Run(args []string) error {
	var request image.Request
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &request) != nil {
		return errors.New("no request came")
	}
	// Package http logs there what a server sent out of turn.
	log.SetOutput(io.Discard)
	progress := &source.Progress{Out: os.Stderr, Terminal: term.IsTerminal(int(os.Stderr.Fd()))}
	if err := carryOut(request, progress); err != nil {
		progress.Say("%v", err)
		os.Exit(1)
	}
	return nil
}

func carryOut(request image.Request, progress *source.Progress) error {
	platforms, err := source.ParsePlatforms(request.Platform)
	if err == nil && request.Name != "" {
		_, _, err = source.ParseName(request.Name)
	}
	if err != nil {
		return err
	}
	writer, err := request.Store.Begin(request.Options)
	if err != nil {
		return err
	}
	getter := &source.Getter{Writer: writer, Platforms: platforms, PlainHTTP: request.PlainHTTP, Progress: progress}
	switch {
	case request.Pull:
		if _, err = getter.Pull(request.Name); err != nil {
			err = fmt.Errorf("cannot pull %s: %w", request.Name, err)
		}
	case request.Build != nil:
		err = build.Run(getter, *request.Build)
	default:
		if err = getter.Import(request.Import, request.Name); err != nil {
			err = fmt.Errorf("cannot import %s: %w", text.Path(request.Import), err)
		}
	}
	// The steps that a build has made stay, for its next try.
	if err == nil || request.Build != nil && !errors.Is(err, build.ErrNoBase) || errors.Is(err, source.ErrInterrupted) {
		writer.Close()
	} else {
		writer.Abandon()
	}
	return err
}
