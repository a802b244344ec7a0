package policy

import (
	"net/netip"
	"strings"
	"testing"
)

// No packet is sent in this file.

func TestAddressesAreClassedInAnySpelling(t *testing.T) {
	for class, addresses := range map[Class]string{
		Public: "203.0.113.7 9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 169.253.255.255 223.255.255.255 " +
			"2001:db8::1 ::ffff:203.0.113.7 64:ff9b::203.0.113.7 2002:cb00:7107::",
		Private: "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.1.1 100.64.0.1 198.18.0.1 240.0.0.1 fc00::1 fdff::1 fec0::1 " +
			"::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1::",
		Loopback:  "127.0.0.1 127.255.255.254 ::1 ::ffff:127.0.0.1 ::ffff:7f00:1 64:ff9b::7f00:1 2002:7f00:1::1",
		LinkLocal: "169.254.0.1 fe80::1 fe80::1%eth0 febf::1 ::ffff:169.254.0.1",
		Metadata: "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd20:ce::254 " +
			"::ffff:a9fe:a9fe 64:ff9b::a9fe:a9fe 2002:a9fe:a9fe::",
		Reserved: "0.0.0.0 0.1.2.3 224.0.0.1 255.255.255.255 :: ::ffff:0.0.0.0 ::127.0.0.1 ::ffff:0:127.0.0.1 ff02::1 2001::1 100::1",
	} {
		for typed := range strings.FieldsSeq(addresses) {
			if got := Classify(netip.MustParseAddr(typed)); got != class {
				t.Errorf("%s is %s, want %s", typed, got, class)
			}
		}
	}
	if Classify(netip.Addr{}) == Public {
		t.Error("no address at all is public")
	}
}

func TestWhichRulesOpenWhichAddresses(t *testing.T) {
	const all = "203.0.113.7 10.0.0.1 127.0.0.1 169.254.0.1 169.254.169.254 100.100.100.200 0.0.0.0 64:ff9b::a00:1"
	for source, want := range map[string]string{
		`mode = "public"`: "203.0.113.7",
		"mode = 'public'\nask = ['10.0.0.0/8', '127.0.0.0/8', '169.254.169.254']":                  "203.0.113.7",
		"allow = ['a.x.test']\nask = ['10.0.0.0/8']":                                               "203.0.113.7 127.0.0.1",
		"allow = ['*.x.test']" + ruleOf("ask", "a.x.test", "/") + ruleOf("ask", "10.0.0.0/8", "/"): "203.0.113.7",
		`allow = ["*.x.test"]`:                                     "203.0.113.7",
		`allow = ["a.x.test"]`:                                     "203.0.113.7 10.0.0.1 127.0.0.1 64:ff9b::a00:1",
		`allow = ["*.x.test", "10.0.0.0/8"]`:                       "203.0.113.7 10.0.0.1 64:ff9b::a00:1",
		`allow = ["*.x.test", "10.0.0.0/8:22", "localhost"]`:       "203.0.113.7",
		`allow = ["*.x.test", "0.0.0.0/0", "100.64.0.0/10"]`:       "203.0.113.7 10.0.0.1 64:ff9b::a00:1",
		`allow = ["*.x.test", "127.0.0.0/8", "100.100.100.200"]`:   "203.0.113.7 127.0.0.1 100.100.100.200",
		`allow = ["*.x.test", "169.254.0.0/16"]`:                   "203.0.113.7 169.254.0.1 169.254.169.254",
		"allow = ['a.x.test']\ndeny = ['10.0.0.0/8', 'localhost']": "203.0.113.7",
	} {
		n := network(t, "[network]\n"+source)
		route := n.Connect(Target{Name: "a.x.test", Port: 443})
		var got []string
		for typed := range strings.FieldsSeq(all) {
			if route.Allowed() && n.Dial(route, netip.MustParseAddr(typed)).Allowed() {
				got = append(got, typed)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s\nopens %v\nwant  %s", source, got, want)
		}
	}
}

func TestANameThatCouldBeReadAsAnAddressIsNoName(t *testing.T) {
	for _, name := range []string{
		"2130706433", "0x7f000001", "0x7f.1", "0177.0.0.1", "127.1", "a.0X1", "", ".", "a..b", "a.test..", "a b.test", "a\x00.test", "\u212a.test", "a.test:80",
		strings.Repeat("a", 64) + ".test", strings.Repeat("a.", 127) + "a",
	} {
		if normal, ok := NormalName(name); ok {
			t.Errorf("%q is taken as %q", name, normal)
		}
	}
	if normal, _ := NormalName("_A.1-b.Test."); normal != "_a.1-b.test" {
		t.Errorf("got %q", normal)
	}
}
