// Package build makes an image from a Dockerfile with one stage. Only the companion links it: for each RUN it
// starts paddock, which runs the command in a sandbox and hands back the layer that it made.
package build

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/source"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// maxFile bounds a Dockerfile and its list of what to ignore.
const maxFile = 1 << 20

// ErrNoBase is in the error for a FROM that could not be pulled.
var ErrNoBase = errors.New("cannot be pulled")

type builder struct {
	*source.Getter
	image.Build
	context *context
	words   *shell.Lex
	escape  rune
	config  v1.ConfigFile
	// global are the arguments from before FROM and args those from after, as NAME=VALUE. declared has all their names.
	global, args, declared []string
	started                bool
	said                   map[string]bool
}

// Run builds an image, and names it.
func Run(getter *source.Getter, request image.Build) (err error) {
	names := make([]image.Name, len(request.Tags))
	for i, tag := range request.Tags {
		if names[i], err = source.ParseTag(tag); err != nil {
			return err
		}
	}
	data, err := readDockerfile(request.File)
	if err != nil {
		return err
	}
	label := text.Path(filepath.Base(request.File))
	list, escape, err := parse(label, data)
	if err != nil {
		return err
	}
	b := &builder{Getter: getter, Build: request, words: shell.NewLex(escape), escape: escape, said: map[string]bool{}}
	if b.context, err = openContext(request); err != nil {
		return err
	}
	defer b.context.Close()
	for _, prefix := range []string{"TARGET", "BUILD"} {
		architecture := b.Platforms[0].Architecture
		b.global = append(b.global, prefix+"OS=linux", prefix+"ARCH="+architecture, prefix+"PLATFORM=linux/"+architecture)
	}
	for n, i := range list {
		const longest = 100
		b.Progress.Say("step %d of %d: %s", n+1, len(list), text.Clip(text.Line(i.written), longest))
		if err := b.carryOut(i); err != nil {
			return fmt.Errorf("%s:%d: %w", label, i.line, err)
		}
	}
	for _, arg := range request.Args {
		if name, _, _ := strings.Cut(arg, "="); !slices.Contains(b.declared, name) {
			b.Progress.Say("--build-arg %s had no effect: there is no ARG of that name", text.Line(name))
		}
	}
	config, err := json.Marshal(b.config)
	if err == nil {
		_, err = b.Finish(config, nil, names...)
	}
	return err
}

func readDockerfile(path string) ([]byte, error) {
	if path != "-" {
		data, err := files.Read(path, maxFile)
		if files.Missing(err) {
			return nil, fmt.Errorf("there is no %s; --file names another Dockerfile", text.Path(path))
		}
		return data, err
	}
	data, err := io.ReadAll(io.LimitReader(os.Stdin, maxFile+1))
	if len(data) > maxFile {
		return nil, fmt.Errorf("the Dockerfile is larger than the limit of %s", text.Size(maxFile))
	}
	return data, err
}

func (b *builder) sayOnce(message string) {
	if !b.said[message] {
		b.said[message] = true
		b.Progress.Say("%s", message)
	}
}

// variables are those that an instruction sees. ENV beats ARG.
func (b *builder) variables() []string {
	if !b.started {
		return b.global
	}
	return hostview.SetEnv(b.args, b.config.Config.Env...)
}

func (b *builder) expand(words ...string) ([]string, error) {
	expanded := make([]string, len(words))
	for n, word := range words {
		var err error
		if expanded[n], _, err = b.words.ProcessWord(word, shell.EnvsFromSlice(b.variables())); err != nil {
			return nil, errors.New(text.Line(err.Error()))
		}
	}
	return expanded, nil
}

func (b *builder) carryOut(i instruction) error {
	settings := &b.config.Config
	switch i.word {
	case "RUN":
		return b.run(i)
	case "COPY", "ADD":
		return b.copy(i)
	case "ARG":
		return b.declare(i.args)
	case "SHELL":
		settings.Shell = i.args
		return nil
	case "FROM", "ENV", "USER", "WORKDIR":
	default:
		return nil
	}
	args, err := b.expand(append(i.args, i.flags["platform"])...)
	if err != nil {
		return err
	}
	switch i.word {
	case "FROM":
		return b.start(args[0], args[len(args)-1])
	case "ENV":
		// Each is a name, a value, and what stood between them.
		for ; len(args) >= 3; args = args[3:] {
			settings.Env = hostview.SetEnv(settings.Env, args[0]+"="+args[1])
		}
	case "USER":
		settings.User = args[0]
	case "WORKDIR":
		settings.WorkingDir = b.inImage(args[0])
		return b.makeWorkingDir()
	}
	return nil
}

func (b *builder) inImage(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", b.config.Config.WorkingDir, name)
}

func valueIn(list []string, name string) (value string, found bool) {
	for _, entry := range list {
		if entry == name {
			value, found = os.LookupEnv(name)
		} else if rest, ok := strings.CutPrefix(entry, name+"="); ok {
			value, found = rest, true
		}
	}
	return value, found
}

func (b *builder) declare(args []string) error {
	for _, arg := range args {
		name, usual, hasUsual := strings.Cut(arg, "=")
		b.declared = append(b.declared, name)
		value, found := valueIn(b.Args, name)
		if !found && hasUsual {
			expanded, err := b.expand(usual)
			if err != nil {
				return err
			}
			value, found = expanded[0], true
		} else if !found {
			value, found = valueIn(b.global, name)
		}
		if found && b.started {
			b.args = hostview.SetEnv(b.args, name+"="+value)
		} else if found {
			b.global = hostview.SetEnv(b.global, name+"="+value)
		}
	}
	return nil
}

func (b *builder) start(from, platform string) (err error) {
	if b.started = true; platform != "" {
		if b.Platforms, err = source.ParsePlatforms(platform); err != nil {
			return err
		}
	}
	b.config = v1.ConfigFile{OS: "linux", Architecture: b.Platforms[0].Architecture, RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{}}}
	if from == "" {
		return errors.New("the image's name is empty once its variables are filled in; give them values with --build-arg")
	}
	if !strings.EqualFold(from, "scratch") {
		if err := b.startFrom(from); err != nil {
			return err
		}
	}
	if _, found := valueIn(b.config.Config.Env, "PATH"); !found {
		b.config.Config.Env = append(b.config.Config.Env, "PATH="+image.UsualPath)
	}
	return nil
}

func (b *builder) startFrom(name string) error {
	base, err := b.Open(name)
	if err == nil {
		defer base.Close()
	}
	var missing *image.MissingError
	if errors.As(err, &missing) || err == nil && !slices.ContainsFunc(b.Platforms, func(p v1.Platform) bool { return p.Architecture == base.Architecture }) {
		if base, err = b.Pull(name); err != nil {
			return fmt.Errorf("the image %s is not here, and %w: %w", text.Line(name), ErrNoBase, err)
		}
	}
	if err != nil {
		return err
	}
	data, err := base.Config()
	var config v1.ConfigFile
	if err := cmp.Or(err, json.Unmarshal(data, &config)); err != nil {
		return fmt.Errorf("the configuration of %s: %w", base.Name, err)
	}
	if len(config.Config.OnBuild) > 0 {
		return fmt.Errorf("%s has ONBUILD instructions, which are not supported; build on the image that it was made from", base.Name)
	}
	config.Config.Env = base.Env
	b.config.Architecture, b.config.Config, b.config.RootFS = base.Architecture, config.Config, config.RootFS
	return nil
}

// interim gives the image as it is so far.
func (b *builder) interim() (*image.Image, error) {
	config, err := json.Marshal(struct {
		v1.ConfigFile
		Comment string `json:"comment"`
	}{b.config, image.InterimComment})
	if err != nil {
		return nil, err
	}
	return b.Commit(config)
}

// addLayer makes a step's layer, unless that step has been made on the same layers before. about is all else that it depends on.
func (b *builder) addLayer(about any, produce func() (*image.Unpacked, error)) error {
	// Raise the number when a step comes to give another layer than it did.
	described, err := json.Marshal([]any{1, b.config.RootFS.DiffIDs, about})
	if err != nil {
		return err
	}
	step := image.DigestOf(described)
	layer, cached := b.Writer.Step(step)
	if cached && !b.NoCache {
		b.Progress.Say("from the cache")
	} else {
		unpacked, err := produce()
		if err != nil {
			return err
		}
		if err := unpacked.Keep(); err != nil {
			return err
		}
		layer = unpacked.Digest
		if err := b.NoteStep(step, layer); err != nil {
			return err
		}
	}
	digest, err := v1.NewHash(layer)
	b.config.RootFS.DiffIDs = append(b.config.RootFS.DiffIDs, digest)
	return err
}

func account(in *image.Image, user string) (image.Account, error) {
	found, known := in.Account(user)
	if !known {
		return found, fmt.Errorf("the image has no user or group %s; add it with RUN, or write numbers", text.Line(user))
	}
	return found, nil
}
