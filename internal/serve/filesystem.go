package serve

import (
	"path"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/fleet"
)

func describeEntry(e errand.Entry) object {
	kind, known := map[errand.Kind]string{errand.Folder: "DIRECTORY", errand.Link: "SYMLINK"}[e.Kind]
	if !known {
		kind = "FILE"
	}
	described := object{
		"name": path.Base(e.Path), "path": e.Path, "type": "FILE_TYPE_" + kind, "size": strconv.FormatInt(e.Size, 10),
		"mode": uint32(e.Mode.Perm()), "permissions": e.Mode.String(), "owner": e.Owner, "group": e.Group, "modifiedTime": e.Modified.UTC(),
	}
	if e.Target != "" {
		described["symlinkTarget"] = e.Target
	}
	if len(e.Metadata) > 0 {
		described["metadata"] = e.Metadata
	}
	return described
}

func withEntry(e errand.Entry, err error) (object, error) {
	return object{"entry": describeEntry(e)}, err
}

type atPath struct {
	Path string `json:"path"`
}

func stat(c rpc, r *atPath) (object, error) { return withEntry(c.Errands().Stat(c, c.path(r.Path))) }

func makeFolder(c rpc, r *atPath) (object, error) {
	return withEntry(c.Errands().MakeFolder(c, c.path(r.Path)))
}

func remove(c rpc, r *atPath) (object, error) {
	// Elsewhere that stands for the home folder.
	if strings.TrimSpace(r.Path) == "" {
		return nil, fleet.Invalid("name the path to remove")
	}
	return object{}, c.Errands().Remove(c, c.path(r.Path))
}

type moveRequest struct {
	From string `json:"source"`
	To   string `json:"destination"`
}

func move(c rpc, r *moveRequest) (object, error) {
	return withEntry(c.Errands().Move(c, c.path(r.From), c.path(r.To)))
}

type listRequest struct {
	atPath
	Depth uint32 `json:"depth"`
}

func listFolder(c rpc, r *listRequest) (object, error) {
	entries, err := c.Errands().List(c, c.path(r.Path), int(r.Depth))
	described := make([]object, len(entries))
	for i, e := range entries {
		described[i] = describeEntry(e)
	}
	return object{"entries": described}, err
}
