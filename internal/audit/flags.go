package audit

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// The flags.
const (
	PortScan  = "port_scan"
	Mining    = "mining"
	DNSTunnel = "dns_tunnel"
	Upload    = "upload"
)

// The thresholds, each for a whole run.
const (
	// scannedPorts of one host, or scannedAddresses, that were refused or did not answer.
	scannedPorts     = 25
	scannedAddresses = 50
	// longNames with a label of longLabel bytes, or manyNames of any length, below one domain.
	longLabel = 24
	longNames = 20
	manyNames = 250
	// uploadBytes to one domain.
	uploadBytes = 50 << 20

	// mostWatched bounds the hosts and domains that each count keeps, and mostRaised the flags of each name.
	mostWatched = 512
	mostRaised  = 8
)

// detector finds what looks like abuse in a stream of events. Its zero value is ready.
type detector struct {
	// isModel may be nil.
	isModel func(host string) bool

	ports, addresses, long, names spread
	uploads                       map[string]*upload
	// raised maps a flag to its subjects.
	raised map[string][]string
	// found waits to be taken by the log.
	found []Event
}

// upload has three views of the same bytes. Each may lag behind the others.
type upload struct{ underWay, closed, requested int64 }

func (u *upload) total() int64 { return max(u.underWay, u.closed, u.requested) }

// spread counts different members for each key.
type spread map[string]map[string]bool

// reaches adds a member, and reports whether that brings the key to a threshold.
func (s *spread) reaches(key, member string, threshold int) bool {
	if (*s)[key] == nil {
		makeRoom((*map[string]map[string]bool)(s), func(members map[string]bool) int64 { return int64(len(members)) })
		(*s)[key] = map[string]bool{}
	}
	members := (*s)[key]
	if len(members) == threshold {
		return false
	}
	members[member] = true
	return len(members) == threshold
}

// makeRoom forgets the least suspect of a few keys, if a table is full.
func makeRoom[V any](table *map[string]V, weight func(V) int64) {
	if *table == nil {
		*table = map[string]V{}
	}
	if len(*table) < mostWatched {
		return
	}
	const sample = 16
	lightest, least, seen := "", int64(0), 0
	for key, value := range *table {
		if seen++; seen > sample {
			break
		}
		if w := weight(value); seen == 1 || w < least {
			lightest, least = key, w
		}
	}
	delete(*table, lightest)
}

func (d *detector) raise(name, subject string, cause *Event, format string, args ...any) {
	if len(d.raised[name]) == mostRaised || slices.Contains(d.raised[name], subject) {
		return
	}
	if d.raised == nil {
		d.raised = map[string][]string{}
	}
	d.raised[name] = append(d.raised[name], subject)
	d.found = append(d.found, Event{Kind: Flag, Source: cause.Source, Name: name, Reason: fmt.Sprintf(format, args...), Host: cause.Host, PID: cause.PID})
}

func (d *detector) see(e *Event) {
	switch e.Kind {
	case Exec:
		d.seeExec(e)
	case Lookup:
		d.seePool(e)
		d.seeName(e)
	case Connect:
		d.seePool(e)
		d.seeConnect(e)
	case Close:
		d.seePool(e)
		d.seeUpload(e, upload{closed: e.Sent})
	case Request:
		if e.Verdict != Denied {
			d.seeUpload(e, upload{requested: e.Sent})
		}
	default:
	}
}

func (d *detector) seeExec(e *Event) {
	names := [2]string{string(e.Program)}
	if len(e.Args) > 0 {
		names[1] = string(e.Args[0])
	}
	for _, name := range names {
		if name = path.Base(name); isAny(name,
			"xmrig", "xmrig-notls", "xmr-stak", "xmr-stak-rx", "minerd", "cpuminer", "cpuminer-multi", "cpuminer-opt", "ccminer", "cgminer", "bfgminer",
			"sgminer", "ethminer", "nbminer", "lolminer", "phoenixminer", "nanominer", "teamredminer", "srbminer-multi", "kdevtmpfsi") {
			d.raise(Mining, name, e, "%s, a known miner, was started", name)
		}
	}
	for _, arg := range e.Args {
		if _, rest, found := strings.Cut(string(arg), "stratum"); found {
			scheme, pool, _ := strings.Cut(rest, "://")
			if pool != "" && isAlphanumeric(pool[0]) && isAny(strings.TrimLeft(scheme, "12"), "", "+tcp", "+ssl", "+tls", "+tcps") {
				d.raise(Mining, names[0], e, "%s was given the address of a mining pool", path.Base(names[0]))
			}
		}
	}
}

func (d *detector) seePool(e *Event) {
	if e.Protocol == "stratum" {
		d.raise(Mining, domainOf(e.Host), e, "a connection to %s spoke the mining protocol stratum", e.Host)
	}
	if domain := domainOf(e.Host); isAny(domain,
		"2miners.com", "antpool.com", "c3pool.com", "ethermine.org", "f2pool.com", "hashvault.pro", "herominers.com", "minergate.com", "minexmr.com",
		"miningpoolhub.com", "moneroocean.stream", "nanopool.org", "nicehash.com", "supportxmr.com", "unmineable.com", "viabtc.com", "xmrpool.eu") {
		d.raise(Mining, domain, e, "%s is a known mining pool", e.Host)
	}
}

func (d *detector) seeName(e *Event) {
	domain := domainOf(e.Host)
	for label := range strings.SplitSeq(strings.TrimSuffix(e.Host, domain), ".") {
		if len(label) >= longLabel && d.long.reaches(domain, e.Host, longNames) {
			d.raise(DNSTunnel, domain, e, "%d different long names were looked up below %s", longNames, domain)
		}
	}
	if d.names.reaches(domain, e.Host, manyNames) {
		d.raise(DNSTunnel, domain, e, "%d different names were looked up below %s", manyNames, domain)
	}
}

func (d *detector) seeConnect(e *Event) {
	if e.Verdict != Denied && e.Verdict != Failed {
		return
	}
	if d.ports.reaches(e.Host, strconv.Itoa(int(e.Port)), scannedPorts) {
		d.raise(PortScan, e.Host, e, "%d ports of %s were tried in vain", scannedPorts, e.Host)
	}
	if _, err := netip.ParseAddr(e.Host); err == nil && d.addresses.reaches("", e.Host, scannedAddresses) {
		d.raise(PortScan, "", e, "%d addresses were tried in vain, the last %s", scannedAddresses, e.Host)
	}
}

func (d *detector) seeUpload(e *Event, more upload) {
	if more.total() <= 0 || d.isModel != nil && d.isModel(e.Host) {
		return
	}
	domain := domainOf(e.Host)
	if d.uploads[domain] == nil {
		makeRoom(&d.uploads, (*upload).total)
		d.uploads[domain] = &upload{}
	}
	u := d.uploads[domain]
	*u = upload{u.underWay + more.underWay, u.closed + more.closed, u.requested + more.requested}
	if u.total() >= uploadBytes {
		d.raise(Upload, domain, e, "%s or more were sent to %s", text.Size(uploadBytes), domain)
	}
}

// domainOf gives the part of a name that one owner is likely to hold, or an address as it is.
// The list of public suffixes would be exact, and would add half a megabyte to the program.
func domainOf(host string) string {
	if _, err := netip.ParseAddr(host); err == nil {
		return host
	}
	labels, kept := strings.Split(strings.TrimSuffix(host, "."), "."), 2
	if n := len(labels); n > 2 && len(labels[n-1]) == 2 && isAny(labels[n-2], "co", "com", "org", "net", "ac", "gov", "edu", "ne", "or") {
		kept = 3
	}
	return strings.Join(labels[max(len(labels)-kept, 0):], ".")
}
