package microvm

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// running implements isolation.Guest and limits.Meter. The host measures the monitor's disk
// traffic. The guest tells of the rest, which the machine's size bounds.
type running struct {
	*machine
	limits policy.Limits
	ending remote.Ending
	say    func(string)

	// mutex guards the fields below. It is held while the guest is asked, since a paused one cannot answer.
	mutex          sync.Mutex
	told, gauged   limits.Usage
	paused, closed bool
}

func (r *running) Channel() channel.Channel             { return r.link }
func (r *running) Meter() limits.Meter                  { return r }
func (r *running) Lacking() error                       { return r.jail.Lacking() }
func (r *running) Kill()                                { r.ending.Start() }
func (r *running) Destroy() error                       { return r.ending.Wait() }
func (r *running) Unlinked() int64                      { return 0 }
func (r *running) ReadBack() ([]control.Finding, error) { return r.findings(), nil }

func (r *running) Grades() control.Grades {
	grades := r.jail.Grades()
	grades[control.Commands] = control.Advisory
	return grades
}

func (r *running) Undiverted() error {
	if r.link.Undiverted == "" {
		return nil
	}
	return fmt.Errorf("the guest's kernel cannot divert connections (%w)\nIt needs nftables with tproxy, and policy routing. Name a distribution's kernel in %s",
		errors.New(r.link.Undiverted), kernelVariable)
}

func (r *running) Enforces(name control.Name) bool {
	if slices.Contains(guestLimits, name) {
		return slices.Contains(r.link.Enforced, name)
	}
	return name == control.Disk || r.jail.Meter().Enforces(name)
}

func (r *running) Read() limits.Usage {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.closed {
		return r.told
	}
	if !r.paused {
		r.told = r.link.Measure()
	}
	if r.disk.crowdsHost(r.told.Disk) {
		r.say("ending the sandbox, since the host's disk is nearly full: a machine's changes need their space twice; free some, or move PADDOCK_HOME")
		r.closed = true
		r.Kill()
	}
	host := r.jail.Meter().Read()
	r.told.DiskIO, r.told.OutOfMemory = host.DiskIO, r.told.OutOfMemory || host.OutOfMemory
	return r.told
}

func (r *running) Gauge() limits.Usage {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !r.closed && !r.paused {
		r.gauged = r.link.Gauge()
	}
	return r.gauged
}

func (r *running) Pause() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.paused = !r.closed; r.paused {
		r.jail.Meter().Pause()
	}
}

func (r *running) Resume() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.paused {
		r.jail.Meter().Resume()
	}
	r.paused = false
}

// resumeForGood lets the guest finish, and ends the use of the jail's meter.
func (r *running) resumeForGood() {
	r.mutex.Lock()
	r.closed = true
	r.mutex.Unlock()
	r.Resume()
}
