package console

import (
	"strings"
	"testing"
)

// sideOf puts one version together again from a diff.
func sideOf(lines []line, other string) string {
	var text strings.Builder
	for _, l := range lines {
		if l.Sign == other {
			continue
		}
		for _, p := range l.Pieces {
			text.WriteString(p[1])
		}
		if !l.Unended {
			text.WriteByte('\n')
		}
	}
	return text.String()
}

func FuzzADiffShowsEveryCharacterOfBothSides(f *testing.F) {
	middle := strings.Repeat("same\n", 20)
	f.Add("a.go", "", "package a\n/* open")
	f.Add("a.py", "x = 1\r\ny = '\xff'\r\n", "x = 2\r\ny = '\xff'")
	f.Add("a.html", "<b>\n"+middle+"end\n", "<script>a\rb</script>\n"+middle+"+++ b\n@@ -9 +9 @@\n\\ No newline")
	f.Add("Makefile", "a:\n\tb\n", "")
	f.Fuzz(func(t *testing.T, name, old, now string) {
		c := compare(name, Versions{Old: []byte(old), New: []byte(now)})
		if !c.whole || c.Cut {
			return
		}
		if gotOld, gotNew := sideOf(c.Lines, "+"), sideOf(c.Lines, "-"); gotOld != strings.ToValidUTF8(old, "\ufffd") || gotNew != strings.ToValidUTF8(now, "\ufffd") {
			t.Fatalf("%q became %q, and %q %q", old, gotOld, now, gotNew)
		}
	})
}

func TestALongFileShowsItsChangesAndALongDiffSaysThatItIsCut(t *testing.T) {
	long := strings.Repeat("same\n", 2*mostLines)
	c := compare("a.txt", Versions{Old: []byte(long + "old\n"), New: []byte(long + "new\n")})
	if last := c.Lines[len(c.Lines)-1]; c.Cut || len(c.Lines) != 6 || c.Lines[0].Skipped != 2*mostLines-3 || last.New != 2*mostLines+1 {
		t.Errorf("%+v", c.Lines)
	}
	if c = compare("a.txt", Versions{New: []byte(long)}); !c.Cut || len(c.Lines) != mostLines || c.Added != 2*mostLines {
		t.Errorf("cut: %v, %d lines, %d added", c.Cut, len(c.Lines), c.Added)
	}
}
