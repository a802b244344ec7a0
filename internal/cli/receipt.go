package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/text"
)

func newReceipt() *cobra.Command {
	var asJSON, key bool
	var export string
	command := &cobra.Command{
		Use:               "receipt [SANDBOX | DIR]",
		ValidArgsFunction: completeRecorded(),
		Short:             "Show the signed receipt of a sandbox, or export it for an auditor",
		Args:              cobra.MaximumNArgs(1),
		RunE: invoked(func(s invocation, command *cobra.Command, args []string) error {
			switch {
			case key && len(args) > 0:
				return errors.New("--key prints the one key of all your sandboxes, and takes no argument; to check with a key, use `paddock verify --key FILE`")
			case key:
				return s.printKey()
			case command.Flags().Changed("export") && export == "":
				return errors.New("--export is empty; name a new folder")
			}
			evidence, err := s.evidence(first(args))
			if err != nil {
				return err
			}
			return s.Holding(evidence, func() error { return s.receipt(evidence, asJSON, export) })
		}),
	}
	set := command.Flags()
	set.BoolVar(&asJSON, "json", false, "print the DSSE envelope")
	set.StringVar(&export, "export", "", "write the receipt, the record and the public key to this `folder`")
	set.BoolVar(&key, "key", false, "print your public key as PEM")
	command.MarkFlagsMutuallyExclusive("json", "export", "key")
	return command
}

func (s invocation) printKey() error {
	key, err := audit.LoadOrMakeKey(s.Store.SigningKey())
	if err == nil {
		_, err = os.Stdout.Write(key.Public().PEM())
	}
	return err
}

func (s invocation) receipt(evidence sandbox.Evidence, asJSON bool, export string) error {
	receipt, err := audit.ReadReceipt(evidence.Folder)
	switch {
	case evidence.Running():
		return fmt.Errorf("the sandbox %s is still running, and gets its receipt when it ends", evidence.Name)
	case files.Missing(err):
		return fmt.Errorf("%s has no receipt; see `paddock verify %[1]s`", evidence.Name)
	case err != nil:
		return err
	case asJSON:
		_, err := fmt.Print(text.Block(strings.ReplaceAll(strings.TrimPrefix(string(receipt.Envelope), "\ufeff"), "\r", "")))
		return err
	}
	key, err := s.ChooseKey(evidence, "")
	if export != "" {
		if err != nil || !receipt.SignedBy(key.PublicKey) {
			return exportEvidence(evidence, export, nil, receipt.KeyID)
		}
		return exportEvidence(evidence, export, &key.PublicKey, key.ID())
	}
	signature := fmt.Sprintf("by your own key, %.16s; `paddock verify %s` checks the record too", receipt.KeyID, evidence.Name)
	switch {
	case err != nil || key.Doubt != "" || receipt.KeyID != key.ID() && !receipt.SignedBy(key.PublicKey):
		signature = fmt.Sprintf("NOT CHECKED: it names the key %.16s, which is not yours; use `paddock verify %s --key FILE`", receipt.KeyID, evidence.Name)
	case !receipt.SignedBy(key.PublicKey):
		return fmt.Errorf("the receipt of %s does not match its signature; see `paddock verify %[1]s`", evidence.Name)
	}
	return printAccount(receipt.Predicate, signature)
}

func exportEvidence(evidence sandbox.Evidence, to string, key *audit.PublicKey, keyID string) error {
	if err := audit.Export(evidence.Folder, to, key); err != nil {
		return err
	}
	if key == nil {
		say("no key here matches the receipt's signature, so the export has no %s; see `paddock verify %s`", audit.KeyFile, evidence.Name)
	}
	say("exported to %s; to check it anywhere: paddock verify %s --key KEY, with the key (%.16s) handed over by another way", to, text.ShellWord(to), text.Line(keyID))
	return nil
}

func printAccount(a audit.Account, signature string) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	row := func(label string, lines ...string) {
		for _, line := range lines {
			fmt.Fprintf(table, "%s\t%s\n", label, text.Line(line))
			label = ""
		}
	}
	events := func(label string, list []audit.Event) {
		for _, e := range list {
			// Its line in the record has the paths.
			if e.Count > 0 && e.Kind != audit.Loss {
				e.Paths = text.Convert[text.Raw](strings.Fields(text.Count(int(e.Count), "path")))
			}
			row(label, strings.Join(strings.Fields(string(audit.AppendReadable(nil, &e))), " "))
			label = ""
		}
	}
	moment := func(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }
	row("Sandbox", strings.TrimSuffix(a.Sandbox+" "+a.Name, " "+a.Sandbox))
	row("Command", audit.QuoteWords(a.Command))
	row("Project", string(a.Project))
	row("Base commit", cmp.Or(a.BaseCommit, "none known"))
	row("Started", moment(a.Started)+" by "+a.User)
	row("Ended", fmt.Sprintf("%s: %s, status %d", moment(a.Ended), a.Cause, a.Status))
	if a.Recovery != nil {
		row("Crashed", a.Recovery.Reason)
	}
	row("Isolation", a.Isolation+", workspace "+a.Workspace)
	if a.Image == audit.HostRoot && a.Isolation == policy.Wasm {
		a.Image = "none: a module runs on no system"
	} else if a.Image == audit.HostRoot {
		a.Image = "none: the host's own programs, which no digest covers"
	}
	row("Image", a.Image)
	var controls []string
	for _, finding := range a.Controls {
		controls = append(controls, strings.TrimSpace(fmt.Sprintf("%-10s  %-8s  %s", finding.Name, finding.Grade, finding.Evidence)))
	}
	row("Controls", controls...)
	row("Policy", strings.Split("sha256:"+a.PolicyDigest+"\n"+strings.TrimSpace(a.Policy), "\n")...)
	row("Record", fmt.Sprintf("%s, %d lost; the last line has sha256:%s", text.Count(int(a.Record.Lines), "event"), a.Lost, a.Record.Hash))
	events("Losses", a.Losses)
	row("Steps", fmt.Sprintf("%d refused; of those put to a person, %d approved and %d not", a.Refusals, a.Approved, a.Declined))
	events("Answers", a.Approvals)
	events("Limits", a.Limits)
	events("Flags", a.Flags)
	if a.Workspace == "direct" {
		row("Changes", "not known: they went straight to the project")
	} else {
		row("Changes", fmt.Sprintf("%d, sha256:%s", a.Changes, a.ChangesDigest))
	}
	events("Reviews", a.Reviews)
	row("Signed", signature)
	return table.Flush()
}
