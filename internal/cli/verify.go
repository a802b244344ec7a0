package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// The exit statuses of verify.
const (
	statusTampered   = 3
	statusIncomplete = 4
	statusUnproven   = 5
)

func newVerify() *cobra.Command {
	var keyFile string
	command := &cobra.Command{
		Use:   "verify [SANDBOX | DIR]",
		Short: "Check that a record, its receipt and the kept changes are as they were signed",
		Long: `Check that a record, its receipt and the kept changes are as they were signed.

The exit status is 0 if they are intact and complete; 3 if anything was tampered with; 4 if they
are intact, but the run crashed or lost events; 5 if no key that you trust vouches for them.`,
		Args: cobra.MaximumNArgs(1),
		RunE: invoked(func(s invocation, command *cobra.Command, args []string) error {
			if command.Flags().Changed("key") && keyFile == "" {
				return errors.New("--key is empty; name the file of the public key")
			}
			evidence, err := s.evidence(first(args))
			if err != nil {
				return err
			}
			return s.Holding(evidence, func() error { return s.verify(evidence, keyFile) })
		}),
	}
	command.Flags().StringVar(&keyFile, "key", "", "trust the public key in this `file`, in place of your own")
	return command
}

// chosenKey is the key that evidence is checked with. doubt says why it proves nothing, if so.
type chosenKey struct {
	audit.PublicKey
	origin, doubt string
}

// errNoKey says that there is nothing to check a signature with.
var errNoKey = errors.New("there is no key to check the receipt with; get the signer's with `paddock receipt --key`, and give it with --key")

func (s invocation) chooseKey(evidence sandbox.Evidence, keyFile string) (chosenKey, error) {
	if keyFile != "" {
		key, err := audit.ReadPublicKey(keyFile)
		return chosenKey{PublicKey: key, origin: "from " + keyFile}, err
	}
	own, err := s.PublicKey()
	receipt, _ := audit.ReadReceipt(evidence.Folder)
	// What is in our own state must be signed by us.
	if err == nil && (evidence.ID != "" || receipt == nil || receipt.KeyID == own.ID() || receipt.SignedBy(own)) {
		return chosenKey{PublicKey: own, origin: "your own"}, nil
	}
	if err != nil && !files.Missing(err) {
		return chosenKey{}, err
	}
	beside := filepath.Join(evidence.Folder, audit.KeyFile)
	key, err := audit.ReadPublicKey(beside)
	if files.Missing(err) {
		err = errNoKey
	}
	return chosenKey{key, "from " + beside, "the key only lies beside the receipt, so anybody could have made both; " +
		"get the signer's with `paddock receipt --key`, and give it with --key"}, err
}

func (s invocation) verify(evidence sandbox.Evidence, keyFile string) error {
	conclude := func(status int, verdict string, lines ...string) error {
		fmt.Println(text.Line(evidence.Name) + ": " + verdict)
		for _, line := range lines {
			fmt.Println("  " + text.Line(line))
		}
		return exitStatus(status)
	}
	if evidence.Running() {
		return conclude(statusUnproven, "unproven", "it is still running, and gets its receipt when it ends")
	}
	key, err := s.chooseKey(evidence, keyFile)
	var verified sandbox.Verified
	if err == nil {
		verified, err = evidence.Verify(key.PublicKey)
	}
	var tampered *audit.TamperedError
	switch {
	case errors.Is(err, audit.ErrOtherKey):
		return conclude(statusTampered, "TAMPERED", err.Error(), "if the signer had that key before, and you trust it, give it with --key")
	case errors.As(err, &tampered):
		return conclude(statusTampered, "TAMPERED", tampered.How)
	case errors.Is(err, audit.ErrUnsigned):
		return conclude(statusUnproven, "unproven", "the chain is whole, but has no end and no receipt: the run crashed and was not signed afterwards, or both were removed")
	case errors.Is(err, errNoKey):
		return conclude(statusUnproven, "unproven", err.Error())
	case err != nil:
		return err
	}
	facts := append(verified.Gaps, describeVerified(verified, key)...)
	switch {
	case key.doubt != "":
		return conclude(statusUnproven, "unproven", append([]string{key.doubt}, facts...)...)
	case len(verified.Gaps) > 0:
		return conclude(statusIncomplete, "intact, but incomplete", facts...)
	}
	return conclude(0, "intact and complete", facts...)
}

func describeVerified(v sandbox.Verified, key chosenKey) []string {
	lines := []string{
		fmt.Sprintf("the %d events of the sandbox %s match the receipt", v.Record.Lines, v.Sandbox),
		fmt.Sprintf("signed by the key %.16s, %s", key.ID(), key.origin),
	}
	switch {
	case v.BySize > 0:
		lines = append(lines, fmt.Sprintf("the kept changes match, %s by size alone", text.Count(v.BySize, "file")))
	case v.FilesChecked:
		lines = append(lines, "the kept changes match")
	case v.Changes > 0:
		lines = append(lines, "the changed files are not here to be compared")
	}
	if v.Converted {
		lines = append(lines, "this copy of the record has gained CRLF or a byte-order mark, so sha256sum gives another digest for it")
	}
	for _, flag := range v.Flags {
		lines = append(lines, "flagged "+flag.Name+": "+flag.Reason)
	}
	return lines
}
