package policy

import (
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
)

func hostsOf(t *testing.T, typed string) (hosts []Host) {
	for word := range strings.FieldsSeq(typed) {
		host, err := ParseHost(word)
		must(t, err)
		hosts = append(hosts, host)
	}
	return hosts
}

func TestAClientsRulesOnlyTakeAway(t *testing.T) {
	ceiling := network(t, `network.allow = ["a.test", "*.b.test", "203.0.113.0/24", "2001:db8::/32"]`)
	for _, c := range []struct {
		allow, deny, host, address string
		want                       bool
	}{
		{"", "0.0.0.0/0", "a.test", "203.0.113.1", false},
		{"", "0.0.0.0/0", "2001:db8::1", "2001:db8::1", false},
		{"", "203.0.113.2", "a.test", "203.0.113.1", true},
		{"", "203.0.113.2", "a.test", "::ffff:203.0.113.2", false},
		{"a.test", "203.0.113.0/24", "a.test", "203.0.113.1", true},
		{"a.test", "0.0.0.0/0", "203.0.113.1", "203.0.113.1", false},
		{"*.test", "0.0.0.0/0", "x.b.test", "203.0.113.1", true},
		{"*.test", "0.0.0.0/0", "c.test", "203.0.113.1", false},
		{"203.0.113.1", "0.0.0.0/0", "a.test", "203.0.113.1", true},
		{"203.0.113.1", "0.0.0.0/0", "a.test", "203.0.113.2", false},
		// The ceiling's wildcard leads to nothing private, whatever the client names.
		{"x.b.test 10.0.0.0/8", "0.0.0.0/0", "x.b.test", "10.0.0.1", false},
	} {
		s := Stack{Network: ceiling, Egress: new(atomic.Pointer[Egress])}
		s.Egress.Store(&Egress{Allow: hostsOf(t, c.allow), Deny: hostsOf(t, c.deny)})
		target, _ := ParseTarget(c.host, 443)
		route := s.Connect(target)
		got := route.Allowed() && (target.Name == "" || s.Lookup(target.Name).Allowed()) &&
			(!s.JudgesAddresses(route) || s.Dial(route, netip.MustParseAddr(c.address)).Allowed())
		if got != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestWhatACeilingReachesOfAPattern(t *testing.T) {
	for source, answers := range map[string][2]string{
		``:                                       {"", "a.test 0.0.0.0/0 localhost"},
		`allow = ["*.b.test"]`:                   {"x.b.test *.test 203.0.113.1", "a.test"},
		`allow = ["10.0.0.1:22"]`:                {"10.0.0.0/8", "10.0.0.2 a.test"},
		"mode = \"public\"\ndeny = [\"a.test\"]": {"b.test 203.0.113.1 0.0.0.0/0", "a.test 10.0.0.1 localhost"},
	} {
		for i, typed := range answers {
			for _, host := range hostsOf(t, typed) {
				if network(t, "[network]\n"+source).Reaches(host) != (i == 0) {
					t.Errorf("%s, under %q", host, source)
				}
			}
		}
	}
}
