package microvm

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
)

// leftover is what it takes to bring the changes back from a disk. It is a line of the trail.
type leftover struct {
	Scratch string
	Kept    remote.Kept
	// Chosen serves a later command whose own variables choose nothing.
	Chosen choices
}

const leftoverNote = "disk"

// collectWithin is for a machine that has run commands. A kernel that is taken over could draw this out, and go on running.
// A fresh one can take as long as it needs.
func (b *machine) collectWithin(patience time.Duration, left leftover) error {
	defer time.AfterFunc(patience, func() { _ = b.link.Close() }).Stop()
	return b.collect(left)
}

// collect removes the disk once its changes are back, so that they never come a second time.
func (b *machine) collect(left leftover) error {
	if err := b.link.End(left.Kept); err != nil {
		return err
	}
	return os.Remove(b.disk.path)
}

// salvage brings back the changes on a disk whose machine has gone.
func (m *MicroVM) salvage(left leftover, trail io.Writer) error {
	d := diskIn(left.Scratch)
	if !files.Exists(d.path) {
		return nil
	}
	m.chosen = choices{cmp.Or(m.chosen.Kernel, left.Chosen.Kernel), cmp.Or(m.chosen.Monitor, left.Chosen.Monitor)}
	_, err := m.prepare()
	if err == nil {
		m.options.Say("starting a machine to bring back what the sandbox wrote")
		err = m.bootBare(m.monitor, left.Scratch, trail, d, 0, func(booted *machine) error { return booted.collect(left) })
	}
	if err != nil {
		return fmt.Errorf("%w from its disk: %w", isolation.ErrStranded, err)
	}
	return nil
}

// Sweep implements isolation.Isolation.
func (m *MicroVM) Sweep(trail isolation.Trail) error {
	notes, err := io.ReadAll(trail)
	if err == nil {
		err = m.jails.Sweep(isolation.Trail{Reader: bytes.NewReader(notes), Writer: trail})
	}
	if err != nil {
		return err
	}
	left, err := remote.LastNote[leftover](notes, leftoverNote)
	if err != nil || left == nil {
		return err
	}
	return m.salvage(*left, trail)
}
