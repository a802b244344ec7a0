package gateway

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// Refusal is something that a guest tried and that did not get through. Scripts depend on the names.
type Refusal struct {
	// Port is zero for a name that was only looked up.
	Host string `json:"host"`
	Port uint16 `json:"port,omitempty"`
	// Request is the method and path of the first such request.
	Request string `json:"request,omitempty"`
	// Rule is empty if it was allowed, and failed.
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason"`
	Fix    string `json:"fix,omitempty"`
	Count  int    `json:"count"`

	// retryAfter is set for a budget.
	retryAfter time.Duration
	// verdict and answer are what it came from, if anything.
	verdict policy.Verdict
	answer  approval.Answer
}

// Refused is all of a sandbox's refusals, in order. More counts those of the kinds that found no room.
type Refused struct {
	List []Refusal `json:"refused,omitempty"`
	More int       `json:"more_refused,omitempty"`
}

// newRefusal gives nil for a verdict that allows.
func newRefusal(target policy.Target, verdict policy.Verdict) *Refusal {
	if verdict.Allowed() {
		return nil
	}
	return &Refusal{Host: target.Host(), Port: target.Port, Rule: verdict.Rule, Reason: verdict.Reason, Fix: verdict.Fix, verdict: verdict}
}

func (r *Refusal) place() string { return policy.Target{Name: r.Host, Port: r.Port}.String() }

// Subject gives what was refused.
func (r *Refusal) Subject() string {
	if r.Request != "" {
		return r.Request + " on " + r.place()
	}
	return r.place()
}

// Error gives one line, which may hold outside text.
func (r *Refusal) Error() string {
	line := "refused " + r.Subject()
	if r.Rule == "" {
		line = "could not reach " + r.place()
	}
	if r.Count > 1 {
		line += fmt.Sprintf(" (%d times)", r.Count)
	}
	if line += ": " + r.Reason; r.Rule != "" {
		line += " [" + r.Rule + "]"
	}
	if r.Fix != "" {
		line += "; to allow it: " + r.Fix
	}
	return line
}

// response gives the answer to an HTTP client.
func (r *Refusal) response() (status int, header http.Header, body string) {
	header = http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "X-Content-Type-Options": {"nosniff"}, "Cache-Control": {"no-store"}}
	status, body = http.StatusForbidden, fmt.Sprintf("Paddock's sandbox refused %s: %s.\nRule: %s\n", r.Subject(), r.Reason, r.Rule)
	switch {
	case r.Rule == "":
		status, body = http.StatusBadGateway, fmt.Sprintf("Paddock's gateway could not reach %s: %s.\n", r.place(), r.Reason)
	case r.retryAfter != 0:
		status = http.StatusTooManyRequests
		header.Set("Retry-After", strconv.Itoa(int((r.retryAfter+time.Second-1)/time.Second)))
	}
	if r.Fix != "" {
		body += "The person who runs the sandbox can allow it: " + r.Fix + "\n"
	}
	body = text.Block(body)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	return status, header, body
}

func (r *Refusal) respond(w http.ResponseWriter) {
	status, header, body := r.response()
	for name, values := range header {
		w.Header()[name] = values
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
}

// note is called before the guest is told, so that a command cannot end ahead of it.
func (g *Gateway) note(account account, refusal *Refusal) {
	g.journal.add(*refusal)
	g.record.Add(refusal.event())
	// Waiting out a budget is no probing. A failure is, when a range of ports is allowed.
	if refusal.retryAfter == 0 {
		account.countRefusal()
	}
}

// journal keeps one entry for each kind of refusal.
type journal struct {
	mutex sync.Mutex
	Refused
}

func (j *journal) add(r Refusal) {
	// The last places are kept for budgets, or a scan would hide what stopped it.
	const most, keptForBudgets = 100, 10
	j.mutex.Lock()
	defer j.mutex.Unlock()
	same := slices.IndexFunc(j.List, func(known Refusal) bool {
		return known.Rule == r.Rule && (r.retryAfter != 0 || known.Host == r.Host && known.Port == r.Port && (r.Rule == "" || known.Reason == r.Reason))
	})
	switch {
	case same >= 0:
		j.List[same].Count++
	case len(j.List) < most-keptForBudgets || len(j.List) < most && r.retryAfter != 0:
		r.Count = 1
		j.List = append(j.List, r)
	default:
		j.More++
	}
}

func (j *journal) refused() Refused {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	refused := Refused{slices.Clone(j.List), j.More}
	// A budget comes first, since it explains all that followed it.
	slices.SortStableFunc(refused.List, func(a, b Refusal) int { return int(min(b.retryAfter, 1) - min(a.retryAfter, 1)) })
	return refused
}

// clip bounds outside text that goes into a refusal.
func clip(outside string) string {
	const longest = 200
	return text.Line(text.Clip(outside, longest))
}
