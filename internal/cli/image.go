package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/stdio"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newImage() *cobra.Command {
	command := &cobra.Command{
		Use:   "image",
		Short: "Get, build, list and remove the images that `run --image` takes",
		Example: `  paddock image pull debian:12
  paddock run --image debian:12 -- make test`,
		// Without these, a misspelt subcommand would print the help and succeed.
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newImagePull(), newImageImport(), newImageBuild(), newImageInterpreter(), newImageStep(), newImageList(), newImageRemove())
	return command
}

// imageFlags are those of the commands that add an image.
type imageFlags struct {
	image.Request
	maxSize string
}

func (f *imageFlags) addTo(command *cobra.Command, reachesRegistry bool) *cobra.Command {
	set := command.Flags()
	set.StringVar(&f.Platform, "platform", "", "the `PLATFORM` to take, such as linux/386 (default: this machine's)")
	set.StringVar(&f.maxSize, "max-size", "", "the `SIZE` that it may unpack to (default: 64G, and 100 times its own)")
	set.BoolVar(&f.Options.SkipDevices, "skip-devices", false, "leave out the devices that some old images have, and do not refuse them")
	if reachesRegistry {
		set.BoolVar(&f.PlainHTTP, "plain-http", false, "also reach a registry without TLS that is not on loopback")
	}
	return command
}

// handOver has the companion take this process's place. It returns only if that fails.
func (s invocation) handOver(f *imageFlags) (err error) {
	if f.maxSize != "" {
		if f.Options.MaxSize, err = units.RAMInBytes(f.maxSize); err != nil || f.Options.MaxSize <= 0 {
			return fmt.Errorf("--max-size %s: write a size such as 100G", text.Line(f.maxSize))
		}
	}
	f.Store = image.In(s.Store.Folder)
	env := os.Environ()
	// A credential helper is looked for on PATH, and must not be the project's.
	if s.Host.CheckProject(s.Project) == nil {
		env = hostview.SetEnv(env, "PATH="+files.PathOutside(s.Project))
	}
	return becomeCompanion(companion.Name, image.Command, f.Request, env)
}

func (s invocation) absolute(path string) string {
	if path == "-" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.Folder, path)
}

func newImagePull() *cobra.Command {
	var flags imageFlags
	return flags.addTo(&cobra.Command{
		Use:   "pull [flags] NAME[:TAG|@DIGEST]",
		Short: "Get an image from a registry",
		Long:  "Get an image from a registry, with the credentials of `docker login` and through HTTPS_PROXY.",
		Args:  cobra.ExactArgs(1),
		RunE: invoked(func(s invocation, _ *cobra.Command, args []string) error {
			flags.Pull, flags.Name = true, args[0]
			return s.handOver(&flags)
		}),
	}, true)
}

func newImageImport() *cobra.Command {
	var flags imageFlags
	return flags.addTo(&cobra.Command{
		Use:   "import [flags] FILE|FOLDER|- [NAME[:TAG]]",
		Short: "Add an OCI layout, the output of `docker save`, or a system's files",
		Long: "Add an OCI layout, the output of `docker save`, or a system's files. Each can be a folder or a tar\n" +
			"archive, also with gzip, zstd, xz or bzip2. The name can be left out if the image has one.",
		Example: `  docker save legacy:7 | paddock image import -
  paddock image import rootfs.tar.xz legacy:7`,
		Args: cobra.RangeArgs(1, 2),
		RunE: invoked(func(s invocation, _ *cobra.Command, args []string) error {
			if args[0] == "" || args[0] == "-" && stdio.IsTerminal(os.Stdin) {
				return errors.New("name a file or a folder, or pipe an archive into `paddock image import -`")
			}
			flags.Import, flags.Name = s.absolute(args[0]), append(args, "")[1]
			return s.handOver(&flags)
		}),
	}, false)
}

type imageDescription struct {
	Name     string    `json:"name"`
	ID       string    `json:"id"`
	Digest   string    `json:"digest,omitempty"`
	Platform string    `json:"platform"`
	Layers   int       `json:"layers"`
	Size     int64     `json:"size"`
	Added    time.Time `json:"added"`
}

func newImageList() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List images",
		Args:    cobra.NoArgs,
		RunE: invoked(func(s invocation, _ *cobra.Command, _ []string) error {
			store, table := image.In(s.Store.Folder), tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			names, err := store.Names()
			if !asJSON {
				fmt.Fprintln(table, "NAME\tID\tPLATFORM\tLAYERS\tSIZE\tADDED")
			}
			for _, name := range names {
				found, loadErr := store.Load(name.ID)
				if err = errors.Join(err, loadErr); loadErr != nil {
					continue
				}
				d := imageDescription{name.Name, name.ID, cmp.Or(name.Digests...), "linux/" + found.Architecture, len(found.Layers), found.Size, name.Added}
				if asJSON {
					err = errors.Join(err, writeJSON(os.Stdout, d))
				} else {
					fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\t%s\n", text.Line(d.Name), image.Short(d.ID), text.Line(d.Platform), d.Layers, text.Size(d.Size), ago(d.Added))
				}
			}
			return errors.Join(table.Flush(), err)
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return command
}

func newImageRemove() *cobra.Command {
	return &cobra.Command{
		Use:               "rm NAME|ID...",
		Aliases:           []string{"remove"},
		Short:             "Remove images, and the layers that no other has",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: completeImage(),
		RunE: invoked(func(s invocation, _ *cobra.Command, args []string) error {
			store := image.In(s.Store.Folder)
			var errs []error
			for _, typed := range args {
				names, err := store.Remove(typed)
				var missing *image.MissingError
				if errors.As(err, &missing) {
					err = fmt.Errorf("there is no image %s; `paddock image ls` lists them", text.Line(typed))
				}
				if errs = append(errs, err); err == nil {
					for _, name := range names {
						say("removed %s", text.Line(name.Name))
					}
				}
			}
			swept, err := store.Sweep(false)
			if swept.Freed > 0 {
				say("freed %s", text.Size(swept.Freed))
			}
			if swept.Waits {
				say("some files are still in use by a sandbox, a pull or a build; `paddock gc` frees them afterwards")
			}
			return errors.Join(append(errs, err)...)
		}),
	}
}
