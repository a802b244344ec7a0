package stdio

import (
	"regexp"
	"strings"
	"testing"
)

func sampleQuestion(command string) Question {
	return Question{
		Title: "Run this command?", Mark: "amber otter",
		Fields:  []Field{{"Command", command}, {"Folder", "/project"}},
		Choices: []Choice{{'o', "once", false}, {'s', "this sandbox", false}, {'a', "always", false}, {'n', "no", true}},
	}
}

func TestOnlyAKeyAndEnterAnswer(t *testing.T) {
	// A bar is a pause.
	for input, want := range map[string]string{
		"|o\r": "o", "|S\n": "s", "|x\x7fa\r": "a", "|junk\x15o\rn\r": "o",
		"|n\r": "n", "|n use the café \r": "nuse the café", "|o\x03": "n", "|\x1b|": "n",
		"|n \x1b[200~two\rlines\x1b[201~\r":       "ntwo lines",
		"|\x1b[?1;2co\x1b]11;rgb:a/a/a\a\x1b[I\r": "o",
		"a\r|o\r":                      "o",
		"|yes\r|o\r":                   "o",
		"|\x1b[200~\x03|o\r":           "o",
		"a\r":                          "",
		"a|\r":                         "",
		"\x03\x1b|":                    "",
		"|\r":                          "",
		"|o":                           "",
		"|and so on\r":                 "",
		"|a bit more\r":                "",
		"|no\r":                        "",
		"|first line\ra\r":             "",
		"|\x1b[200~a\r\x1b[201~\r":     "",
		"|\x1b[200~x\x1b[201~a\r":      "",
		"|\x1b]la\r\x1b\\\x1bP0$ra\r":  "",
		"|\x1b[0n\r\x1b[97u\r\x1ba\r|": "",
	} {
		d := &dialog{Question: sampleQuestion("git push")}
		for i, burst := range strings.Split(input, "|") {
			if i > 0 {
				d.pause()
			}
			d.read([]byte(burst))
		}
		got := ""
		if d.reply != nil {
			got = string(rune(d.reply.Key)) + d.reply.Note
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", input, got, want)
		}
	}
}

func TestReportsAreKeptForTheCommandAndKeysAreNot(t *testing.T) {
	d := &dialog{Question: sampleQuestion("git push"), listening: true}
	d.read([]byte("\x1b[3;4Rn \x1b[A\x1b]11;rgb:0/0/0\x1b\\secret\r"))
	if got, want := string(d.reports), "\x1b[3;4R\x1b]11;rgb:0/0/0\x1b\\"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryWindowShowsTheChoicesAndCanReachAllTheText(t *testing.T) {
	styles := regexp.MustCompile("\x1b\\[[17]?m")
	for _, size := range [][2]int{{50, 200}, {24, 80}, {10, 40}, {6, 24}, {4, 20}} {
		rows, columns := size[0], size[1]
		d := &dialog{Question: sampleQuestion(strings.Repeat("§ 日本", 300) + "\n\x1b[2J\u202e END"), listening: true}
		seen := map[int]string{}
		for before := -1; before < len(seen); d.read([]byte(" ")) {
			before = len(seen)
			lines := d.layOut(rows, columns)
			shown := styles.ReplaceAllString(strings.Join(lines, "\n"), "")
			fits := len(lines) <= rows && !strings.ContainsAny(shown, "\x1b\u202e")
			for line := range strings.SplitSeq(shown, "\n") {
				fits = fits && widthOf(line) <= columns
			}
			if !fits || !strings.Contains(shown, "amber otter") || !strings.Contains(shown, "[n] no") && !strings.Contains(shown, "o/s/a/n>") {
				t.Fatalf("in %v:\n%s", size, shown)
			}
			for i := range d.page {
				seen[d.top+i] = lines[1+i]
			}
		}
		all := ""
		for i := range len(seen) {
			all += strings.TrimSpace(seen[i])
		}
		if strings.Count(all, "§") != 300 || !strings.Contains(all, `\n\033[2J`) || !strings.Contains(all, "END") || !strings.Contains(all, "/project") {
			t.Errorf("in %v, paging showed %s", size, all)
		}
	}
}

func FuzzDialog(f *testing.F) {
	f.Add("git push", "n \x1b[6~note\r", uint8(24), uint8(80))
	f.Add("日本", "\x1b[F", uint8(0), uint8(0))
	f.Fuzz(func(t *testing.T, command, input string, rows, columns uint8) {
		d := &dialog{Question: sampleQuestion(command), listening: true}
		d.read([]byte(input))
		if lines := d.layOut(int(rows)+1, int(columns)+1); len(lines) > int(rows)+1 {
			t.Errorf("%d lines", len(lines))
		}
		if d.reply != nil && d.reply.Key != 'n' && !strings.ContainsAny(input, "\r\n") {
			t.Errorf("%c without Enter", d.reply.Key)
		}
	})
}
