package console

import (
	"bytes"
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/changes"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/text"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// mostFiles is how many changes the page lists.
const mostFiles = 20_000

// comparing bounds the processors and the memory that diffs take.
var comparing = make(chan struct{}, 2)

func listChanges(c call, box Sandbox) error {
	found, err := c.Changes(box)
	if err != nil {
		return err
	}
	found.More = max(0, len(found.Files)-mostFiles)
	found.Files = found.Files[:len(found.Files)-found.More]
	return c.send(found)
}

func (c call) versions(box Sandbox, letter string) (string, Versions, error) {
	var path text.Raw
	if path.UnmarshalText([]byte(c.URL.Query().Get("path"))) != nil || path == "" {
		return "", Versions{}, fleet.Invalid("path is one from the list of changes")
	}
	v, err := c.Versions(box, string(path), letter)
	return string(path), v, err
}

func showDiff(c call, box Sandbox) error {
	path, v, err := c.versions(box, c.URL.Query().Get("letter"))
	switch {
	case err != nil:
		return err
	case v.Missing || max(bytes.Count(v.Old, []byte("\n")), bytes.Count(v.New, []byte("\n"))) > mostCompared:
		return c.send(object{"unshown": "large"})
	case changes.IsBinary(v.Old) || changes.IsBinary(v.New):
		return c.send(object{"unshown": "binary"})
	}
	select {
	case comparing <- struct{}{}:
	case <-c.Context().Done():
		return c.Context().Err()
	}
	compared := compare(path, v)
	<-comparing
	return c.send(compared)
}

// sendFile gives bytes that no browser takes for a page.
func sendFile(c call, box Sandbox) error {
	_, v, err := c.versions(box, "")
	if err == nil && v.Missing {
		err = fleet.Refuse(http.StatusRequestEntityTooLarge, "a preview takes files of up to %s", text.Size(LargestFile))
	}
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("Content-Disposition", "attachment")
	_, _ = c.w.Write(v.New)
	return nil
}

// choice is what an apply takes: All, or else exactly the Paths.
type choice struct {
	// Revision is that of the changes which the person saw.
	Revision   string
	All, Force bool
	Paths      []text.Raw
	// Held is a yes to all that is held, for All. For Paths, Confirmed has the held ones that got a yes.
	Held      bool
	Confirmed []text.Raw
}

// outcome is what a review did. Without Done that is nothing, and the rest says what the person must decide.
type outcome struct {
	Done    string   `json:"done,omitempty"`
	Remarks []string `json:"remarks"`
	// Conflicts has a Remark on each, and Unconfirmed has files that are held or were not chosen.
	Conflicts   []File `json:"conflicts"`
	Unconfirmed []File `json:"unconfirmed"`
}

func review(c call, box Sandbox) error {
	own, ok := c.Viewer.(*local)
	if !ok {
		return fleet.Refuse(http.StatusConflict, "a served sandbox has no project to bring changes to")
	}
	var chosen choice
	if err := web.Decode(c.w, c.Request, largestRequest, &chosen); err != nil {
		return err
	}
	did, err := own.review(box, c.PathValue("review"), chosen)
	if err != nil {
		return err
	}
	return c.send(did)
}
