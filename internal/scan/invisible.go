package scan

import (
	"bytes"
	"fmt"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// proseExtensions are those of documents and translations, where direction and joining are typography.
	proseExtensions  = ".md .markdown .txt .rst .adoc .tex .html .htm .po .pot .properties .strings .arb .ftl .xlf .xliff .resx .srt .csv .tsv"
	sourceExtensions = ".js .mjs .cjs .jsx .tsx .py .rb .php .pl .lua .sh .bash .c .h .cc .cpp .rs .java .cs"
	// smuggled is how many stray invisible characters on a line could spell something.
	smuggled = 8
)

func isBidiControl(r rune) bool  { return 0x202a <= r && r <= 0x202e || 0x2066 <= r && r <= 0x2069 }
func isBidiOverride(r rune) bool { return r == 0x202d || r == 0x202e }
func isBidiMark(r rune) bool     { return r == 0x200e || r == 0x200f || r == 0x61c }
func isTag(r rune) bool          { return 0xe0000 <= r && r <= 0xe007f }
func isFiller(r rune) bool       { return r == 0x3164 || r == 0xffa0 || r == 0x115f || r == 0x1160 }
func isSelector(r rune) bool     { return 0xfe00 <= r && r <= 0xfe0f || 0xe0100 <= r && r <= 0xe01ef }

func isZeroWidth(r rune) bool {
	return 0x200b <= r && r <= 0x200d || 0x2060 <= r && r <= 0x2064 || r == 0xfeff || r == 0x180e || r == 0x34f
}

func isHidden(r rune) bool {
	return r >= 0x34f && (isZeroWidth(r) || isSelector(r) || isBidiMark(r) || isBidiControl(r) || isTag(r) || isFiller(r))
}

func isRightToLeft(r rune) bool {
	return unicode.IsLetter(r) && unicode.In(r, unicode.Arabic, unicode.Hebrew, unicode.Syriac, unicode.Thaana, unicode.Nko, unicode.Adlam)
}

func isWordByte(r rune) bool {
	return r < utf8.RuneSelf && (r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r))
}

// oddity is the worst that a line has. The zero value is nothing.
type oddity struct {
	what    string
	char    rune
	serious bool
}

func (o oddity) String() string { return fmt.Sprintf("%s (%U)", o.what, o.char) }

func (c *check) name() {
	if o := oddityIn([]byte(c.Path), false); o.what != "" && c.Old == nil {
		c.report(Invisible, o.serious, 0, o.String()+" in the name")
	}
}

func (c *check) extension() string { return strings.ToLower(path.Ext(c.Path)) }

func (c *check) isSource() bool {
	return isOneOf(c.extension(), sourceExtensions) || bytes.HasPrefix(c.New.Data, []byte("#!"))
}

func (c *check) invisible() {
	if _, wide := fromUTF16(c.New.Data); c.isSource() && !wide && len(c.added) > 0 && bytes.IndexByte(c.New.Data[:min(len(c.New.Data), headSize)], 0) >= 0 {
		c.report(Invisible, serious, 0, "source code with a NUL in it, which no diff shows")
	}
	if c.binary {
		return
	}
	prose := isOneOf(c.extension(), proseExtensions)
	for offset, line := range c.addedLines() {
		if o := oddityIn(bytes.TrimRight(line, "\r\n"), prose); o.what != "" && !c.isFull(Invisible, o.serious) {
			c.reportAt(Invisible, o.serious, offset, o.String())
		}
	}
}

func oddityIn(line []byte, prose bool) (worst oddity) {
	if !bytes.ContainsFunc(line, func(r rune) bool { return r > '~' || r < ' ' && r != '\t' }) {
		return worst
	}
	rightToLeft := bytes.ContainsFunc(line, isRightToLeft)
	strays, before, hiddenRun := 0, ' ', 0
	for len(line) > 0 {
		if length := flagLength(line); length > 0 {
			line = line[length:]
			continue
		}
		r, size := utf8.DecodeRune(line)
		line = line[size:]
		if !isHidden(r) {
			if before, hiddenRun = r, 0; unicode.IsControl(r) && r != '\t' && r != '\f' && worst.what == "" {
				worst = oddity{"a control character", r, notice}
			}
			continue
		}
		after, _ := utf8.DecodeRune(line)
		found := oddity{"an invisible character", r, notice}
		// An emoji or a letter may take a selector and a joiner, and no more.
		hiddenRun++
		shapes := hiddenRun <= 2 && (before >= utf8.RuneSelf || after == 0x20e3)
		switch {
		case isTag(r):
			return oddity{"invisible tag characters, which a model can read", r, serious}
		case isBidiControl(r) && (isBidiOverride(r) || !rightToLeft || !prose):
			return oddity{"a bidirectional control, which reorders what you see", r, serious}
		case rightToLeft && hiddenRun <= 3 && (isBidiControl(r) || isBidiMark(r)), shapes && !isFiller(r):
			continue
		case !prose && (isFiller(r) || isWordByte(before) && isWordByte(after)):
			return oddity{"an invisible character in a word", r, serious}
		}
		if strays++; strays >= smuggled {
			return oddity{"many invisible characters", r, serious}
		}
		if worst.what == "" {
			worst = found
		}
	}
	return worst
}

// flagLength measures the flag of a region, such as Wales, which is the one honest use of tags.
func flagLength(text []byte) int {
	const blackFlag, cancelTag, tagSize, mostTags = "\U0001f3f4", 0xe007f, 4, 7
	if !bytes.HasPrefix(text, []byte(blackFlag)) {
		return 0
	}
	for end := len(blackFlag); end < len(blackFlag)+mostTags*tagSize; end += tagSize {
		if r, _ := utf8.DecodeRune(text[end:]); r == cancelTag {
			return end + tagSize
		} else if !isTag(r) {
			break
		}
	}
	return 0
}
