package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// Join gives a nested sandbox doors to this group's own cgroups, so that both count as one. Those
// have no children with limits, so the result holds only the limits that are the same in both.
func (g *Group) Join(init int, outer, inner policy.Limits) (*Group, error) {
	joined := &Group{Lacking: g.Lacking, joined: true, unified: g.unified, scope: g.scope, doors: g.doors, folders: map[control.Name]string{}}
	for name, folder := range g.folders {
		if name != control.CPUTime && inner.Of(name) == outer.Of(name) {
			joined.folders[name] = folder
		}
	}
	if joined.Lacking == nil {
		joined.Lacking = errors.New("the kernel holds only the limits of the outermost sandbox; drop the limit or --strict")
	}
	var err error
	if g.scope != "" {
		err = enterScope(g.scope, init)
	}
	for _, path := range g.doors {
		var door *os.File
		if err == nil {
			door, err = openDoor(path)
		}
		if err != nil {
			for _, opened := range joined.Doors {
				_ = opened.Close()
			}
			return nil, fmt.Errorf("cannot join the cgroup %s: %w", filepath.Dir(path), err)
		}
		joined.Doors = append(joined.Doors, door)
	}
	return joined, err
}
