package scan

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"encoding/hex"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"
)

const (
	// shortestEncoded can hold a token or a command, and longEncoded is longer than any digest or signature.
	shortestEncoded = 24
	longEncoded     = 400
	// wrapWidth is the narrowest that tools wrap encoded text.
	wrapWidth = 60

	decoders   = `atob|b(?:64|32|85|16)decode|base64_?decode|decode64|decodebytes|fromhex|unhexlify|gzinflate|gzuncompress|str_rot13|zlib\.decompress|marshal\.loads|frombase64string|Buffer\.from\([^\n]*["'](?:base64|hex)["']`
	decodeRuns = `(?i)(?:\b(?:eval|exec|execSync|system|popen|(?-i:Function)|runIn\w+Context)\s*\(|\b(?:iex|invoke-expression)\b)[^\n;{]{0,80}(?:` + decoders + `)` +
		`|(?:base64\s+(?:-\w*d\w*|--decode)|xxd\s+-r)\b[^\n;&]*` + intoShell +
		`|(?:\beval|sh\s+-c)\s+"?\$\([^\n)]*base64\s+(?:-d|--decode)` +
		`|\b(?:powershell|pwsh)\b[^\n]*\s-e(?:c|nc|ncodedcommand)?\s+[a-z0-9+/]{20}`
	decodeWords = "atob decode base64 hex gzinflate gzuncompress rot13 decompress marshal xxd powershell pwsh"
)

func (c *check) encoded() {
	var plain excerpts
	for _, run := range c.around(1) {
		part := c.text[run.start:run.end]
		for _, s := range nearDecoding(part) {
			c.match(span{run.start + s.start, run.start + s.end}, Encoded, danger{decodeRuns, "code that decodes something and runs it"})
		}
		for s := range encodedSpans(part) {
			offset, added := c.firstAdded(span{run.start + s.start, run.start + s.end})
			if !added {
				continue
			}
			if decoded := c.payload(part[s.start:s.end], offset); len(decoded) > 0 && len(plain.text) < MaxFile {
				plain.add(offset, append(decoded, '\n'))
			}
		}
	}
	for _, m := range c.secretsIn(plain.text) {
		origin, _ := plain.locate(m.Start)
		c.reportAt(Secret, !m.Doubtful, origin, m.describe("secret, encoded"))
	}
}

// nearDecoding gives the lines that a match of decodeRuns can lie in. The pattern is slow, and any large program has one of its words somewhere.
func nearDecoding(text []byte) (spans []span) {
	// A match goes on for at most so many lines on either side of its word, not counting blank ones and those with an option or a variable.
	const reach = 4
	words := bytes.Fields([]byte(decodeWords))
	var counted []int
	start, left := 0, 0
	for line := range bytes.Lines(LowerASCII(text)) {
		end := start + len(line)
		counts := len(bytes.TrimSpace(line)) > 0 && !bytes.ContainsAny(line, "-=")
		switch {
		case slices.ContainsFunc(words, func(word []byte) bool { return bytes.Contains(line, word) }):
			from := 0
			if len(counted) >= reach {
				from = counted[len(counted)-reach]
			}
			spans, left = extend(spans, span{from, end}), reach
		case left > 0:
			if spans = extend(spans, span{start, end}); counts {
				left--
			}
		}
		if counts {
			counted = append(counted[max(len(counted)-reach, 0):], start)
		}
		start = end
	}
	return spans
}

// payload judges an encoded stretch, and gives what it holds if that is text.
func (c *check) payload(encoded []byte, offset int) []byte {
	decoded := unpack(decode(encoded))
	head := decoded[:min(len(decoded), 512)]
	isText := !slices.ContainsFunc(head, func(b byte) bool { return !isPrintable(b) })
	switch format, native := formatOf(decoded); {
	case native && (format != "Windows" || bytes.Contains(decoded, []byte("PE\x00\x00"))):
		c.reportAt(Encoded, serious, offset, "an encoded program ("+format+")")
	case isText && (bytes.HasPrefix(decoded, []byte("#!/")) || mentions(decoded, "curl wget /dev/tcp/") && c.pattern(fetchRuns).Match(decoded)):
		c.reportAt(Encoded, serious, offset, "an encoded script")
	case len(encoded) >= longEncoded && len(decoded) > 0 && !isMedia(head) && !bytes.HasSuffix(bytes.TrimRight(c.text[:offset], "\r\n"), []byte("-----")):
		// After dashes comes a certificate or a key, which is for the secret rules.
		c.reportAt(Encoded, notice, offset, "a long stretch of encoded data")
	}
	if !isText {
		return nil
	}
	return decoded
}

func isMedia(head []byte) bool {
	kind, _, _ := strings.Cut(http.DetectContentType(head), "/")
	return isOneOf(kind, "image font audio video")
}

func isEncodingByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '+' || b == '/' || b == '-' || b == '_'
}

// encodedSpans yields the stretches that may be base64, hex or \x escapes, on one line or wrapped.
func encodedSpans(text []byte) iter.Seq[span] {
	return func(yield func(span) bool) {
		for start := 0; start < len(text); start++ {
			end, lineStart := start, start
			for end < len(text) {
				if isEncodingByte(text[end]) || text[end] == '\\' && end+1 < len(text) && text[end+1] == 'x' {
					end++
					continue
				}
				if text[end] != '\n' && text[end] != '\r' || end-lineStart < wrapWidth {
					break
				}
				end = len(text) - len(bytes.TrimLeft(text[end:], "\r\n\t "))
				lineStart = end
			}
			if end-start >= shortestEncoded && !yield(span{start, end}) {
				return
			}
			start = end
		}
	}
}

// decode gives as much as can be decoded.
func decode(encoded []byte) []byte {
	digits := make([]byte, 0, len(encoded))
	for _, b := range bytes.ReplaceAll(encoded, []byte(`\x`), nil) {
		switch {
		case b == '-':
			digits = append(digits, '+')
		case b == '_':
			digits = append(digits, '/')
		case b > ' ':
			digits = append(digits, b)
		}
	}
	if decoded, _ := hex.AppendDecode(nil, bytes.TrimPrefix(digits, []byte("0x"))); len(decoded) >= shortestEncoded/4 {
		return decoded
	}
	// A rule of dashes, or a row of one letter, encodes nothing.
	if len(digits) == 0 || bytes.Count(digits, digits[:1]) == len(digits) {
		return nil
	}
	decoded, _ := base64.RawStdEncoding.AppendDecode(nil, digits)
	return decoded
}

// unpack inflates one layer, to a bounded multiple of its size.
func unpack(data []byte) []byte {
	const mostGrowth = 8
	var reader io.Reader
	var err error
	switch string(data[:min(len(data), 2)]) {
	case "\x1f\x8b":
		reader, err = gzip.NewReader(bytes.NewReader(data))
	case "\x78\x9c", "\x78\xda", "\x78\x01":
		reader, err = zlib.NewReader(bytes.NewReader(data))
	}
	if reader == nil || err != nil {
		return data
	}
	if inflated, _ := io.ReadAll(io.LimitReader(reader, int64(min(mostGrowth*len(data), MaxFile)))); len(inflated) > 0 {
		return inflated
	}
	return data
}

// mentions reports whether a text has, in any letter case, one of some words with spaces between them.
func mentions(text []byte, words string) bool {
	lower := bytes.ToLower(text)
	for word := range strings.FieldsSeq(words) {
		if bytes.Contains(lower, []byte(word)) {
			return true
		}
	}
	return false
}
