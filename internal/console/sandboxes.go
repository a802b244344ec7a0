package console

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/usage"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// object is a reply that only the page reads.
type object = map[string]any

const largestRequest = 8 << 20

func (c call) send(value any) error { return web.Send(c.w, http.StatusOK, value) }

// number reads a parameter, which may be missing.
func (c call) number(name string) (int64, error) {
	value, err := strconv.ParseInt(cmp.Or(c.URL.Query().Get(name), "0"), 10, 64)
	if err != nil || value < 0 {
		return 0, fleet.Invalid("%s is a whole number, from 0", name)
	}
	return value, nil
}

func inbox(c call) error {
	waiting, silent := c.Requests()
	slices.SortFunc(waiting, func(a, b Request) int { return cmp.Or(a.Asked.Compare(b.Asked), cmp.Compare(a.ID, b.ID)) })
	slices.Sort(silent)
	return c.send(object{"person": c.Person(), "now": time.Now(), "requests": waiting, "silent": silent})
}

func answer(c call) error {
	var given approval.Answer
	if err := web.Decode(c.w, c.Request, largestRequest, &given); err != nil {
		return err
	}
	return web.Done(c.w, c.Answer(c.PathValue("request"), approval.Answer{Choice: given.Choice, Note: given.Note}))
}

// listed is a Sandbox with the end of its usage, if it runs.
type listed struct {
	Sandbox
	Usage *usage.History `json:"usage,omitempty"`
}

func (s *console) list(c call) error {
	const usual, most, mostPlotted, samplesEach = 50, 2000, 50, 61
	limit, err := c.number("limit")
	if err != nil {
		return err
	}
	words, show := strings.Fields(strings.ToLower(c.URL.Query().Get("match"))), c.URL.Query().Get("show")
	counts, found := map[string]int{"all": 0, Running: 0, "pending": 0}, []Sandbox{}
	for _, box := range c.Sandboxes() {
		// Most may be a pool's, and only the server knows which are paused.
		if box.Served && len(words) == 0 {
			continue
		}
		groups := map[string]bool{"all": true, Running: box.State == Running, "pending": box.Pending != ""}
		for group, within := range groups {
			if within {
				counts[group]++
			}
		}
		if groups[cmp.Or(show, "all")] && box.matches(words) {
			found = append(found, box)
		}
	}
	rank := map[string]int{Running: 0, Paused: 1, Ended: 2}
	slices.SortFunc(found, func(a, b Sandbox) int {
		return cmp.Or(rank[a.State]-rank[b.State], b.Started.Compare(a.Started), cmp.Compare(a.ID, b.ID))
	})
	rows := make([]listed, min(len(found), int(min(cmp.Or(limit, usual), most))))
	for i := range rows {
		found[i].Flags = s.flags.of(found[i])
		if rows[i].Sandbox = found[i]; found[i].State == Running && i < mostPlotted {
			if history, err := usage.Read(found[i].Evidence.Folder); err == nil {
				history = history.Since(found[i].Started)
				history.Samples = history.Samples[max(0, len(history.Samples)-samplesEach):]
				rows[i].Usage = &history
			}
		}
	}
	return c.send(object{"sandboxes": rows, "found": len(found), "counts": counts, "most": most})
}

func (s Sandbox) matches(words []string) bool {
	if len(words) == 0 {
		return true
	}
	all := strings.ToLower(fmt.Sprintln(s.ID, s.Name, s.Project, s.Command, s.Isolation, s.Cause, slices.Collect(maps.Values(s.Metadata))))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) })
}

// describe adds the first two events, which have the policy and the grades.
func (s *console) describe(c call, box Sandbox) error {
	box.Flags = s.flags.of(box)
	described := object{"sandbox": box}
	for e, err := range audit.Read(box.Evidence.Folder) {
		if err != nil || e.Seq > 2 {
			break
		}
		if e.Kind == audit.Start || e.Kind == audit.Controls {
			described[string(e.Kind)] = e
		}
	}
	return c.send(described)
}

func stop(c call, box Sandbox) error {
	if box.State == Ended {
		return fleet.Refuse(http.StatusConflict, "it has ended already")
	}
	return web.Done(c.w, c.Stop(box))
}

func plots(c call, box Sandbox) error {
	history, err := usage.Read(box.Evidence.Folder)
	if err != nil && !files.Missing(err) {
		return err
	}
	return c.send(history.Since(box.Started))
}
