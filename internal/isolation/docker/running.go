package docker

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

// running implements isolation.Guest and limits.Meter. The guest tells of all that it uses, within the container's limits.
type running struct {
	*attachment
	engine   engine
	settings settings
	found    inspected
	ending   remote.Ending
	// closed says that the link's end is of our making.
	closed atomic.Bool
	// asking is done once, when process 1 has died, and sets outOfMemory.
	asking      sync.Once
	outOfMemory bool
}

func (r *running) Channel() channel.Channel { return r.link }
func (r *running) Meter() limits.Meter      { return r }
func (r *running) Kill()                    { r.ending.Start() }
func (r *running) Destroy() error           { return r.ending.Wait() }
func (r *running) Unlinked() int64          { return 0 }
func (r *running) Gauge() limits.Usage      { return r.link.Gauge() }
func (r *running) Pause()                   { r.link.Pause() }
func (r *running) Resume()                  { r.link.Resume() }

// Grades claims only the gate. Every other grade comes from ReadBack.
func (r *running) Grades() control.Grades {
	return control.Grades{
		control.Files: control.Absent, control.Network: control.Absent,
		control.Syscalls: control.Absent, control.Privileges: control.Absent, control.Commands: control.Advisory,
	}
}

func (r *running) Lacking() error {
	return fmt.Errorf("%s did not put it into the container's cgroup. No engine is asked to limit disk traffic, "+
		"and one without root needs cgroup v2 with the controllers delegated", r.engine)
}

func (r *running) Undiverted() error {
	if r.link.Undiverted == "" {
		return nil
	}
	return fmt.Errorf("the engine's kernel cannot divert a sandbox's connections (%w)\n"+
		"It needs nftables with tproxy, and policy routing. As root on the engine's machine, run: modprobe -a nf_tables nft_tproxy", errors.New(r.link.Undiverted))
}

func (r *running) Enforces(name control.Name) bool {
	return slices.Contains(r.link.Enforced, name) && r.settings.holds(r.found, name)
}

func (r *running) Read() limits.Usage {
	usage := r.link.Measure()
	select {
	case <-r.link.Gone():
		if r.closed.Load() || r.settings.limits.Memory == 0 {
			break
		}
		r.asking.Do(func() {
			r.await()
			found, _ := r.engine.inspect(r.settings.name)
			r.outOfMemory = found.State.OOMKilled
		})
		usage.OutOfMemory = usage.OutOfMemory || r.outOfMemory
	default:
	}
	return usage
}
