package serve

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// row is an entry of a list. A page starts after the place of the last, which holds when entries come and go.
type row struct {
	time  time.Time
	id    string
	value object
}

func (r row) place() string { return fmt.Sprintf("%020d-%s", r.time.UnixNano(), r.id) }

func sendPage(c call, rows []row) error {
	const mostRows = 100
	query := c.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(mostRows)))
	if err != nil || limit < 1 || limit > mostRows {
		return fleet.Invalid("limit is from 1 to %d", mostRows)
	}
	direction, known := map[string]int{"": -1, "desc": -1, "asc": 1}[query.Get("order")]
	if !known {
		return fleet.Invalid("order is asc or desc")
	}
	slices.SortFunc(rows, func(a, b row) int { return direction * cmp.Or(a.time.Compare(b.time), strings.Compare(a.id, b.id)) })
	if after := query.Get("nextToken"); after != "" {
		if _, err := strconv.ParseUint(after[:min(len(after), 20)], 10, 64); err != nil || len(after) < 21 {
			return fleet.Invalid("nextToken is not one that this server gave")
		}
		rows = slices.DeleteFunc(rows, func(r row) bool { return direction*strings.Compare(r.place(), after) <= 0 })
	}
	if len(rows) > limit {
		c.w.Header().Set("X-Next-Token", rows[limit-1].place())
	}
	page := []object{}
	for _, r := range rows[:min(len(rows), limit)] {
		page = append(page, r.value)
	}
	return web.Send(c.w, http.StatusOK, page)
}

// metadataFilter undoes the two further encodings that the SDKs give each key and value.
func metadataFilter(typed string) (map[string]string, error) {
	pairs, err := url.ParseQuery(typed)
	filter := map[string]string{}
	for key, values := range pairs {
		name, nameErr := url.PathUnescape(key)
		value, valueErr := url.PathUnescape(values[0])
		filter[name], err = value, cmp.Or(err, nameErr, valueErr)
	}
	if err != nil {
		return nil, fleet.Invalid("metadata is written KEY=VALUE&KEY=VALUE, with each part percent-encoded")
	}
	return filter, nil
}

func listOf(query url.Values, name string) []string {
	return strings.FieldsFunc(strings.Join(query[name], ","), func(c rune) bool { return c == ',' })
}

func list(c call) error {
	query := c.URL.Query()
	filter, err := metadataFilter(query.Get("metadata"))
	if err != nil {
		return err
	}
	phases, template := listOf(query, "state"), query.Get("template")
	if slices.ContainsFunc(phases, func(phase string) bool { return phase != "running" && phase != "paused" }) {
		return fleet.Invalid("a state is running or paused")
	} else if !strings.HasPrefix(c.URL.Path, "/v2/") {
		phases = []string{"running"}
	}
	var after time.Time
	if typed := query.Get("startedAfter"); typed != "" && after.UnmarshalText([]byte(typed)) != nil {
		return fleet.Invalid("startedAfter is a time such as 2026-01-31T12:00:00Z")
	}
	states, err := c.account.Alive(c.Context())
	if err != nil {
		return err
	}
	var rows []row
	for _, state := range states {
		fits := (len(phases) == 0 || slices.Contains(phases, phaseOf(state))) && !state.Started.Before(after) &&
			(template == "" || template == state.Template || strings.EqualFold(template, state.Alias))
		for key, wanted := range filter {
			value, has := state.Metadata[key]
			fits = fits && has && value == wanted
		}
		if fits {
			rows = append(rows, row{state.Started, state.ID, listed(state)})
		}
	}
	return sendPage(c, rows)
}
