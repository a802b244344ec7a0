package process

import (
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/isolation"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// StartRuntime starts a guest for a program that holds a boundary of its own, and so may do without Landlock
// on a kernel that lacks it. The program sees the mounts' Sources where they lie, and an empty HomeFolder and
// TempFolder. The translation must turn each command into a call of it, and needs no Read.
func StartRuntime(spec isolation.Spec, filesystem isolation.Filesystem, translation Translation) (*Guest, error) {
	v, err := newView(filesystem, spec.Scratch)
	if err != nil {
		return nil, err
	}
	v.listsHidden = true
	abi, err := RuntimeABI()
	if err != nil {
		return nil, err
	}
	g, err := start(spec, v, abi)
	if err != nil {
		return nil, err
	}
	g.channel = translated{g.socket, Translation{
		Command: func(c *channel.Command) error {
			err := translation.Command(c)
			c.Dir = text.Raw(v.places.toHost(string(c.Dir)))
			return err
		},
		Task: func(t *channel.Task) {
			v.places.task(t)
			translation.Task(t)
		},
		Read: v.places.toHost,
	}}
	return g, nil
}
