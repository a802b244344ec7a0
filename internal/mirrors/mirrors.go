// Package mirrors learns where a project's packages come from by asking the user's own tools.
// It knows no registry: a default, too, is what the tool says it is.
package mirrors

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
)

// Report is what one ecosystem's tool said. None of its text is the tool's own, except valid hosts.
type Report struct {
	Ecosystem string
	Hosts     []Host
	// Notes say what the hosts may lack.
	Notes []string
	// Err says why the tool gave no answer.
	Err error
}

// Request says what to ask about, and where.
type Request struct {
	// Project has its links resolved.
	Project, Home string
	// Scratch is a private folder outside the project. Tools look for settings in every folder
	// above their own, and anyone could leave some in /tmp.
	Scratch string
}

// Ask gives a report for each ecosystem that the project uses. The tools end when ctx does.
func Ask(ctx context.Context, request Request) []Report {
	used := detect(request.Project)
	reports := make([]Report, len(used))
	env := environment(request.Project)
	var group sync.WaitGroup
	for i, ecosystem := range used {
		group.Go(func() {
			report := &reports[i]
			report.Ecosystem = ecosystem.name
			folder, err := os.MkdirTemp(request.Scratch, "init-")
			if err != nil {
				report.Err = err
				return
			}
			defer os.RemoveAll(folder)
			report.Err = ecosystem.ask(runner{ctx, request, folder, env}, report)
			if report.Err == nil && len(report.Hosts) == 0 {
				report.note("Its settings name no host.")
			}
		})
	}
	group.Wait()
	return reports
}

func (r *Report) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

// add takes the host of each address that is not a local file.
func (r *Report) add(addresses ...string) {
	const mostHosts = 32
	for _, address := range addresses {
		if isLocal(address) {
			continue
		}
		host, ok := hostOf(address)
		switch i := slices.IndexFunc(r.Hosts, func(old Host) bool { return old.Entry == host.Entry }); {
		case !ok:
			// The address is not repeated, since any part of it could be a password.
			r.note("An address in its settings names no usable host, and was left out.")
		case i >= 0:
			r.Hosts[i].Login = r.Hosts[i].Login || host.Login
		case len(r.Hosts) == mostHosts:
			r.note("Only the first %d of its hosts are listed.", mostHosts)
		default:
			r.Hosts = append(r.Hosts, host)
		}
	}
}
