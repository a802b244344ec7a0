package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/internal/agent"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/gitrepo"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/interpreter"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// stepCommand gives a command with those flags of run that mean something to a step of a build.
func stepCommand(run func(invocation, *runFlags, []string) error) *cobra.Command {
	return withoutFlags(runCommand(run), "changes", "workspace", "name", "agent", "publish", "image", "root", "report")
}

func withoutFlags(command *cobra.Command, names ...string) *cobra.Command {
	var kept []*pflag.Flag
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(names, flag.Name) {
			kept = append(kept, flag)
		}
	})
	command.ResetFlags()
	command.Flags().SortFlags, command.DisableFlagsInUseLine = false, false
	for _, flag := range kept {
		command.Flags().AddFlag(flag)
	}
	return command
}

// stepOptions goes by way of the flags, so that the administrator's ceiling has its say.
func (s invocation) stepOptions(flags runFlags, step image.Step) (sandbox.Options, error) {
	flags.agent = agent.None
	flags.settings = append(slices.Clone(flags.settings), typedSetting{policy.KeyRoot, "image build", "true"})
	if step.Image != "" {
		flags.settings = append(flags.settings, typedSetting{policy.KeyImage, "image build", step.Image})
	}
	options, err := s.options(&flags, step.Args)
	options.Folder, options.Policy.Workspace, options.Policy.Persist, options.Policy.Network.Publish = step.Dir, policy.Copy, nil, nil
	return options, err
}

func newImageBuild() *cobra.Command {
	var flags imageFlags
	var build image.Build
	command := stepCommand(func(s invocation, run *runFlags, args []string) error {
		return s.build(run, &flags, build, first(args))
	})
	command.Use, command.Short, command.Args = "build --tag NAME [flags] [FOLDER]", "Build an image from a Dockerfile", cobra.MaximumNArgs(1)
	command.Long = `Build an image from a Dockerfile with one stage.

Each RUN is a sandbox under the policy of the folder's project, and reaches only the hosts that
you allow. A step that has been made before comes from the cache.`
	command.Example = "  paddock image build --tag legacy --allow mirror.example.com ."
	set := command.Flags()
	set.Lookup("read").Usage = "let COPY take a hidden file of the folder, such as .env, at `PATH`"
	set.StringArrayVarP(&build.Tags, "tag", "t", nil, "a `NAME` for the image")
	set.StringVarP(&build.File, "file", "f", "", "the Dockerfile's `PATH`, or - (default: Dockerfile or Containerfile in the folder)")
	set.StringArrayVar(&build.Args, "build-arg", nil, "give an ARG a value: `NAME[=VALUE]`")
	set.BoolVar(&build.NoCache, "no-cache", false, "make every step again")
	return flags.addTo(command, true)
}

func (s invocation) build(run *runFlags, flags *imageFlags, build image.Build, folder string) error {
	if len(build.Tags) == 0 {
		return errors.New("name the image, as in `paddock image build --tag NAME`")
	}
	if build.Context = files.Resolve(s.absolute(cmp.Or(folder, "."))); !files.IsFolder(build.Context) {
		return fmt.Errorf("%s is no folder; name the one with the files to copy, and the Dockerfile with --file", text.Path(folder))
	}
	if s.Project = build.Context; s.Host.CheckProject(s.Project) == nil {
		if top, ok := gitrepo.FindTop(s.Project); ok && s.Host.CheckProject(top) == nil {
			s.Project = top
		}
	}
	// A mistake in the policy shows now, and not at the first RUN.
	options, err := s.stepOptions(*run, image.Step{Args: []string{"build"}})
	if err != nil {
		return err
	}
	if build.Step, err = stepArgs(run, s.Project); err != nil {
		return err
	}
	if err := s.PrepareBuild(&build, s.Project, options.Policy); err != nil {
		return err
	}
	build.File = s.absolute(cmp.Or(build.File, usualDockerfile(build.Context)))
	flags.Build = &build
	return s.handOver(flags)
}

func newImageInterpreter() *cobra.Command {
	var flags imageFlags
	var base string
	build := image.Build{Tags: []string{interpreter.Template}}
	command := stepCommand(func(s invocation, run *runFlags, _ []string) error {
		folder := filepath.Join(s.Host.CacheHome, "paddock", interpreter.Template)
		if err := cmp.Or(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "Dockerfile"), []byte(interpreter.Dockerfile), 0o600)); err != nil {
			return err
		}
		if !slices.ContainsFunc(run.settings, func(t typedSetting) bool { return t.key == policy.KeyAllow || t.key == policy.KeyMode }) {
			run.settings = append(run.settings, typedSetting{policy.KeyMode, "--network", string(policy.ModePublic)})
		}
		if base != "" {
			build.Args = []string{"BASE=" + base}
		}
		return s.build(run, &flags, build, folder)
	})
	command.Use, command.Short, command.Args = "interpreter [flags]", "Build the code interpreter's template, for `paddock serve`", cobra.NoArgs
	command.Long = `Build the image ` + interpreter.Template + `: Python with IPython, pandas, matplotlib and more, and Node.

Its steps can reach any public HTTPS host, unless you name hosts with --allow.`
	command.Example = `  paddock image interpreter
  paddock image interpreter --from my-python --allow mirror.example.com --env PIP_INDEX_URL=https://mirror.example.com/simple`
	command.Flags().StringVar(&base, "from", "", "the `IMAGE` to start from, with Python and pip, and with Node or apt (default: python:3.13)")
	command.Flags().BoolVar(&build.NoCache, "no-cache", false, "make every step again")
	return flags.addTo(command, true)
}

func usualDockerfile(folder string) string {
	for _, name := range []string{"Dockerfile", "dockerfile", "Containerfile"} {
		if path := filepath.Join(folder, name); files.Exists(path) {
			return path
		}
	}
	return filepath.Join(folder, "Dockerfile")
}

func stepArgs(flags *runFlags, project string) ([]string, error) {
	self, err := os.Executable()
	args := []string{self, "image", "step"}
	for _, path := range flags.policies {
		args = append(args, "--policy="+path)
	}
	for _, typed := range flags.settings {
		args = append(args, typed.flag+"="+typed.value)
	}
	return append(args, project), err
}

// newImageStep is what the companion starts for each RUN.
func newImageStep() *cobra.Command {
	command := stepCommand(invocation.runStep)
	command.Use, command.Hidden, command.Args = "step PROJECT", true, cobra.ExactArgs(1)
	return command
}

func (s invocation) runStep(flags *runFlags, args []string) error {
	var step image.Step
	if json.Unmarshal([]byte(os.Getenv(image.StepVariable)), &step) != nil || len(step.Args) == 0 || step.Image == "" {
		return errors.New("this command is for `paddock image build` only")
	}
	syscall.CloseOnExec(image.StepOutput)
	s.Project = args[0]
	options, err := s.stepOptions(*flags, step)
	if err != nil {
		return err
	}
	options.Step = &sandbox.Step{Env: step.Env, Layer: os.NewFile(image.StepOutput, "the layer")}
	signals := catchSignals()
	box, err := s.Create(options)
	if err != nil {
		return err
	}
	outcome, err := s.supervise(box, signals)
	sayRefused(outcome.Network)
	sayDenied(box.Denied(), box.Name)
	ended(box.Record, outcome.End, outcome.Flags, outcome.Strikes)
	return cmp.Or(err, error(exitStatus(outcome.Status)))
}
