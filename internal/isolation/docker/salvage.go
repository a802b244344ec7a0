package docker

import (
	"fmt"
	"io"

	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/isolation/remote"
)

// leftover is what a sandbox has on an engine. Each change in it is a line of the trail, and the last one counts.
type leftover struct {
	Engine    engine
	Container string
	// Work is set while the container's volumes may hold the only copy of some.
	Work *work `json:",omitempty"`
	// Exporter says that a second container may have been made, and Removed that nothing is left.
	Exporter, Removed bool `json:",omitempty"`
}

// work is what it takes to bring the changes back.
type work struct {
	Image, Program string
	DetachKeys     string `json:",omitempty"`
	Layout         layout
	Kept           remote.Kept
}

const leftoverNote = "container"

func (l *leftover) note(trail io.Writer) error { return remote.Note(trail, leftoverNote, l) }

func (l *leftover) exporter() string { return l.Container + "-export" }

// collect notes when the changes are back, so that they never come a second time.
func (l *leftover) collect(link *remote.Link, trail io.Writer) error {
	if err := link.End(l.Work.Kept); err != nil {
		return err
	}
	l.Work = nil
	return l.note(trail)
}

// salvage exports from the volumes of a container whose process 1 is lost to us. It takes a new
// container, since commands that were root may have put anything into the old one.
func (d *Docker) salvage(l *leftover, trail io.Writer) error {
	if _, err := l.Engine.ask("stop", "-t", "0", l.Container); isNoContainer(err) {
		return fmt.Errorf("%s has no container %s; if you have changed its context, change back", l.Engine, l.Container)
	} else if err != nil {
		return err
	}
	d.options.Say("starting a container to bring back what the sandbox wrote")
	again := l.Exporter
	l.Exporter = true
	err := l.note(trail)
	if err == nil && again {
		err = l.Engine.remove(l.exporter())
	}
	if err != nil {
		return err
	}
	// The channel is for two of one program, and Paddock may have been upgraded since.
	tag := l.Work.Image
	ours, err := d.derive(tag, nil, nil)
	if err == nil && ours.program != l.Work.Program {
		tag, err = ours.tag, d.install(l.Engine, l.exporter(), ours)
	}
	if err != nil {
		return err
	}
	s := settings{name: l.exporter(), capabilities: []string{"DAC_OVERRIDE"}, detachKeys: l.Work.DetachKeys}
	a, err := l.Engine.attach(s.runArgs(l.Engine, tag, "--volumes-from="+l.Container), setup{ExportOnly: true, Layout: l.Work.Layout})
	if err != nil {
		return err
	}
	defer a.close()
	return l.collect(a.link, trail)
}

// clear brings back any work, and only then removes the containers and their volumes.
func (d *Docker) clear(l *leftover, trail io.Writer) (err error) {
	if l.Work != nil {
		if err := d.salvage(l, trail); err != nil {
			return fmt.Errorf("%w from the engine: %w", isolation.ErrStranded, err)
		}
	}
	if l.Exporter {
		err = l.Engine.remove(l.exporter())
	}
	if err == nil {
		err = l.Engine.remove(l.Container, "--volumes")
	}
	if err != nil {
		return fmt.Errorf("the container %s is still on the engine: %w", l.Container, err)
	}
	l.Removed = true
	return l.note(trail)
}

// Sweep implements isolation.Isolation.
func (d *Docker) Sweep(trail isolation.Trail) error {
	notes, err := io.ReadAll(trail)
	if err != nil {
		return err
	}
	last, err := remote.LastNote[leftover](notes, leftoverNote)
	if err != nil || last == nil || last.Removed {
		return err
	}
	return d.clear(last, trail)
}
