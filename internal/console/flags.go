package console

import (
	"bytes"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/audit"
)

// flagCache knows which flags the sandboxes in a list have raised, without reading a record twice.
type flagCache struct {
	mutex    sync.Mutex
	byFolder map[string]raised
}

type raised struct {
	names []string
	// read is how far the record has been, and final says that a receipt has told instead.
	read  int64
	final bool
}

func (c *flagCache) of(box Sandbox) []string {
	const mostKept = 20_000
	folder := box.Evidence.Folder
	c.mutex.Lock()
	r := c.byFolder[folder]
	c.mutex.Unlock()
	if r.final {
		return r.names
	}
	if receipt, err := audit.ReadReceipt(folder); err != nil {
		r.readOn(folder)
	} else {
		for _, flag := range receipt.Predicate.Flags {
			r.add(flag.Name)
		}
		r.final = true
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.byFolder == nil || len(c.byFolder) > mostKept {
		c.byFolder = map[string]raised{}
	}
	c.byFolder[folder] = r
	return r.names
}

func (r *raised) add(name string) {
	if !slices.Contains(r.names, name) {
		r.names = append(slices.Clip(r.names), name)
	}
}

func (r *raised) readOn(folder string) {
	const mostAtOnce = 16 << 20
	record, err := audit.OpenReader(folder)
	if err != nil {
		return
	}
	defer record.Close()
	for err = record.Resume(r.read); err == nil && record.Offset() < r.read+mostAtOnce; {
		var line []byte
		// Inside a string, these quotes would be escaped.
		if line, err = record.Line(); bytes.Contains(line, []byte(`"kind":"flag"`)) {
			flag, _ := audit.Decode(line)
			r.add(flag.Name)
		}
	}
	r.read = record.Offset()
}
