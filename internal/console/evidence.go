package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// row is an event in short. At is where its line starts, and Time is in milliseconds since 1970.
type row struct {
	At      int64         `json:"at"`
	Time    int64         `json:"t"`
	Kind    audit.Kind    `json:"kind"`
	Verdict audit.Verdict `json:"verdict,omitempty"`
	What    string        `json:"what"`
	Why     string        `json:"why,omitempty"`

	PID      int    `json:"pid,omitempty"`
	Parent   int    `json:"parent,omitempty"`
	Host     string `json:"host,omitempty"`
	Port     uint16 `json:"port,omitempty"`
	Sent     int64  `json:"sent,omitempty"`
	Received int64  `json:"received,omitempty"`
	Fix      string `json:"fix,omitempty"`
}

// damaged is the kind of a line that is no event.
const damaged audit.Kind = "damaged"

func rowOf(at int64, e audit.Event) row {
	r := row{
		At: at, Time: e.Time.UnixMilli(), Kind: e.Kind, Verdict: e.Verdict,
		PID: e.PID, Host: e.Host, Port: e.Port, Sent: e.Sent, Received: e.Received, Fix: e.Fix,
	}
	r.Parent = cmp.Or(e.Caller, e.Parent)
	switch {
	case e.Kind == audit.Ask:
		// Its name has the whole step.
		e.Program, e.Args = "", nil
	case e.Kind != audit.Answer:
		e.Answer = ""
	case e.Answer == string(approval.No):
		r.Verdict = audit.Denied
	}
	r.What, r.Why = e.Readable()
	return r
}

// isRoutine marks what a page that is full can do without.
func (r row) isRoutine() bool {
	return r.Verdict != audit.Denied && slices.Contains([]audit.Kind{
		audit.Exec, audit.Lookup, audit.Connect, audit.Close, audit.Request, audit.File, audit.Syscall, audit.Change,
	}, r.Kind)
}

func openRecord(c call, box Sandbox, parameter string) (*audit.Reader, error) {
	from, err := c.number(parameter)
	if err != nil {
		return nil, err
	}
	record, err := audit.OpenReader(box.Evidence.Folder)
	if files.Missing(err) {
		return nil, fleet.Refuse(http.StatusNotFound, "this sandbox has no record: it ran under a release that kept none, or the record was removed")
	} else if err != nil {
		return nil, err
	}
	if c.URL.Query().Has("latest") {
		err = record.ResumeNearEnd(64 << 10)
	} else {
		err = record.Resume(from)
	}
	if err != nil {
		return nil, errors.Join(fleet.Invalid("the record cannot be read from there"), record.Close())
	}
	return record, nil
}

// events gives a stretch of the record. The page asks again from next, at once if there is more.
func events(c call, box Sandbox) error {
	const stretch = 4 << 20
	record, err := openRecord(c, box, "from")
	if err != nil {
		return err
	}
	defer record.Close()
	rows, skipped, onlyNotable, more := []row{}, 0, c.URL.Query().Has("notable"), true
	for end, moment := record.Offset()+stretch, int64(0); record.Offset() < end; {
		at := record.Offset()
		line, err := record.Line()
		if more = !errors.Is(err, io.EOF); !more {
			break
		} else if err != nil {
			return fleet.Refuse(http.StatusConflict, "the rest of the record is damaged; see the receipt")
		}
		r := row{At: at, Time: moment, Kind: damaged, Verdict: audit.Failed, What: "this line of the record is no event"}
		if e, err := audit.Decode(line); err == nil {
			r = rowOf(at, e)
		}
		if moment = r.Time; onlyNotable && r.isRoutine() {
			skipped++
		} else {
			rows = append(rows, r)
		}
	}
	return c.send(object{"rows": rows, "next": record.Offset(), "more": more, "skipped": skipped})
}

func event(c call, box Sandbox) error {
	record, err := openRecord(c, box, "at")
	if err != nil {
		return err
	}
	defer record.Close()
	line, err := record.Line()
	if err != nil || !json.Valid(line) {
		return fleet.Invalid("no event starts there")
	}
	return c.send(json.RawMessage(line))
}

// receipt gives the account only if its signature is good, and says whether the record bears it out.
func (s *console) receipt(c call, box Sandbox) error {
	if box.State == Running || box.State == Paused && !audit.HasReceipt(box.Evidence.Folder) {
		return c.send(object{})
	}
	if box.Evidence.ID == "" {
		return c.send(object{"conclusion": sandbox.Conclusion{Verdict: sandbox.Unproven, Facts: []string{"it ran under a release of Paddock that kept no record"}}})
	}
	reply := object{}
	err := s.Manager.Holding(box.Evidence, func() error {
		conclusion, err := s.Manager.Conclude(box.Evidence, "")
		if err != nil {
			return err
		}
		if reply["conclusion"] = conclusion; c.Person().Tenant {
			for i, fact := range conclusion.Facts {
				conclusion.Facts[i] = strings.NewReplacer("your own", "the server's", "the sandbox "+box.Evidence.ID, "its boot "+box.Evidence.ID).Replace(fact)
			}
		}
		receipt, unread := audit.ReadReceipt(box.Evidence.Folder)
		key, unkeyed := s.Manager.PublicKey()
		if unread == nil && unkeyed == nil && receipt.SignedBy(key) && receipt.Predicate.Sandbox == box.Evidence.ID {
			reply["account"] = receipt.Predicate
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.send(reply)
}

// evidence sends what `paddock verify` needs, byte for byte.
func (s *console) evidence(c call, box Sandbox) error {
	name := c.PathValue("file")
	c.w.Header().Set("Content-Type", "application/octet-stream")
	switch name {
	case audit.KeyFile:
		key, err := s.Manager.PublicKey()
		if err == nil {
			_, _ = c.w.Write(key.PEM())
		}
		return err
	case audit.RecordFile, audit.ReceiptFile:
		if file, err := files.Open(filepath.Join(box.Evidence.Folder, name)); err == nil {
			defer file.Close()
			http.ServeContent(c.w, c.Request, "", time.Time{}, file)
			return nil
		}
	}
	return fleet.NotFound("file", name)
}
