package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/tenant"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newKey() *cobra.Command {
	command := &cobra.Command{
		Use:   "key",
		Short: "Add, change and remove the API keys of `paddock serve`",
		Long: `Add, change and remove the API keys of ` + "`paddock serve`" + `.

Each key is a tenant, which sees nothing of any other. A server that runs follows each change at once.`,
		Example: "  paddock key add acme --policy acme.toml --isolation gvisor --sandboxes 50",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newKeyAdd(), newKeySet(), newKeyList(), newKeyRotate(), newKeyRemove())
	return command
}

func (s invocation) keys() tenant.Store { return tenant.In(s.Store.Folder) }

func oneKey(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("name one key; `paddock key ls` lists them")
	}
	return nil
}

// sizeFlag is a pflag.Value.
type sizeFlag int64

func (f *sizeFlag) String() string { return text.Size(int64(*f)) }
func (*sizeFlag) Type() string     { return "SIZE" }

func (f *sizeFlag) Set(typed string) error {
	size, err := units.RAMInBytes(typed)
	if *f = sizeFlag(size); err != nil {
		return errors.New("write a size such as 20G")
	}
	return nil
}

func addQuotaFlags(set *pflag.FlagSet, g *tenant.Grant) {
	set.IntVar(&g.Pool, "pool", g.Pool, "how many sandboxes wait, of each template that has been used in the last 10 minutes")
	set.StringArrayVar(&g.Warm, "warm", g.Warm, "a `TEMPLATE` whose pool is always filled")
	set.Var((*sizeFlag)(&g.Storage), "storage", "the most that templates, snapshots and paused sandboxes can take")
	set.IntVar(&g.Rate, "rate", g.Rate, "requests a second; twice as many can come at once")
}

func addGrantFlags(set *pflag.FlagSet, g *tenant.Grant) {
	set.SortFlags = false
	set.StringVar(&g.Policy, "policy", "", "the `FILE` with the most that its sandboxes get; without one they reach no network")
	set.StringVar(&g.Isolation, "isolation", "", "the `KIND` of boundary: container (default), gvisor, microvm or docker")
	set.BoolVar(&g.Host, "host", false, "let it use this machine's system and your toolchains, read-only")
	set.StringArrayVar(&g.Images, "image", nil, "let it use and pull the images whose names match `PATTERN`, such as 'python' or 'registry.example.com/team/*'")
	set.BoolVar(&g.Approves, "approves", false, "let it answer its own sandboxes' requests")
	set.IntVar(&g.Sandboxes, "sandboxes", g.Sandboxes, "how many it can have at once")
	addQuotaFlags(set, g)
}

// checkGrant finds now what would fail each of the key's sandboxes.
func (s invocation) checkGrant(g tenant.Grant, flags []tenant.Flag) error {
	const mostPool, most = 1000, 1_000_000
	for flag, n := range map[string]struct{ value, least, most int }{"sandboxes": {g.Sandboxes, 0, most}, "rate": {g.Rate, 1, most}, "pool": {g.Pool, 0, mostPool}} {
		if n.value < n.least || n.value > n.most {
			return fmt.Errorf("--%s is from %d to %d", flag, n.least, n.most)
		}
	}
	if len(g.Warm) > 0 && g.Pool == 0 {
		return errors.New("--warm needs a --pool of 1 or more")
	}
	for _, pattern := range g.Images {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("--image %s: %w", text.Line(pattern), err)
		}
	}
	p, err := g.Ceiling(s.Manager, flags)
	if err != nil {
		return err
	}
	boundary, err := s.Isolation(p, sandbox.NoProject)
	if err == nil {
		_, err = boundary.Check()
	}
	return err
}

func (s invocation) changeGrant(name string, edit func(*tenant.Key) error) error {
	if strings.EqualFold(name, tenant.First) {
		return fmt.Errorf("the key %s takes its settings from the flags of `paddock serve`; `paddock key rotate %[1]s` gives it a new secret", tenant.First)
	}
	return s.keys().Change(name, func(key *tenant.Key) error {
		if err := edit(key); err != nil {
			return err
		}
		if key.Policy != "" {
			key.Policy = s.absolute(key.Policy)
		}
		return s.checkGrant(key.Grant, nil)
	})
}

func printSecret(name, secret string) {
	say("this is the key %s; it is not stored, and cannot be shown again", name)
	fmt.Println(secret)
}

func newKeyAdd() *cobra.Command {
	grant := tenant.Grant{Sandboxes: 20, Storage: 20 << 30, Rate: 200}
	command := &cobra.Command{Use: "add NAME", Short: "Make a key, and print it", Args: oneKey}
	command.RunE = invoked(func(s invocation, _ *cobra.Command, args []string) error {
		var secret string
		err := s.changeGrant(args[0], func(key *tenant.Key) error {
			if key.ID != "" {
				return fmt.Errorf("there is a key named %s; `paddock key set` changes it, and `paddock key rotate` gives it a new secret", key.Name)
			}
			key.Grant, secret = grant, key.NewSecret()
			return nil
		})
		if err == nil {
			printSecret(args[0], secret)
		}
		return err
	})
	addGrantFlags(command.Flags(), &grant)
	return command
}

func newKeySet() *cobra.Command {
	command := &cobra.Command{Use: "set NAME", Short: "Change what a key may do; what you do not name stays", Args: oneKey}
	command.RunE = invoked(func(s invocation, command *cobra.Command, args []string) error {
		return s.changeGrant(args[0], func(key *tenant.Key) (err error) {
			if key.ID == "" {
				_, err = s.keys().Load(args[0])
				return err
			}
			stored, over := key.Grant, pflag.NewFlagSet("", pflag.ContinueOnError)
			// Defining the flags sets their defaults.
			addGrantFlags(over, &key.Grant)
			key.Grant = stored
			command.Flags().Visit(func(flag *pflag.Flag) {
				if list, isList := flag.Value.(pflag.SliceValue); isList {
					err = cmp.Or(err, over.Lookup(flag.Name).Value.(pflag.SliceValue).Replace(withoutEmpty(list.GetSlice())))
				} else {
					err = cmp.Or(err, over.Set(flag.Name, flag.Value.String()))
				}
			})
			return err
		})
	})
	addGrantFlags(command.Flags(), &tenant.Grant{})
	return command
}

func withoutEmpty(list []string) []string { return strings.Fields(strings.Join(list, " ")) }

func newKeyRotate() *cobra.Command {
	return &cobra.Command{
		Use: "rotate NAME", Short: "Give a key a new secret, and print it; its sandboxes and templates stay", Args: oneKey,
		RunE: invoked(func(s invocation, _ *cobra.Command, args []string) error {
			var secret string
			err := s.keys().Change(args[0], func(key *tenant.Key) (err error) {
				if secret = key.NewSecret(); key.ID == "" {
					_, err = s.keys().Load(args[0])
				}
				return err
			})
			if err == nil {
				printSecret(args[0], secret)
			}
			return err
		}),
	}
}

func newKeyRemove() *cobra.Command {
	return &cobra.Command{
		Use: "rm NAME", Short: "Remove a key, with its sandboxes, templates and snapshots; its records stay", Args: oneKey,
		RunE: invoked(func(s invocation, _ *cobra.Command, args []string) error { return s.keys().Remove(args[0]) }),
	}
}

func newKeyList() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{Use: "ls", Short: "List the keys", Args: cobra.NoArgs}
	command.RunE = invoked(func(s invocation, _ *cobra.Command, _ []string) error {
		keys, err := s.keys().List()
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		if !asJSON {
			fmt.Fprintln(table, "NAME\tSANDBOXES\tSTORAGE\tRATE\tISOLATION\tHOST\tIMAGES\tPOLICY")
		}
		for _, key := range keys {
			switch {
			case asJSON:
				err = errors.Join(err, writeJSON(os.Stdout, struct {
					Name    string    `json:"name"`
					Created time.Time `json:"created"`
					tenant.Grant
				}{key.Name, key.Created, key.Grant}))
			default:
				fmt.Fprintf(table, "%s\t%d\t%s\t%d\t%s\t%t\t%s\t%s\n", key.Name, key.Sandboxes, text.Size(key.Storage), key.Rate,
					cmp.Or(key.Isolation, "-"), key.Host, text.Line(cmp.Or(strings.Join(key.Images, ","), "-")), text.Path(cmp.Or(key.Policy, "-")))
			}
		}
		return errors.Join(err, table.Flush())
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return command
}
