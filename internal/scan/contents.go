package scan

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"sort"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\xef\xbb\xbf"

// span is a range of bytes.
type span struct{ start, end int }

// contents is the text of two versions, and which lines are new.
type contents struct {
	text, old []byte
	// binary means that text has only the file's printable stretches.
	binary bool
	// added are runs of whole lines, in order.
	added []span
	// cursor and cursorLine are lineAt's last answer, from 0.
	cursor, cursorLine int
}

// compare counts a line as added if the old version had it less often. Unlike a diff, that takes linear time.
func compare(old *Version, now Version) contents {
	var c contents
	c.text, c.binary = textOf(now.Data)
	if old != nil && !old.Link {
		c.old, _ = textOf(old.Data)
	}
	seed, had := maphash.MakeSeed(), map[uint64]int32{}
	key := func(line []byte) uint64 { return maphash.Bytes(seed, bytes.TrimRight(line, "\r\n")) }
	for line := range bytes.Lines(c.old) {
		had[key(line)]++
	}
	start := 0
	for line := range bytes.Lines(c.text) {
		if k := key(line); had[k] > 0 {
			had[k]--
		} else {
			c.added = extend(c.added, span{start, start + len(line)})
		}
		start += len(line)
	}
	return c
}

// extend appends a span, or joins it to the last if they touch.
func extend(spans []span, next span) []span {
	if last := len(spans) - 1; last >= 0 && spans[last].end >= next.start {
		spans[last].end = next.end
		return spans
	}
	return append(spans, next)
}

// isBinary is stricter than git, for which one NUL is enough.
func isBinary(data []byte) bool {
	head := data[:min(len(data), headSize)]
	nuls := bytes.Count(head, []byte{0})
	return nuls > 0 && 10*(nuls+len(head)-len(bytes.ToValidUTF8(head, nil))) > len(head)
}

// textOf gives UTF-8 with no byte-order mark.
func textOf(data []byte) (text []byte, fromBinary bool) {
	if decoded, ok := fromUTF16(data); ok {
		return decoded, false
	}
	if !isBinary(data) {
		return bytes.TrimPrefix(data, []byte(byteOrderMark)), false
	}
	const shortestStretch = 8
	start := 0
	for i := 0; i <= len(data); i++ {
		if i < len(data) && isPrintable(data[i]) {
			continue
		}
		if i-start >= shortestStretch {
			text = append(append(text, data[start:i]...), '\n')
		}
		start = i + 1
	}
	return text, true
}

// LowerASCII keeps every byte at its offset, which bytes.ToLower does not.
func LowerASCII(text []byte) []byte {
	lower := bytes.Clone(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return lower
}

func isPrintable(b byte) bool { return ' ' <= b && b <= '~' || b == '\n' || b == '\r' || b == '\t' }

// fromUTF16 wants NULs as well as the mark, which could be put before plain text.
func fromUTF16(data []byte) ([]byte, bool) {
	var order binary.ByteOrder = binary.LittleEndian
	if bytes.HasPrefix(data, []byte("\xfe\xff")) {
		order = binary.BigEndian
	} else if !bytes.HasPrefix(data, []byte("\xff\xfe")) {
		return nil, false
	}
	if 8*bytes.Count(data, []byte{0}) < len(data) {
		return nil, false
	}
	units := make([]uint16, len(data)/2-1)
	for i := range units {
		units[i] = order.Uint16(data[2+2*i:])
	}
	var text []byte
	for _, r := range utf16.Decode(units) {
		text = utf8.AppendRune(text, r)
	}
	return text, true
}

// addedLines yields each added line with its offset.
func (c *contents) addedLines() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for _, run := range c.added {
			for line := range bytes.Lines(c.text[run.start:run.end]) {
				if !yield(run.start, line) {
					return
				}
				run.start += len(line)
			}
		}
	}
}

// firstAdded gives the first offset in a span that is on an added line.
func (c *contents) firstAdded(s span) (int, bool) {
	i := sort.Search(len(c.added), func(i int) bool { return c.added[i].end > s.start })
	if i == len(c.added) || c.added[i].start >= s.end {
		return 0, false
	}
	return max(s.start, c.added[i].start), true
}

// around gives the added lines with some lines on either side, for what spans lines.
func (c *contents) around(lines int) []span {
	var spans []span
	for _, s := range c.added {
		for n := 0; n < lines && s.start > 0; n++ {
			s.start = bytes.LastIndexByte(c.text[:s.start-1], '\n') + 1
		}
		for n := 0; n < lines && s.end < len(c.text); n++ {
			s.end = c.lineEnd(s.end)
		}
		spans = extend(spans, s)
	}
	return spans
}

// lineEnd gives where the line after that of an offset starts.
func (c *contents) lineEnd(offset int) int {
	rest, _, _ := bytes.Cut(c.text[offset:], []byte("\n"))
	return min(offset+len(rest)+1, len(c.text))
}

func (c *contents) lineAt(offset int) int {
	if c.binary {
		return 0
	}
	if offset < c.cursor {
		c.cursor, c.cursorLine = 0, 0
	}
	c.cursorLine += bytes.Count(c.text[c.cursor:offset], []byte("\n"))
	c.cursor = offset
	return c.cursorLine + 1
}
