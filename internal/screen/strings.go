package screen

import (
	"encoding/hex"
	"slices"
	"strings"
)

const alphanumeric = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

func consistsOf(s, allowed string) bool { return strings.Trim(s, allowed) == "" }

// systemCommand judges an OSC string. Its number must be spelt the usual way.
func (f *Filter) systemCommand(body string) {
	number, rest, _ := strings.Cut(body, ";")
	allowed := false
	switch number {
	case "0", "1", "2":
		// Some terminals take a lone question mark as a request for the title.
		allowed = rest != "?"
	case "7", "133":
		// The folder, and a shell's marks.
		allowed = true
	case "8":
		f.state.setLink(rest, f.sequence)
		f.draw(f.sequence)
	case "4", "10", "11", "12", "17", "19", "104", "110", "111", "112", "117", "119":
		if allowed = len(body) <= longestColours && consistsOf(rest, alphanumeric+"#:/;?. "); allowed {
			f.state.setColour(body)
		}
	case "9":
		// A notification, or progress. ConEmu's other numbers include one that starts a program.
		allowed = strings.HasPrefix(rest, "4;") || rest != "" && !consistsOf(rest[:1], "0123456789 +-")
	case "22":
		// The pointer's shape.
		allowed = consistsOf(rest, alphanumeric+"-_")
	case "99":
		allowed = isSilentNotification(rest)
	case "777":
		allowed = strings.HasPrefix(rest, "notify;")
	case "7501":
		// An agent says whether it is working or idle.
		allowed = strings.HasPrefix(rest, "state=")
	}
	if allowed {
		f.send()
	}
}

// isSilentNotification refuses those of kitty's notifications whose name would be typed back.
func isSilentNotification(rest string) bool {
	options, _, _ := strings.Cut(rest, ";")
	for option := range strings.SplitSeq(options, ":") {
		key, _, _ := strings.Cut(option, "=")
		if !slices.Contains([]string{"", "i", "d", "e", "o", "u"}, key) && !slices.Contains([]string{"p=title", "p=body", "a=focus"}, option) {
			return false
		}
	}
	return true
}

// isHarmlessRequest judges a DCS string. Terminals repeat a request that they do not understand,
// so it must name a known setting (DECRQSS) or what could be a capability (XTGETTCAP).
func isHarmlessRequest(body string) bool {
	if setting, ok := strings.CutPrefix(body, "$q"); ok {
		return slices.Contains([]string{"m", "r", "s", " q", `"p`, `"q`, ">4m"}, setting)
	}
	names, ok := strings.CutPrefix(body, "+q")
	for encoded := range strings.SplitSeq(names, ";") {
		name, err := hex.DecodeString(encoded)
		isKey := len(name) == 2 && consistsOf(string(name), alphanumeric+"#%&*@")
		ok = ok && err == nil && len(name) <= 32 && (isKey || consistsOf(string(name), alphanumeric+"-_"))
	}
	return ok
}
