package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/limits"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/state"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// finish does all that follows the death of a guest. Any part of it may have been done before.
// seal ends the record, once the changes are kept.
func (m *Manager) finish(record state.Record, end state.End, seal func()) error {
	folders := m.folders(record.ID)
	cleared := sync.OnceValue(func() error { return workspace.ClearTemporary(folders) })
	go cleared() //nolint:errcheck // The calls below get the same result.
	keep := func() error {
		if record.End == nil {
			if err := m.Store.SaveEnd(record.ID, end); err != nil {
				return err
			}
		}
		return workspace.Capture(record.Workspace, folders, m.Host.GitUser())
	}
	// If the guest has filled the disk, its temporary files must go first.
	const roomy = 1 << 30
	if limits.FreeSpace(folders.Sandbox) < roomy {
		_ = cleared()
	}
	err := keep()
	if err == nil && changes.IsKept(folders.Sandbox) {
		seal()
		seal, err = func() {}, m.Store.Sync(record.ID)
	}
	if err == nil {
		// With nothing to sync, the signing need not hold up the clearing.
		var sealing sync.WaitGroup
		sealing.Go(seal)
		err = workspace.ClearLayers(record.Workspace, folders)
		sealing.Wait()
	}
	err = errors.Join(err, cleared())
	if err != nil {
		return fmt.Errorf("cannot collect the changes of %s yet: %w; they are safe, and each paddock command tries again", record.Name, err)
	}
	return files.RemoveScratch(folders.Scratch)
}

// recover settles each sandbox whose claim nobody holds.
func (m *Manager) recover() {
	for _, id := range m.Store.Claimed() {
		claim, err := m.Store.TryClaim(id)
		if err == nil {
			err = release(claim, m.settle(claim))
		}
		if err != nil && !errors.Is(err, files.ErrLocked) {
			m.say(fmt.Sprintf("%v; only if this keeps coming, `paddock discard %s` gives the sandbox up, with its changes", err, id))
		}
	}
}

// release keeps the mark of unfinished work if there was an error.
func release(claim *state.Claim, err error) error {
	if err != nil {
		claim.Abandon()
		return err
	}
	return claim.Release()
}

// settle completes whatever the last holder of a claim left undone.
func (m *Manager) settle(claim *state.Claim) error {
	record, loadErr := m.Store.Load(claim.ID)
	boundary, err := m.Isolation(policy.Policy{Isolation: cmp.Or(record.Isolation, isolationIn(claim), policy.Container)}, record.Project)
	if err == nil {
		err = boundary.Sweep(isolation.Trail{Reader: io.NewSectionReader(claim, 0, 1<<20), Writer: claim})
	}
	switch folders := m.folders(claim.ID); {
	case err != nil:
		return err
	case files.Missing(loadErr) && !changes.IsKept(folders.Sandbox):
		// No command can have run in it.
		return m.Store.Remove(claim.ID, "")
	case loadErr != nil:
		return loadErr
	case record.End == nil || files.Exists(folders.Scratch):
		const killed = 137
		end := cmp.Or(record.End, &state.End{Time: time.Now(), Cause: state.Crashed, Status: killed})
		if err := m.finish(record, *end, func() { m.sealCrashed(record, *end) }); err != nil {
			return err
		}
		if changes.IsKept(folders.Sandbox) {
			m.say(fmt.Sprintf("the sandbox %s was cut short; its changes are kept", record.Name))
		}
	}
	done, err := changes.Recover(m.Store.Sandbox(claim.ID), m.Store.Project(record.Project).Lock)
	if done != "" && err == nil {
		m.say(record.Name + ": " + done)
	}
	if err == nil {
		m.recordReview(record)
	}
	return err
}

// isolationNote starts a claim's trail, since an isolation may leave something behind before the record is saved.
const isolationNote = "isolation %s\n"

func isolationIn(claim *state.Claim) (name string) {
	_, _ = fmt.Fscanf(io.NewSectionReader(claim, 0, 64), isolationNote, &name)
	return name
}

// withClaim waits until nobody works on a sandbox, and then calls work.
func (m *Manager) withClaim(id string, work func() error) error {
	claim, err := m.Store.Claim(id)
	if err != nil {
		return err
	}
	if err := m.settle(claim); err != nil {
		return release(claim, err)
	}
	err = work()
	if changes.Interrupted(m.Store.Sandbox(id)) {
		return release(claim, err)
	}
	return errors.Join(err, claim.Release())
}
