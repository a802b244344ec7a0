package text

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
)

func FuzzAnyBytesSurviveJSONAndPrintHarmlessly(f *testing.F) {
	for _, seed := range []string{"plain", "100%", "%41", "\xff\xfe", "\ufffd", "a\x1b[2J\n\u202e\u009b", "a+b c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, original string) {
		var back Raw
		if data, err := json.Marshal(Raw(original)); err != nil || json.Unmarshal(data, &back) != nil || string(back) != original {
			t.Errorf("%q came back as %q", original, back)
		}
		if shown := Line(original) + Path(original); strings.ContainsFunc(shown, func(c rune) bool { return !unicode.IsGraphic(c) }) {
			t.Errorf("%q is shown as %q", original, shown)
		}
	})
}

func TestOrdinaryNamesAreNotQuoted(t *testing.T) {
	for name, want := range map[string]string{"src/ünï code.c": "src/ünï code.c", "a\tb": `"a\tb"`, `a"b\`: `"a\"b\\"`, "\xff": `"\377"`} {
		if got := Path(name); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
