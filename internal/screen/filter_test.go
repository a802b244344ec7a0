package screen

import (
	"bytes"
	"regexp"
	"strings"
	"testing"
)

func pass(input string) string { return string(new(Filter).Pass([]byte(input))) }

func passInPieces(input string, size int) string {
	var f Filter
	var out []byte
	for rest := []byte(input); len(rest) > 0; rest = rest[min(size, len(rest)):] {
		out = append(out, f.Pass(rest[:min(size, len(rest)):min(size, len(rest))])...)
	}
	return string(out)
}

var kept = map[string]string{
	"text":          "plain\ttext\r\n\b\a “é” 日本 🐎 \u00a0 Latin-1 \xe9\xfc.",
	"colours":       "\x1b[1;38;2;1;2;3m\x1b[4:3m\x1b[58:5:9m\x1b[m",
	"drawing":       "\x1b[2J\x1b[3J\x1b[5;7H\x1b[K\x1b[2;9r\x1bM\x1b7\x1b8\x1b(0q\x1b(B\x0e\x0f\x1b[3b\x1b[!p\x1bc",
	"modes":         "\x1b[?1049h\x1b[?1h\x1b=\x1b[?25l\x1b[?2004h\x1b[?1006h\x1b[?2026h\x1b[4h\x1b[2 q",
	"keyboard":      "\x1b[>1u\x1b[?u\x1b[=3;1u\x1b[<u\x1b[>4;2m\x1b[?4m\x1b[>4;m",
	"queries":       "\x1b[c\x1b[>c\x1b[>0q\x1b[6n\x1b[?6n\x1b[?2026$p\x1b[14t\x1b[18t\x1b[?996n",
	"colour query":  "\x1b]11;?\a\x1b]10;?\x1b\\\x1b]4;1;rgb:ff/00/00\a\x1b]112\a",
	"titles":        "\x1b]0;✳ Claude\a\x1b]2;\x1b\\\x1b[22;0;0t\x1b[23;2t\x1bkname\x1b\\",
	"link":          "\x1b]8;id=1;https://example.test/a?b\x1b\\text\x1b]8;;\x1b\\",
	"notifications": "\x1b]9;done\a\x1b]9;4;1;50\a\x1b]777;notify;a;b\a\x1b]99;i=1:d=0:p=title;hi\x1b\\\x1b]133;A\a\x1b]7501;state=idle:app=codex\a",
	"capabilities":  "\x1bP+q436f;2332\x1b\\\x1bP$q q\x1b\\\x1bP$qm\x1b\\",
}

// removed gives what is left of each input.
var removed = map[string][2]string{
	"clipboard, BEL":       {"\x1b]52;c;QQ==\a", ""},
	"clipboard, ST":        {"\x1b]52;c;QQ==\x1b\\", ""},
	"clipboard, read":      {"\x1b]52;c;?\a", ""},
	"leading zeros":        {"\x1b]0052;c;QQ==\a", ""},
	"wrapped number":       {"\x1b]4294967348;c;QQ==\a", ""},
	"controls inside":      {"\x1b\x00]5\n2;c;QQ\r==\a", ""},
	"control in a title":   {"\x1b]0\n52;c;QQ==\a", ""},
	"raw C1":               {"\x9d52;c;QQ==\x9c", "\ufffd52;c;QQ==\ufffd"},
	"C1 as UTF-8":          {"\u009d52;c;QQ==\u009c", "\ufffd52;c;QQ==\ufffd"},
	"overlong C1":          {"\xe0\x82\x9d52", "\xe0\ufffd\ufffd52"},
	"C1 put together":      {"\xc2\x1b[i\x9d52", "\xc2\ufffd52"},
	"C1 ending a title":    {"\x1b]0;a\u009c\u009d52;c;QQ==\a", ""},
	"inside a title":       {"\x1b]0;a\x1b]52;c;QQ==\a", ""},
	"put together":         {"\x1b\x1b]52;c;\a]52;c;QQ==", "]52;c;QQ=="},
	"through tmux":         {"\x1bPtmux;\x1b\x1b]52;c;QQ==\a\x1b\\", ""},
	"through screen":       {"\x1bP\x1b]52;c;QQ\x1b\\\x1bP==\a\x1b\\", ""},
	"kitty":                {"\x1b]5522;type=read\x1b\\\x1b]5113;ac=send\x1b\\\x1b_Gt=f;QQ==\x1b\\\x1bP@kitty-cmd{}\x1b\\\x1b[?5522h", ""},
	"iTerm2":               {"\x1b]1337;Copy=:QQ==\a\x1b]1337;File=:QQ==\a\x1b]50;CopyToClipboard=\a\x1bP1000p\x1b\\", ""},
	"ConEmu":               {"\x1b]9;7;calc\a", ""},
	"ZMODEM":               {"**\x18B00", "**B00"},
	"title reports":        {"\x1b[21t\x1b[020t\x1b[14;21t\x1b[65557t\x1b]2;?\a", ""},
	"reading the screen":   {"\x1b[1;1;1;1;1;1*y\x1b[i\x1b[?10i\x1b[1;1;1;1#|", ""},
	"answerback":           {"\x05\x1b[\x05i", ""},
	"key definitions":      {"\x1bP0;1|17/6f0d\x1b\\\x1b[97;111;13p\x1bP+p41\x1b\\", ""},
	"echoed requests":      {"\x1bP$qo\r\x1b\\\x1bP$qls\x1b\\\x1bP+q6f0d\x1b\\\x1bP+qls\x1b\\\x1b]4;ls$;?\a\x1b]99;i=ls:p=?;\a\x1b]22;?ls\a", ""},
	"locking the keyboard": {"\x1b[2h\x1b[12l", ""},
	"other emulations":     {"\x1b[?2l\x1b[?38h\x1b%@\x1b G\x1b[61\"p", ""},
	"one mode of several":  {"\x1b[?25;2;1000l", "\x1b[?25l\x1b[?1000l"},
	"a misplaced prefix":   {"\x1b[0<u\x1b[6?n\x1b[25?l", ""},
	"console palette":      {"\x1b]P7000000\x1b]R", ""},
	"too long":             {"\x1b]0;" + strings.Repeat("a", longestString) + "\a\x1b[" + strings.Repeat("0", longestControl) + "m", ""},
}

func TestWhatProgramsUsePassesUnchanged(t *testing.T) {
	for name, input := range kept {
		for _, size := range []int{1, 2, len(input)} {
			if got := passInPieces(input, size); got != input {
				t.Errorf("%s, in pieces of %d: got %q, want %q", name, size, got, input)
			}
		}
	}
}

func TestWhatReachesBeyondTheScreenIsRemoved(t *testing.T) {
	for name, c := range removed {
		for _, size := range []int{1, 3, 1 << 20} {
			if got, want := passInPieces("<"+c[0]+">", size), "<"+c[1]+">"; got != want {
				t.Errorf("%s, in pieces of %d: got %q, want %q", name, size, got, want)
			}
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	var f Filter
	f.Pass([]byte("\x1b[?1049h"))
	for i := range 3000 {
		f.Pass([]byte("\x1b[1;38;5;9m\x1b]4;" + strings.Repeat("1", i%900) + ";red\a" + strings.Repeat("x", 1000)))
	}
	f.Pass(append([]byte("\x1b]0;"), make([]byte, 1<<20)...))
	f.Pass(bytes.Repeat([]byte("a"), 1<<20))
	s := f.state
	if len(f.sequence) > longestString || len(s.pen) > longestPen || len(s.colours) > mostColours+1 || len(s.journal.data) > longestJournal {
		t.Errorf("kept %d, %d, %d and %d", len(f.sequence), len(s.pen), len(s.colours), len(s.journal.data))
	}
	if _, whole := f.GiveBack(); whole {
		t.Error("a screen with a lost journal counts as whole")
	}
	f.Pass([]byte("\x1b[2Jafresh"))
	if out, whole := f.GiveBack(); !whole || !bytes.Contains(out, []byte("afresh")) {
		t.Error("clearing the screen did not start a new journal")
	}
}

func TestALongPenKeepsItsEffect(t *testing.T) {
	if got, want := string(compactPen([]byte("4m0;1;38;5;1m22;48;2;1;0;3m38:5:2m1m"))), "22m48;2;1;0;3m38:5:2m1m"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestGivingBackRestoresSettingsAndRepeatsNoQuery(t *testing.T) {
	var f Filter
	f.Pass([]byte("\x1b]11;#000\a\x1b]11;#111\a\x1b]10;?\a\x1b[>4;2m\x1b[>1u\x1b[?1002h\x1b=\x1b[?1049hold\x1b[31m\x1b[3;4H\x1b[2Jnew\a\x1b[6n"))
	if out := string(f.Borrow()); strings.Contains(out, "1049") || !strings.Contains(out, usualColours) {
		t.Errorf("borrowed with %q", out)
	}
	out, _ := f.GiveBack()
	for _, want := range []string{"]11;#111", "[>4;2m", "[?1002h", "\x1b=", "\x1b[31m\x1b[3;4H\x1b[2Jnew"} {
		if !bytes.Contains(out, []byte(want)) {
			t.Errorf("no %q in %q", want, out)
		}
	}
	for _, unwanted := range []string{"#000", "10;?", "[>1u", "old", "\a", "6n", "1049"} {
		if bytes.Contains(out, []byte(unwanted)) {
			t.Errorf("%q in %q", unwanted, out)
		}
	}
}

func FuzzFilter(f *testing.F) {
	for _, input := range kept {
		f.Add(input, uint8(1))
	}
	for _, c := range removed {
		f.Add(c[0][:min(len(c[0]), 100)], uint8(2))
	}
	// A second statement of what may come out: whole sequences of harmless kinds, and no other controls.
	const printable = `[^\x00-\x1f\x{80}-\x{9f}]`
	harmless := regexp.MustCompile(`^(` + printable + `|[\a\x08-\x0f]|\x1b[ -/]*[0-9=>DEHMcgno]|\x1b[#%()*+][ -/]?[0-~]` +
		`|\x1b\[[<-?]?[0-;]*[ -/]?[@-hl-npqrsuvxz]|\x1b\[0*(14|16|18|22|23)(;0*[12]?)*t|\x1b\[[0-9;]*\$t` +
		`|\x1b\]([0-24789]|1[0-279]|22|99|104|11[0-279]|133|777|7501)(;` + printable + `*)?(\a|\x1b\\)|\x1b(k|P[$+]q)` + printable + `*\x1b\\)*$`)
	f.Fuzz(func(t *testing.T, input string, size uint8) {
		out := pass(input)
		if !harmless.MatchString(out) {
			t.Fatalf("%q came out", out)
		}
		if inPieces := passInPieces(input, int(size)+1); inPieces != out {
			t.Fatalf("%q in one piece, and %q in several", out, inPieces)
		}
		var filter Filter
		filter.Pass([]byte(input))
		if back, _ := filter.GiveBack(); !harmless.Match(back) {
			t.Fatalf("%q was given back", back)
		}
	})
}

func BenchmarkFilter(b *testing.B) {
	for name, line := range map[string]string{
		"plain":    "ok  \texample.test/project/internal/package\t0.012s\r\n",
		"coloured": "\x1b[1m\x1b[32mok\x1b[0m  \texample.test/project/internal/package\t\x1b[38;5;244m0.012s\x1b[39m\r\n",
	} {
		b.Run(name, func(b *testing.B) {
			var f Filter
			data := []byte(strings.Repeat(line, 1000))
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				f.Pass(data)
			}
		})
	}
}
