package gateway

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

// placeTime is how long a connection waits for a place. One that the guest has just closed keeps
// its own until the server has closed too.
const placeTime = time.Second

// spentForGood is the Retry-After of a budget that will not come back. Clients sleep for as long as they are told.
const spentForGood = time.Minute

// ledger is what a sandbox has used of its budgets.
type ledger struct {
	// mutex guards the counts in all purses, so that several are charged together or not at all.
	mutex  *sync.Mutex
	purses []*purse
}

type purse struct {
	policy.Budget
	up, down                                *rate.Limiter
	requests, uploaded, connections, denied int64
	// lastMinute holds the times of the latest requests.
	lastMinute []time.Time
}

func newLedger(budgets []policy.Budget, mostConnections int64) ledger {
	builtIn := policy.Budget{Connections: mostConnections, Host: policy.Host{Origin: policy.Origin{Source: "built in"}}}
	l := ledger{mutex: new(sync.Mutex)}
	for _, budget := range append(slices.Clip(budgets), builtIn) {
		p := &purse{Budget: budget}
		if budget.Bandwidth != 0 {
			// A tenth of a second's worth, so that traffic flows evenly.
			burst := int(min(budget.Bandwidth/10, largestMove))
			p.up, p.down = rate.NewLimiter(rate.Limit(budget.Bandwidth), burst), rate.NewLimiter(rate.Limit(budget.Bandwidth), burst)
		}
		l.purses = append(l.purses, p)
	}
	return l
}

// account is the part of a ledger that applies to one target.
type account struct {
	ledger
	target policy.Target
}

func (l ledger) account(target policy.Target) account {
	l.purses = slices.DeleteFunc(slices.Clone(l.purses), func(p *purse) bool { return !p.Applies(target) })
	return account{l, target}
}

// charge calls take on every purse, unless over names a part of one that is used up.
func (a account) charge(over func(*purse) (part string, retryAfter time.Duration), take func(*purse)) *Refusal {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, p := range a.purses {
		part, retryAfter := over(p)
		if reached(p.denied, p.Refusals) {
			part, retryAfter = policy.BudgetRefusals, spentForGood
		}
		if part != "" {
			refusal := newRefusal(a.target, p.Spent(part))
			refusal.retryAfter = retryAfter
			return refusal
		}
	}
	for _, p := range a.purses {
		take(p)
	}
	return nil
}

func reached(used, limit int64) bool { return limit != 0 && used >= limit }

func (a account) each(change func(*purse)) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, p := range a.purses {
		change(p)
	}
}

func (a account) open() *Refusal {
	return a.charge(func(p *purse) (string, time.Duration) {
		if reached(p.connections, p.Connections) {
			return policy.BudgetConnections, placeTime
		}
		return "", 0
	}, func(p *purse) { p.connections++ })
}

func (a account) close()        { a.each(func(p *purse) { p.connections-- }) }
func (a account) countRefusal() { a.each(func(p *purse) { p.denied++ }) }

// request charges for one request. It is refused at once if its body, of a known size, will not fit.
func (a account) request(now time.Time, size int64) *Refusal {
	return a.charge(func(p *purse) (string, time.Duration) {
		for len(p.lastMinute) > 0 && now.Sub(p.lastMinute[0]) >= time.Minute {
			p.lastMinute = p.lastMinute[1:]
		}
		switch {
		case reached(p.requests, p.Requests):
			return policy.BudgetRequests, spentForGood
		case p.Upload != 0 && size > p.Upload-p.uploaded:
			return policy.BudgetUpload, spentForGood
		case reached(int64(len(p.lastMinute)), p.RequestsPerMinute):
			return policy.BudgetRate, time.Minute - now.Sub(p.lastMinute[0])
		}
		return "", 0
	}, func(p *purse) {
		if p.requests++; p.RequestsPerMinute != 0 {
			p.lastMinute = append(p.lastMinute, now)
		}
	})
}

// countsRequests reports whether a request budget applies, and whether one names the very port.
func (a account) countsRequests() (counts, onThisPort bool) {
	for _, p := range a.purses {
		counts, onThisPort = counts || p.CountsRequests(), onThisPort || p.CountsRequests() && p.Host.HasPort()
	}
	return counts, onThisPort
}

// boundsConnections reports whether a budget does, besides the built-in one.
func (a account) boundsConnections() bool {
	return slices.ContainsFunc(a.purses[:len(a.purses)-1], func(p *purse) bool { return p.Connections != 0 })
}

// within reports whether all that applies to this account also applies to another.
func (a account) within(other account) bool {
	return !slices.ContainsFunc(a.purses, func(p *purse) bool { return !slices.Contains(other.purses, p) })
}

// step gives how many bytes to move at a time.
func (a account) step() int {
	step := largestMove
	for _, p := range a.purses {
		if p.up != nil {
			step = min(step, p.up.Burst())
		}
	}
	return step
}

// sending is called before at most a step of bytes go out, and receiving before they come in.
func (a account) sending(ctx context.Context, size int) error {
	if refusal := a.charge(func(p *purse) (string, time.Duration) {
		if p.Upload != 0 && int64(size) > p.Upload-p.uploaded {
			return policy.BudgetUpload, spentForGood
		}
		return "", 0
	}, func(p *purse) { p.uploaded += int64(size) }); refusal != nil {
		return refusal
	}
	return a.pace(ctx, size, func(p *purse) *rate.Limiter { return p.up })
}

func (a account) receiving(ctx context.Context, size int) error {
	return a.pace(ctx, size, func(p *purse) *rate.Limiter { return p.down })
}

func (a account) pace(ctx context.Context, size int, direction func(*purse) *rate.Limiter) error {
	for _, p := range a.purses {
		if limiter := direction(p); limiter != nil {
			if err := limiter.WaitN(ctx, size); err != nil {
				return err
			}
		}
	}
	return nil
}

// meteredConn is a connection to a server that charges a session's account.
type meteredConn struct {
	net.Conn
	session *session
}

func (c meteredConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data[:min(len(data), c.session.account.step())])
	if n > 0 && err == nil {
		err = c.session.receiving(n)
	}
	return n, err
}

func (c meteredConn) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, c.session.account.step()) {
		if err := c.session.sending(len(piece)); err != nil {
			return written, err
		}
		n, err := c.Conn.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (c meteredConn) CloseWrite() error { return closeWrite(c.Conn) }
