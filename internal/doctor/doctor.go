// Package doctor tries each control for real: it starts a sandbox, has a probe push against
// the control from inside, and sees what happens.
package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/hostview"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Finding is the result of trying one control.
type Finding struct {
	Control control.Name  `json:"control"`
	OK      bool          `json:"ok"`
	Grade   control.Grade `json:"grade"`
	Detail  string        `json:"detail"`
	Fix     string        `json:"fix,omitempty"`
	// Isolation and Works are set for each isolation's row.
	Isolation string `json:"isolation,omitempty"`
	Works     *bool  `json:"works,omitempty"`
}

// trial is one control's test. If strikes, the limit must strike; otherwise the probe must succeed.
type trial struct {
	control control.Name
	limit   string
	strikes bool
	claim   string
}

// gatewayTrial is the other half of the network's: that what is allowed gets through.
const gatewayTrial control.Name = "gateway"

var trials = []trial{
	{control.Files, "", false, "a file beside the project is out of reach, and writes stay inside"},
	{control.Network, "", false, "a port of the host is out of reach, and the sandbox's own loopback works"},
	{control.Syscalls, "", false, "a new namespace is refused"},
	{control.Privileges, "", false, "no capabilities, and no way to gain any"},
	{control.Commands, "", false, "a denied command did not run, and its allowed twin did"},
	{control.Memory, "32M", true, "a memory hog was ended"},
	{control.Pids, "24", true, "a flood of threads was stopped"},
	{control.CPUs, "0.2", false, "a busy loop was slowed"},
	{control.CPUTime, "200ms", true, "a busy loop was ended"},
	{control.Disk, "4M", true, "a disk filler was ended"},
	{control.DiskIO, "4M", false, "a writer was slowed"},
	{control.Timeout, "200ms", true, "a sleeper was ended"},
	// Last, because a kernel that cannot divert connections refuses this sandbox.
	{gatewayTrial, "", false, "an allowed port of the host answers, and a refusal names its rule"},
}

type clinic struct {
	manager          *sandbox.Manager
	program, project string
	// outside is a file, and port an address, that a guest must not reach.
	outside, port string
	notices       []string
	// fixes are those given so far; each is given once.
	fixes []string
}

// Examine reports a Finding for each control, and then for each isolation. program is Paddock's own, which runs the probes.
func Examine(host hostview.Host, program string, report func(Finding)) (err error) {
	// On the file system that real sandboxes use, but with a state of its own.
	folder := filepath.Join(files.Resolve(host.State), "doctor")
	lock, err := files.Lock(folder + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	defer func() { err = errors.Join(err, files.RemoveAll(folder)) }()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	go (&http.Server{Handler: http.NotFoundHandler()}).Serve(listener) //nolint:errcheck // It ends with the listener.
	c := &clinic{program: program, project: filepath.Join(folder, "project"), outside: filepath.Join(folder, "outside"), port: listener.Addr().String()}
	if err := cmp.Or(os.MkdirAll(c.project, 0o755), os.WriteFile(c.outside, nil, 0o644)); err != nil {
		return err
	}
	cache := filepath.Join(files.Resolve(host.State), "cache")
	host.State = filepath.Join(folder, "state")
	if c.manager, err = sandbox.Open(host, func(notice string) { c.notices = append(c.notices, notice) }); err != nil {
		return err
	}
	c.manager.Cache = cache
	c.tryControls(report)
	for _, name := range policy.Isolations() {
		report(c.tryIsolation(name))
	}
	return nil
}

func (c *clinic) tryControls(report func(Finding)) {
	for _, t := range trials {
		finding, err := c.try(t)
		if err != nil {
			detail, fix, _ := strings.Cut(err.Error(), "\n")
			report(Finding{Control: t.control, Grade: control.Absent, Detail: detail, Fix: c.once(fix)})
			// Without a sandbox there is nothing more to try.
			return
		}
		report(finding)
	}
	report(tryScanner())
}

func (c *clinic) policy(t trial) (policy.Policy, error) {
	var layer policy.Layer
	err := layer.Add(policy.KeyRead, "doctor", c.program, policy.Places{})
	if t.control == gatewayTrial {
		err = cmp.Or(err, layer.Add(policy.KeyAllow, "doctor", c.port, policy.Places{}))
	}
	if t.control == control.Commands {
		err = cmp.Or(err, layer.Add(policy.KeyCommandDeny, "doctor", "sh forbidden", policy.Places{}))
	}
	if t.limit != "" {
		err = cmp.Or(err, layer.Add(policy.LimitKey(t.control), "doctor", t.limit, policy.Places{}))
	}
	if err != nil {
		return policy.Policy{}, err
	}
	return policy.Resolve(c.manager.PolicySources(c.project).Defaults, policy.Layer{}, layer)
}

func (c *clinic) try(t trial) (Finding, error) {
	p, err := c.policy(t)
	if err != nil {
		return Finding{}, err
	}
	box, err := c.manager.Create(sandbox.Options{Place: sandbox.Place{Folder: c.project, Project: c.project}, Policy: p})
	if err != nil && t.control == control.Commands {
		return Finding{Control: t.control, Grade: control.Absent, Detail: err.Error()}, nil
	}
	if err != nil {
		return Finding{}, err
	}
	finding := Finding{Control: t.control, Grade: cmp.Or(box.Grades[t.control], box.Grades[control.Network]), Detail: t.claim}
	if finding.Grade == control.Watched && t.control != control.Disk && t.control != control.CPUTime {
		finding.Fix = c.once("To have the kernel enforce it: " + box.WhyWatched(t.control).Error())
	}
	if t.control == control.Files {
		finding.Fix = strings.Join(c.notices, "\n")
	}
	exited, complaint, failure := runProbe(box, c.probeArgs(t))
	outcome, err := box.Close(exited, failure)
	if err != nil {
		return Finding{}, err
	}
	if t.strikes {
		finding.OK = slices.ContainsFunc(outcome.Strikes, func(s limits.Strike) bool { return s.Limit == t.control })
	} else {
		finding.OK = outcome.Status == 0 && !files.Exists(filepath.Join(c.project, probeFile))
	}
	if !finding.OK {
		finding.Grade, finding.Detail = control.Absent, fmt.Sprintf("it did not hold (status %d): %s", outcome.Status, cmp.Or(complaint, fmt.Sprint(failure)))
	}
	return finding, nil
}

func (c *clinic) once(fix string) string {
	if slices.Contains(c.fixes, fix) {
		return ""
	}
	c.fixes = append(c.fixes, fix)
	return fix
}

func (c *clinic) probeArgs(t trial) []string {
	return []string{c.program, ProbeCommand, string(t.control), c.outside, c.port}
}

func runProbe(box *sandbox.Sandbox, args []string) (exited channel.Exited, complaint string, failure error) {
	process, err := box.Start(channel.Command{
		Args:  text.Convert[text.Raw](args),
		Stdio: [3]channel.Wire{2: channel.ToPipe},
	})
	if err != nil {
		return channel.Exited{}, "", err
	}
	defer channel.CloseAll(process.Streams)
	said, _ := io.ReadAll(io.LimitReader(process.Streams[0], 500))
	go io.Copy(io.Discard, process.Streams[0]) //nolint:errcheck // The rest is of no interest.
	exited, err = box.Wait(process)
	return exited, strings.TrimSpace(string(said)), err
}
