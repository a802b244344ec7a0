package gvisor

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/isolation/container"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// running implements isolation.Guest and limits.Meter. The host measures the jail, and never waits
// for the guest to do so. Inside, the commands' tasks are counted and paused.
type running struct {
	jail   *container.Jail
	link   *remote.Link
	runsc  runsc
	limits policy.Limits
	// baseline is the processor time of the start.
	baseline    time.Duration
	ending      remote.Ending
	refusedFork atomic.Bool
	// paused is what is wanted, and pausing is held while the guest is told.
	paused  atomic.Bool
	pausing sync.Mutex

	// mutex guards the fields below, and is held while the jail's meter is used.
	mutex  sync.Mutex
	last   limits.Usage
	closed bool
}

func (r *running) Channel() channel.Channel { return r.link }
func (r *running) Meter() limits.Meter      { return r }
func (r *running) Lacking() error           { return r.jail.Lacking() }
func (r *running) Kill()                    { r.ending.Start() }
func (r *running) Destroy() error           { return r.ending.Wait() }

func (r *running) Grades() control.Grades {
	grades := r.jail.Grades()
	grades[control.Commands] = control.Advisory
	return grades
}

func (r *running) Undiverted() error {
	if r.link.Undiverted == "" {
		return nil
	}
	return fmt.Errorf("%s cannot divert connections (%s)\nIt needs iptables' REDIRECT. Try another release, or another --isolation", r.runsc, r.link.Undiverted)
}

// end gives the guest a moment to pass on what its commands sent last. What they wrote is on the host already.
func (r *running) end() error {
	const patience = 10 * time.Second
	r.mutex.Lock()
	r.closed = true
	r.mutex.Unlock()
	late := time.AfterFunc(patience, r.jail.Kill)
	_ = r.link.End(remote.Kept{})
	late.Stop()
	return r.jail.Destroy()
}

func (r *running) awaitRefusal(refusals channel.Conversation) {
	defer refusals.Close()
	if channel.Take(refusals, new(bool)) == nil {
		r.refusedFork.Store(true)
	}
}

func (r *running) Pause()  { r.setPaused(true) }
func (r *running) Resume() { r.setPaused(false) }

// setPaused goes by way of process 1: gVisor steers its processes on the host with SIGSTOP, and can die of ours.
// A guest that does not answer must not hold the watcher up.
func (r *running) setPaused(paused bool) {
	if r.paused.Swap(paused) == paused {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.pausing.Lock()
		defer r.pausing.Unlock()
		if r.paused.Load() {
			r.link.Pause()
		} else {
			r.link.Resume()
		}
	}()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

func (r *running) Enforces(name control.Name) bool {
	return name == control.Pids || r.jail.Meter().Enforces(name)
}

func (r *running) Unlinked() int64 {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.closed {
		return 0
	}
	return r.jail.Meter().Unlinked()
}

func (r *running) Read() limits.Usage {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !r.closed {
		r.last = r.jail.Meter().Read()
		r.last.Memory, r.last.CPUTime, r.last.Tasks = max(r.last.Memory-ownMemory, 0), max(r.last.CPUTime-r.baseline, 0), 0
	}
	r.last.RefusedFork = r.last.RefusedFork || r.refusedFork.Load()
	return r.last
}

// Gauge counts gVisor's own memory too, since that cannot be told from the commands'.
func (r *running) Gauge() (usage limits.Usage) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !r.closed {
		usage = r.jail.Meter().Gauge()
		usage.CPUTime = max(usage.CPUTime-r.baseline, 0)
	}
	return usage
}

// ReadBack implements control.Witness. It tells of gVisor, and of what the host's kernel says of the jail.
func (r *running) ReadBack() (findings []control.Finding, _ error) {
	own := map[control.Name]string{
		control.Files:    ", which gets files from a server in the jail",
		control.Network:  ", with its own network stack and loopback only",
		control.Syscalls: ", with its own kernel",
		control.Memory:   fmt.Sprintf(", which may use %d MiB more", ownMemory/mebibyte),
	}
	for _, finding := range r.jail.Findings {
		if finding.Name != control.Pids {
			finding.Evidence = r.runsc.String() + own[finding.Name] + "; its jail: " + finding.Evidence
			findings = append(findings, finding)
		}
	}
	if r.limits.Pids != 0 {
		findings = append(findings, control.Finding{Name: control.Pids, Grade: control.Enforced, Evidence: "the guest's process 1 is asked before each fork; the host has only its word"})
	}
	return findings, nil
}
