package cli

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/scan"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// findingReport is a finding as `diff --json` and `--report` give it. Scripts depend on the names.
type findingReport struct {
	Kind   scan.Kind `json:"kind"`
	Held   bool      `json:"held"`
	Path   string    `json:"path,omitempty"`
	Line   int       `json:"line,omitempty"`
	In     string    `json:"in,omitempty"`
	Detail string    `json:"detail"`
}

func reportFinding(f scan.Finding) findingReport {
	return findingReport{f.Kind, f.Serious, string(f.Path), f.Line, f.In, f.Detail}
}

func describeFinding(f scan.Finding) string {
	weight := "notice "
	if f.Serious {
		weight = "serious"
	}
	if f.Place() == "" {
		return weight + "  " + text.Line(f.Detail)
	}
	return weight + "  " + f.Place() + ": " + text.Line(f.Detail)
}

// sayFindings tells of the first few findings.
func sayFindings(name string, found []scan.Finding) {
	const most = 20
	var lines []string
	for _, f := range found {
		if f.Place() == "" {
			say("%s", text.Line(f.Detail))
		} else {
			lines = append(lines, describeFinding(f))
		}
	}
	count := len(lines)
	if count > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more; `paddock diff --findings %s` lists those that are pending", count-most, name))
	}
	if count > 0 {
		say("the scan has %s:\n  %s", text.Count(count, "finding"), strings.Join(lines, "\n  "))
	}
}

func listFindings(to io.Writer, found []scan.Finding, asJSON bool) error {
	out := bufio.NewWriter(to)
	for _, f := range found {
		if !asJSON {
			fmt.Fprintln(out, describeFinding(f))
		} else if err := writeJSON(out, reportFinding(f)); err != nil {
			return err
		}
	}
	return out.Flush()
}
