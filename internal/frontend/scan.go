package frontend

import (
	"fmt"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/scan"
	"github.com/paddock-sandbox/paddock/internal/scan/secrets"
	"github.com/paddock-sandbox/paddock/internal/text"
)

var (
	scanner = sync.OnceValues(func() (*scan.Scanner, error) {
		rules, err := secrets.Load()
		return scan.New(rules), err
	})
	scanning sync.Mutex
)

// Withheld is the reason why something may not leave a sandbox. It quotes nothing.
type Withheld string

func (w Withheld) Error() string { return string(w) }

// Vet refuses contents with a serious finding, if the sandbox's policy says so, and records that. The name may be empty.
// Of contents larger than scan.MaxFile, one more byte than that is enough.
func Vet(box *sandbox.Sandbox, name string, data []byte) error {
	if !box.Policy().ScanOutput {
		return nil
	}
	reasons, err := seriousFindings(name, data)
	if err != nil || len(reasons) == 0 {
		return err
	}
	const mostTold = 5
	reason := strings.Join(reasons[:min(len(reasons), mostTold)], "; ")
	box.RecordWithheld(name, reason)
	return Withheld(fmt.Sprintf("this is withheld by the policy's %s: %s", policy.KeyScanOutput, reason))
}

func seriousFindings(name string, data []byte) (reasons []string, err error) {
	if len(data) > scan.MaxFile {
		return []string{"more than " + text.Size(scan.MaxFile) + " cannot be scanned"}, nil
	}
	s, err := scanner()
	if err != nil {
		return nil, err
	}
	scanning.Lock()
	defer scanning.Unlock()
	for _, finding := range s.Bytes(strings.TrimPrefix(name, "/"), data) {
		if reason := finding.Detail; finding.Serious && finding.Line > 0 {
			reasons = append(reasons, fmt.Sprintf("line %d: %s", finding.Line, reason))
		} else if finding.Serious {
			reasons = append(reasons, reason)
		}
	}
	return reasons, nil
}
