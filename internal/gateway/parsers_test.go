package gateway

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/secret"
)

func allowing(t testing.TB, pattern string) *Gateway {
	host, err := policy.ParseHost(pattern)
	if err != nil {
		t.Fatal(err)
	}
	g, err := New(Config{Policy: policy.Network{Allow: []policy.Host{host}, Proxy: policy.NoProxy}})
	if err != nil {
		t.Fatal(err)
	}
	g.record = noRecord{}
	return g
}

type noRecord struct{}

func (noRecord) Add(audit.Event)         {}
func (noRecord) Uploading(string, int64) {}

func query(name string, kind dnsmessage.Type) []byte {
	packed, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
	return packed
}

func FuzzDNS(f *testing.F) {
	f.Add(query("A.ok.test.", dnsmessage.TypeA))
	f.Add(query("a.ok.test.", dnsmessage.TypeTXT))
	f.Add(query("no.test.", dnsmessage.TypeA))
	g := allowing(f, "*.ok.test")
	f.Fuzz(func(t *testing.T, packet []byte) {
		answer := g.answer(packet)
		if answer == nil {
			return
		}
		var reply dnsmessage.Message
		if err := reply.Unpack(answer); err != nil || len(answer) > 512 {
			t.Fatalf("an answer of %d bytes: %v", len(answer), err)
		}
		for _, record := range reply.Answers {
			target := g.names.target(netip.AddrPortFrom(netip.AddrFrom4(record.Body.(*dnsmessage.AResource).A), 443))
			if !strings.EqualFold(target.Name+".", reply.Questions[0].Name.String()) || !strings.HasSuffix(target.Name, ".ok.test") && target.Name != "localhost" {
				t.Errorf("%s leads to %s", reply.Questions[0].Name, target)
			}
		}
	})
}

func TestAFloodOfNamesCostsBoundedMemory(t *testing.T) {
	g := allowing(t, "*.ok.test")
	for i := range 3 * standIns {
		g.answer(query(fmt.Sprintf("%d.ok.test.", i), dnsmessage.TypeA))
		g.answer(query(fmt.Sprintf("%d.no.test.", i), dnsmessage.TypeA))
	}
	refused := g.Close()
	if len(g.names.index) != standIns || len(refused.List) > 100 || len(refused.List)+refused.More != 3*standIns {
		t.Errorf("%d names, %d refusals and %d more", len(g.names.index), len(refused.List), refused.More)
	}
	if got := g.names.target(netip.AddrPortFrom(netip.AddrFrom4(g.names.address("new.ok.test")), 1)); got.Name != "new.ok.test" {
		t.Errorf("an address that was used again leads to %s", got)
	}
}

func FuzzSniffer(f *testing.F) {
	for _, seed := range []string{"GET / HTTP/1.1\r\n\r\n", "x * HTTP/1.0\n\n", "\x16\x03\x01", "SSH-2.0-x / HTTP/1.1\r\n\r\n", "PING\r\n", "PRI * HTTP/2.0\r\n\r\n"} {
		f.Add([]byte(seed), uint8(3))
	}
	f.Fuzz(func(t *testing.T, data []byte, cut uint8) {
		var whole, pieces sniffer
		whole.feed(data)
		for piece := range slices.Chunk(data, int(cut)+1) {
			pieces.feed(piece)
		}
		if whole.protocol != pieces.protocol {
			t.Errorf("whole it is %d, and in pieces %d", whole.protocol, pieces.protocol)
		}
		if r, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(data))); err == nil && len(r.Method) <= longestMethod && whole.protocol != speaksHTTP {
			t.Errorf("a server takes %q for HTTP, and we do not", data)
		}
	})
}

type readOnlyConn struct {
	net.Conn
	from io.Reader
}

func (c readOnlyConn) Read(data []byte) (int, error) { return c.from.Read(data) }

func FuzzHello(f *testing.F) {
	// It names a.test, in two records.
	const body = "\x03\x03" + "0123456789abcdef0123456789abcdef" + "\x00\x00\x02\x13\x01\x01\x00" + "\x00\x0f\x00\x00\x00\x0b\x00\x09\x00\x00\x06a.test"
	seed := fmt.Appendf(nil, "\x16\x03\x01\x00\x04\x01\x00\x00%c\x16\x03\x01\x00%[1]c%s", len(body), body)
	if hello, _ := (&guestConn{Conn: readOnlyConn{from: bytes.NewReader(seed)}}).peekHello(); hello.serverName != "a.test" {
		f.Fatalf("the seed names %q", hello.serverName)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		conn := &guestConn{Conn: readOnlyConn{from: bytes.NewReader(data)}}
		conn.peekHello()
		if again, _ := io.ReadAll(conn); !bytes.Equal(again, data) {
			t.Error("peeking changed the stream")
		}
	})
}

func FuzzCredential(f *testing.F) {
	for _, seed := range []string{"Bearer PLACE", `Token token="PLACE"`, basic("u", "PLACE"), basic("PLACE", ""), "Bearer PLACE, Bearer other"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		filled, ok := fill(value, secret.Secret{Value: "\x01", Placeholder: "PLACE"})
		if user, password, isBasic := parseBasic(filled); isBasic {
			if user != "\x01" && password != "\x01" {
				t.Errorf("%q became %q", value, filled)
			}
			return
		}
		for word := range strings.FieldsFuncSeq(filled, func(c rune) bool { return strings.ContainsRune(` ="`, c) }) {
			if len(word) > longestLabel || word != "\x01" && strings.ContainsAny(word, "0123456789\x01") {
				t.Errorf("%q has room for another credential", value)
			}
		}
		if ok != (strings.Count(filled, "\x01") == 1) {
			t.Errorf("%q became %q, %v", value, filled, ok)
		}
	})
}

func FuzzMask(f *testing.F) {
	f.Add("a secret-value, secret-valusecret-value", "secret-value", uint8(4))
	f.Add("aabaabaabaab", "aabaab", uint8(0))
	f.Fuzz(func(t *testing.T, body, value string, cut uint8) {
		if len(value) <= mostShown || strings.Contains(value, "*") {
			return
		}
		m := mask{[]byte(value), []byte(value[1:] + "!")}
		var pieces []io.Reader
		for piece := range slices.Chunk([]byte(body), int(cut)+1) {
			pieces = append(pieces, bytes.NewReader(piece))
		}
		got, err := io.ReadAll(&maskedBody{ReadCloser: io.NopCloser(io.MultiReader(pieces...)), mask: m})
		want := m.text(body)
		if err != nil || len(got) != len(body) || bytes.Contains(got, []byte(value)) {
			t.Fatalf("got %q, %v", got, err)
		}
		// A byte may show only at the very start of a value.
		for i := range got {
			if got[i] != want[i] && (got[i] != body[i] || i >= mostShown && strings.HasSuffix(m.text(body[:i+1]), "****") && !strings.Contains(body, "*")) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	})
}

func TestARateComesBackAMinuteAfterEachRequest(t *testing.T) {
	account := newLedger([]policy.Budget{{RequestsPerMinute: 2}}, 1).account(policy.Target{Name: "a.test"})
	var waits []time.Duration
	for _, second := range []time.Duration{0, 20, 30, 60, 61, 80} {
		waits = append(waits, 0)
		if refusal := account.request(time.Unix(0, 0).Add(second*time.Second), 0); refusal != nil {
			waits[len(waits)-1] = refusal.retryAfter / time.Second
		}
	}
	if want := []time.Duration{0, 0, 30, 0, 19, 0}; !slices.Equal(waits, want) {
		t.Errorf("got %d, want %d", waits, want)
	}
}
