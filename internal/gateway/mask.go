package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/secret"
)

// mask is what a reply must not show. Each byte of it becomes a star, so that lengths stay true.
type mask [][]byte

// newMask covers the values as a server is likely to repeat them, and the headers that were made of them.
func newMask(secrets []secret.Secret, headers map[string]string) mask {
	var forms []string
	for _, s := range secrets {
		quoted, _ := json.Marshal(s.Value)
		inJSON := string(quoted[1 : len(quoted)-1])
		forms = append(forms, s.Value, url.QueryEscape(s.Value), inJSON, strings.ReplaceAll(inJSON, "/", `\/`))
	}
	for _, value := range headers {
		if _, _, isBasic := parseBasic(value); isBasic {
			forms = append(forms, strings.TrimRight(value[len("Basic "):], "="))
		}
	}
	slices.Sort(forms)
	var m mask
	for _, form := range slices.Compact(forms) {
		m = append(m, []byte(form))
	}
	return m
}

func maskOfLogin(login *url.Userinfo) mask {
	password, _ := login.Password()
	return newMask([]secret.Secret{{Value: strings.TrimRight(basic(login.Username(), password)[len("Basic "):], "=")}}, nil)
}

// apply masks a copy, since one value may overlap another.
func (m mask) apply(masked, original []byte) {
	for _, value := range m {
		for from := 0; ; from++ {
			at := bytes.Index(original[from:], value)
			if at < 0 {
				break
			}
			from += at
			copy(masked[from:], bytes.Repeat([]byte{'*'}, len(value)))
		}
	}
}

func (m mask) text(s string) string {
	masked := []byte(s)
	m.apply(masked, []byte(s))
	return string(masked)
}

// begun gives the length of the longest end of data that starts a value and does not finish it.
func (m mask) begun(data []byte) int {
	longest := 0
	for _, value := range m {
		for size := min(len(value)-1, len(data)); size > longest; size-- {
			if tail := data[len(data)-size:]; tail[0] == value[0] && bytes.HasPrefix(value, tail) {
				longest = size
			}
		}
	}
	return longest
}

// mostShown is how much of a value's start can get through, when a read ends just there. Holding
// back every byte that might start one would stall a stream whose message happens to end in it.
const mostShown = 3

// maskedBody masks a stream, wherever its reads are cut.
type maskedBody struct {
	io.ReadCloser
	mask mask
	// original and masked are the same stretch of the stream. Of masked, what lies before given has
	// been handed on, and what lies before ready can be.
	original, masked []byte
	given, ready     int
	err              error
}

func (b *maskedBody) Read(data []byte) (int, error) {
	for b.given == b.ready && b.err == nil && len(data) > 0 {
		b.fill(data)
	}
	n := copy(data, b.masked[b.given:b.ready])
	if b.given += n; b.given < b.ready {
		return n, nil
	}
	return n, b.err
}

func (b *maskedBody) fill(scratch []byte) {
	done := min(b.given, len(b.original)-b.mask.begun(b.original))
	var n int
	n, b.err = b.ReadCloser.Read(scratch)
	b.original = append(b.original[:copy(b.original, b.original[done:])], scratch[:n]...)
	b.masked = append(b.masked[:copy(b.masked, b.masked[done:])], scratch[:n]...)
	b.mask.apply(b.masked, b.original)
	b.given, b.ready = b.given-done, len(b.masked)
	if begun := b.mask.begun(b.original); begun > mostShown && !errors.Is(b.err, io.EOF) {
		b.ready = max(b.given, b.ready-begun)
	}
}

// Write and CloseWrite are for the body of an upgraded connection.
func (b *maskedBody) Write(data []byte) (int, error) {
	if conn, ok := b.ReadCloser.(io.Writer); ok {
		return conn.Write(data)
	}
	return 0, errors.ErrUnsupported
}

func (b *maskedBody) CloseWrite() error { return closeWrite(b.ReadCloser) }
