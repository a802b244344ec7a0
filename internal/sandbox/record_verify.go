package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Verdict is what a check says of evidence.
type Verdict string

// The verdicts.
const (
	Intact     Verdict = "intact and complete"
	Incomplete Verdict = "intact, but incomplete"
	Tampered   Verdict = "TAMPERED"
	Unproven   Verdict = "unproven"
)

// Conclusion is a verdict, with the facts that lead to it.
type Conclusion struct {
	Verdict Verdict  `json:"verdict"`
	Facts   []string `json:"facts"`
}

// ChosenKey is the key that evidence is checked with. Doubt says why it proves nothing, if so.
type ChosenKey struct {
	audit.PublicKey
	origin, Doubt string
}

// errNoKey says that there is nothing to check a signature with.
var errNoKey = errors.New("there is no key to check the receipt with; get the signer's with `paddock receipt --key`, and give it with --key")

// ChooseKey gives the key in a file, or else the user's own, or else the one beside the receipt.
func (m *Manager) ChooseKey(evidence Evidence, keyFile string) (ChosenKey, error) {
	if keyFile != "" {
		key, err := audit.ReadPublicKey(keyFile)
		return ChosenKey{PublicKey: key, origin: "from " + keyFile}, err
	}
	own, err := m.PublicKey()
	receipt, _ := audit.ReadReceipt(evidence.Folder)
	// What is in our own state must be signed by us.
	if err == nil && (evidence.ID != "" || receipt == nil || receipt.KeyID == own.ID() || receipt.SignedBy(own)) {
		return ChosenKey{PublicKey: own, origin: "your own"}, nil
	}
	if err != nil && !files.Missing(err) {
		return ChosenKey{}, err
	}
	beside := filepath.Join(evidence.Folder, audit.KeyFile)
	key, err := audit.ReadPublicKey(beside)
	if files.Missing(err) {
		err = errNoKey
	}
	return ChosenKey{key, "from " + beside, "the key only lies beside the receipt, so anybody could have made both; " +
		"get the signer's with `paddock receipt --key`, and give it with --key"}, err
}

// Conclude checks evidence, with the key that ChooseKey gives. An error means that it could not.
func (m *Manager) Conclude(evidence Evidence, keyFile string) (Conclusion, error) {
	conclude := func(verdict Verdict, facts ...string) (Conclusion, error) { return Conclusion{verdict, facts}, nil }
	if evidence.Running() {
		return conclude(Unproven, "it is still running, and gets its receipt when it ends")
	}
	key, err := m.ChooseKey(evidence, keyFile)
	var verified Verified
	if err == nil {
		verified, err = evidence.Verify(key.PublicKey)
	}
	var tampered *audit.TamperedError
	switch {
	case errors.Is(err, audit.ErrOtherKey):
		return conclude(Tampered, err.Error(), "if the signer had that key before, and you trust it, give it with --key")
	case errors.As(err, &tampered):
		return conclude(Tampered, tampered.How)
	case errors.Is(err, audit.ErrUnsigned):
		return conclude(Unproven, "the chain is whole, but has no end and no receipt: the run crashed and was not signed afterwards, or both were removed")
	case errors.Is(err, errNoKey):
		return conclude(Unproven, err.Error())
	case err != nil:
		return Conclusion{}, err
	}
	facts := append(verified.Gaps, describeVerified(verified, key)...)
	switch {
	case key.Doubt != "":
		return conclude(Unproven, append([]string{key.Doubt}, facts...)...)
	case len(verified.Gaps) > 0:
		return conclude(Incomplete, facts...)
	}
	return conclude(Intact, facts...)
}

func describeVerified(v Verified, key ChosenKey) []string {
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
