package console

import (
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/alecthomas/chroma/v2"
	"github.com/alecthomas/chroma/v2/lexers"
	"github.com/rogpeppe/go-internal/diff"
)

const (
	// A file of up to mostWhole lines comes whole, so that the page can unfold it. A diff is cut at mostLines or mostBytes.
	mostWhole, mostLines, mostBytes = 5000, 20_000, 2 << 20
	// A file with more lines than mostCompared is not shown.
	mostCompared = 200_000
	// Larger or slower files stay plain.
	largestColoured, largestAtOnce, colouringTime = 512 << 10, 8 << 10, time.Second
)

// line is one of a diff. Its Sign is +, -, a space, or ~ for some Skipped lines that are the same on both sides.
type line struct {
	Sign    string  `json:"sign"`
	Old     int     `json:"old,omitempty"`
	New     int     `json:"new,omitempty"`
	Pieces  []piece `json:"pieces"`
	Skipped int     `json:"skipped,omitempty"`
	// Unended marks a last line without a newline.
	Unended bool `json:"unended,omitempty"`
}

// piece is a class and a text.
type piece [2]string

type side struct {
	lines []string
	// coloured may be shorter than lines.
	coloured [][]piece
	// done counts the lines that have been given.
	done int
}

func newSide(name string, data []byte) *side {
	s := &side{}
	for text := range strings.Lines(string(data)) {
		s.lines = append(s.lines, strings.ToValidUTF8(text, "\ufffd"))
	}
	lexer := lexers.Match(path.Base(name))
	// Other kinds do all their work before the first token, and cannot be stopped.
	if _, isLazy := lexer.(*chroma.RegexLexer); lexer != nil && (isLazy && len(data) <= largestColoured || len(data) <= largestAtOnce) {
		s.coloured = colour(lexer, strings.Join(s.lines, ""))
	}
	return s
}

// next gives a line's own text whatever the lexer made of it, since a reviewer must see what is there.
func (s *side) next(sign string) line {
	text, ended := strings.CutSuffix(s.lines[s.done], "\n")
	l := line{Sign: sign, Pieces: []piece{{"", text}}, Unended: !ended}
	if s.done < len(s.coloured) {
		var joined strings.Builder
		for _, p := range s.coloured[s.done] {
			joined.WriteString(p[1])
		}
		if joined.String() == text {
			l.Pieces = s.coloured[s.done]
		}
	}
	s.done++
	return l
}

func colour(lexer chroma.Lexer, text string) (lines [][]piece) {
	// A lexer panics at a state that it lacks.
	defer func() { _ = recover() }()
	tokens, err := lexer.Tokenise(&chroma.TokeniseOptions{State: "root"}, text)
	if err != nil {
		return nil
	}
	var current []piece
	for token, deadline := tokens(), time.Now().Add(colouringTime); token != chroma.EOF && time.Now().Before(deadline); token = tokens() {
		for part := range strings.Lines(token.Value) {
			part, ends := strings.CutSuffix(part, "\n")
			if class, last := classOf(token.Type), len(current)-1; last >= 0 && current[last][0] == class && len(current[last][1]) < 1<<10 {
				current[last][1] += part
			} else if part != "" {
				current = append(current, piece{class, part})
			}
			if ends {
				lines, current = append(lines, current), nil
			}
		}
	}
	return append(lines, current)
}

func classOf(t chroma.TokenType) string {
	switch {
	case t == chroma.KeywordType, t == chroma.NameClass, t == chroma.NameTag, t == chroma.NameBuiltin, t == chroma.GenericHeading, t == chroma.GenericSubheading:
		return "type"
	case t.InCategory(chroma.Keyword), t.InSubCategory(chroma.CommentPreproc), t == chroma.OperatorWord:
		return "keyword"
	case t.InCategory(chroma.Comment):
		return "comment"
	case t.InSubCategory(chroma.LiteralString):
		return "string"
	case t.InSubCategory(chroma.LiteralNumber), t == chroma.NameConstant, t == chroma.NameAttribute:
		return "number"
	case t == chroma.NameFunction, t == chroma.NameDecorator:
		return "function"
	}
	return ""
}

// comparison lays two versions side by side.
type comparison struct {
	old, now *side
	Lines    []line `json:"lines"`
	Added    int    `json:"added"`
	Removed  int    `json:"removed"`
	// Cut says that changed lines are left out.
	Cut   bool `json:"cut"`
	size  int
	whole bool
}

func compare(name string, v Versions) *comparison {
	c := &comparison{old: newSide(name, v.Old), now: newSide(name, v.New), Lines: []line{}}
	c.whole = len(c.now.lines) <= mostWhole && len(v.New) <= largestColoured
	if v.OnlyNew {
		for c.now.done < len(c.now.lines) && !c.Cut {
			l := c.now.next(" ")
			l.New = c.now.done
			c.add(l)
		}
		return c
	}
	_, hunks, _ := strings.Cut(string(diff.Diff("a", v.Old, "b", v.New)), "\n+++ b\n")
	for text := range strings.Lines(hunks) {
		var first int
		if text[0] != '@' {
			c.take(text[:1])
		} else if _, err := fmt.Sscanf(text, "@@ -%d", &first); err == nil {
			c.pass(first - 1 - c.old.done)
		}
	}
	c.pass(len(c.old.lines) - c.old.done)
	return c
}

func (c *comparison) take(sign string) {
	var l line
	switch sign {
	case "-":
		l = c.old.next(sign)
		l.Old, c.Removed = c.old.done, c.Removed+1
	case "+":
		l = c.now.next(sign)
		l.New, c.Added = c.now.done, c.Added+1
	case " ":
		l = c.now.next(sign)
		c.old.done++
		l.Old, l.New = c.old.done, c.now.done
	default:
		return
	}
	c.add(l)
}

// pass goes over lines that have not changed.
func (c *comparison) pass(count int) {
	if count > 0 && !c.whole {
		c.old.done, c.now.done = c.old.done+count, c.now.done+count
		c.add(line{Sign: "~", Skipped: count})
		return
	}
	for range count {
		c.take(" ")
	}
}

func (c *comparison) add(l line) {
	for _, p := range l.Pieces {
		c.size += len(p[1])
	}
	if c.Cut = c.Cut || len(c.Lines) == mostLines || c.size > mostBytes; !c.Cut {
		c.Lines = append(c.Lines, l)
	}
}
