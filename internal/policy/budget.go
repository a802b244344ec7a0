package policy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// Budget bounds the traffic to some hosts together, or of the whole sandbox. Zero is no bound.
type Budget struct {
	// Host has only its Origin if the budget is the sandbox's.
	Host                        Host
	RequestsPerMinute, Requests int64
	// Bandwidth is in bytes a second, each way. Upload is in bytes.
	Bandwidth, Upload     int64
	Connections, Refusals int64
}

// The parts of a budget, by their keys.
const (
	BudgetRate        = "requests_per_minute"
	BudgetRequests    = "requests"
	BudgetBandwidth   = "bandwidth"
	BudgetUpload      = "upload"
	BudgetConnections = "connections"
	BudgetRefusals    = "refusals"

	// MostConnections is how many connections any sandbox can have open.
	MostConnections = 4096
)

type budgetPart struct {
	key    string
	amount *int64
	// least and most bound what can be set.
	least, most int64
}

func (b *Budget) parts() []budgetPart {
	return []budgetPart{
		{BudgetRate, &b.RequestsPerMinute, 1, 1_000_000}, {BudgetRequests, &b.Requests, 1, 1 << 50},
		{BudgetBandwidth, &b.Bandwidth, 1 << 10, 1 << 50}, {BudgetUpload, &b.Upload, 1 << 10, 1 << 50},
		{BudgetConnections, &b.Connections, 1, MostConnections}, {BudgetRefusals, &b.Refusals, 1, 1 << 50},
	}
}

func (p budgetPart) isSize() bool { return p.key == BudgetBandwidth || p.key == BudgetUpload }

func (p budgetPart) format(amount int64) string {
	if p.isSize() {
		return text.Size(amount)
	}
	return strconv.FormatInt(amount, 10)
}

func (p budgetPart) parse(typed string) (err error) {
	value, example := strings.ToLower(strings.TrimSpace(typed)), "a whole number"
	if p.isSize() {
		example = "a size with its unit, such as 10M,"
		*p.amount, err = parseSize(strings.TrimSuffix(value, "/s"))
	} else {
		*p.amount, err = strconv.ParseInt(value, 10, 64)
	}
	if err != nil || *p.amount < p.least || *p.amount > p.most {
		return fmt.Errorf("cannot use %q: write %s from %s to %s, or leave the key out", typed, example, p.format(p.least), p.format(p.most))
	}
	return nil
}

func parseBudget(t *table) []fmt.Stringer {
	var b Budget
	for _, part := range b.parts() {
		t.one(part.key, part.parse)
	}
	empty := b == Budget{}
	t.one("host", func(value string) (err error) {
		b.Host, err = ParseHost(value)
		return err
	})
	if empty {
		t.incomplete = errors.New("it bounds nothing; add a key such as " + BudgetRate)
	}
	return []fmt.Stringer{b}
}

// Applies reports whether traffic to a target counts.
func (b Budget) Applies(t Target) bool { return b.Host.String() == "" || b.Host.Binds(t) }

// CountsRequests reports whether the budget needs to see inside TLS.
func (b Budget) CountsRequests() bool { return b.RequestsPerMinute != 0 || b.Requests != 0 }

func (b Budget) describe(only string) string {
	var words []string
	for _, part := range b.parts() {
		if *part.amount != 0 && (only == "" || only == part.key) {
			words = append(words, part.key+" "+part.format(*part.amount))
		}
	}
	if host := b.Host.String(); host != "" {
		return strings.Join(words, ", ") + " for " + host
	}
	return strings.Join(words, ", ")
}

func (b Budget) String() string { return b.describe("") }

// Spent gives the verdict for when one part of the budget is used up.
func (b Budget) Spent(part string) Verdict {
	return Verdict{Rule: ruleName(KeyBudget, b.describe(part), b.Host.Origin), Reason: "a budget is used up", Fix: "raise " + part}
}
