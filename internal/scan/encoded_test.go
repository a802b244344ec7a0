package scan

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestNoMatchLiesOutsideTheLinesNearDecoding(t *testing.T) {
	pattern, random := regexp.MustCompile(decodeRuns), rand.New(rand.NewPCG(1, 2))
	gaps := []string{" ", "\n", "\r\n", "\n\n\n\n\n\n\t"}
	// An underscore is where the pattern takes any white space.
	for _, code := range []string{
		"eval_(ATOB(x))", "Base64_-d |_sudo_-E_-H_-n_-S_-b_env_A=1_B=2_C=3_D=4_E=5_python3 - x", "xxd_-r |_sudo_env_sh",
		`sh_-c_"$(base64_--decode)"`, "pwsh\n-enc_" + strings.Repeat("A", 20),
	} {
		for range 200 {
			filler := strings.Repeat("other\n", 10)
			text := filler
			for word := range strings.SplitSeq(code, "_") {
				text += word + gaps[random.IntN(len(gaps))]
			}
			text += "\n" + filler
			m, near := pattern.FindStringIndex(text), nearDecoding([]byte(text))
			if m == nil || !slices.ContainsFunc(near, func(s span) bool { return s.start <= m[0] && m[1] <= s.end }) {
				t.Fatalf("%q matches at %v, and the lines near are %v", text, m, near)
			}
			if near[0].start == 0 || near[len(near)-1].end == len(text) {
				t.Fatalf("all of %q is searched", text)
			}
		}
	}
}
