package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// isolationRow is the Control of a Finding that tells of an isolation. One that is lacking is no failure.
const isolationRow control.Name = "isolation"

// emptyModule has a function _start that does nothing.
const emptyModule = "\x00asm\x01\x00\x00\x00" + "\x01\x04\x01\x60\x00\x00" + "\x03\x02\x01\x00" + "\x07\x0a\x01\x06_start\x00\x00" + "\x0a\x04\x01\x02\x00\x0b"

func (c *clinic) tryIsolation(name string) Finding {
	uses, err := c.startIn(name)
	works := err == nil
	finding := Finding{Control: isolationRow, OK: true, Isolation: name, Works: &works, Detail: uses}
	if err != nil {
		finding.Detail, finding.Fix, _ = strings.Cut(err.Error(), "\n")
		finding.Fix = c.once(finding.Fix)
	}
	return finding
}

// startIn runs a probe in an isolation, unless that would take an image.
func (c *clinic) startIn(name string) (uses string, err error) {
	t := trial{control: isolationRow}
	p, err := c.policy(t)
	if err != nil {
		return "", err
	}
	p.Isolation = name
	boundary, err := c.manager.Isolation(p, c.project)
	if err == nil {
		uses, err = boundary.Check()
	}
	if err != nil || boundary.Traits().NeedsImage != "" {
		return uses, err
	}
	args := c.probeArgs(t)
	if name == policy.Wasm {
		args = []string{filepath.Join(c.project, "empty.wasm")}
		if err := files.Write(args[0], emptyModule, 0o644); err != nil {
			return "", err
		}
	}
	// A small machine starts sooner.
	p.Limits.Memory = 256 << 20
	box, err := c.manager.Create(sandbox.Options{Place: sandbox.Place{Folder: c.project, Project: c.project}, Policy: p})
	if err != nil {
		return "", err
	}
	exited, complaint, failure := runProbe(box, args)
	outcome, err := box.Close(exited, failure)
	if err == nil && outcome.Status != 0 {
		err = fmt.Errorf("a command ended with status %d: %s", outcome.Status, cmp.Or(complaint, fmt.Sprint(failure)))
	}
	return uses, err
}
