package audit

import "strings"

// valueEnds end a value that is not quoted. What follows it in a script must stay in sight.
const valueEnds = separator + " \t\r\n\"'`&;|<>()"

// search goes once through a text, word by word, and finds credentials by their shape or by what precedes them.
type search struct {
	text string
	// found are the credentials so far, of which the last ends at hidden.
	found  []span
	hidden int
	// option is the one with which the last program named takes a password.
	option string
}

func findCredentials(s string) []span {
	f := search{text: s}
	for at := 0; at < len(s); {
		end := at
		for end < len(s) && isWordByte(s[end]) {
			end++
		}
		if end > at+1 {
			f.look(at, end)
		}
		at = max(end+1, f.hidden)
	}
	return f.found
}

func isAlphanumeric(c byte) bool { return c|0x20-'a' < 26 || c-'0' < 10 }
func isWordByte(c byte) bool     { return isAlphanumeric(c) || c == '_' || c == '-' || c == '.' }

func (f *search) hide(from, to int) {
	if to > from {
		f.found, f.hidden = append(f.found, span{from, to}), to
	}
}

// until gives the place of the first of some bytes from a place on, or the end.
func (f *search) until(from int, ends string) int {
	if n := strings.IndexAny(f.text[from:], ends); n >= 0 {
		return from + n
	}
	return len(f.text)
}

// past gives the place of the first byte from a place on that is none of some bytes.
func (f *search) past(from int, bytes string) int {
	return len(f.text) - len(strings.TrimLeft(f.text[from:], bytes))
}

func (f *search) look(start, end int) {
	word, rest := f.text[start:end], f.text[end:]
	switch {
	case isToken(word):
		f.hide(start, end)
	case isAny(f.option, "-p") && word[:2] == f.option && (len(word) > 2 || rest != "" && rest[0] != ' ' && rest[0] != separator[0]):
		f.value(start+2, f.text[start-1] == separator[0])
	case rest == "" || rest[0] == '/':
	case word == "-----BEGIN":
		f.privateKey(start)
	case strings.HasPrefix(rest, "://"):
		f.userInfo(word, end+len("://"))
	case rest[0] == '=' && isAny(word, "--user", "--proxy-user"):
		f.userAndPassword(end+1, start > 0 && f.text[start-1] == separator[0])
	case rest[0] == ' ' && !strings.HasPrefix(rest, " = ") || rest[0] == separator[0]:
		f.nextWord(word, end+1)
	default:
		f.assignment(word, start, end)
	}
}

func (f *search) privateKey(start int) {
	const label, longestLabel = "PRIVATE KEY", 48
	if !strings.Contains(f.text[start:min(start+longestLabel, len(f.text))], label) {
		return
	}
	for end := start; end < len(f.text) && f.text[end] != separator[0]; end++ {
		if strings.HasPrefix(f.text[end:], "-----END") {
			f.hide(start, f.past(end, "-ABCDEFGHIJKLMNOPQRSTUVWXYZ "))
			return
		}
	}
	f.hide(start, f.until(start, separator))
}

// userInfo hides a URL's password, or a lone user name, which is often a token.
func (f *search) userInfo(scheme string, start int) {
	authority := f.text[start:f.until(start, separator+"/ \t\r\n\"")]
	at := strings.LastIndexByte(authority, '@')
	if colon := strings.IndexByte(authority[:max(at, 0)], ':'); colon >= 0 {
		f.hide(start+colon+1, start+at)
	} else if strings.HasPrefix(scheme, "http") {
		f.hide(start, start+at)
	}
}

// nextWord hides what follows a word that announces a secret.
func (f *search) nextWord(word string, next int) {
	rest := f.text[next:]
	switch word {
	case "mysql", "mysqldump", "mysqladmin", "mariadb", "mariadb-dump", "sshpass", "login", "mongo", "mongosh":
		f.option = "-p"
	case "redis-cli":
		f.option = "-a"
	case "sqlcmd":
		f.option = "-P"
	case "-u", "-U", "--user", "--proxy-user":
		f.userAndPassword(next, f.text[next-1] == separator[0])
	default:
		switch {
		case rest == "" || rest[0] == '-':
		case word == f.option, isAny(word, "bearer"), word[0] == '-' && !strings.HasPrefix(word, "--no-") && SecretName(word),
			rest[0] == '\'' && isAny(word, "password", "by") && (len(word) > 2 || strings.HasSuffix(strings.ToLower(f.text[max(next-14, 0):next]), "identified by ")):
			f.value(next, f.text[next-1] == separator[0])
		}
	}
}

// userAndPassword hides the second half of USER:PASSWORD, unless that is a user and a group by number, or the start of a URL.
func (f *search) userAndPassword(at int, wholeArgument bool) {
	start := f.past(at, `"'\`)
	colon := f.until(start, valueEnds+":=")
	if !strings.HasPrefix(f.text[colon:], ":") || strings.HasPrefix(f.text[colon:], "://") {
		return
	}
	ends := valueEnds
	if wholeArgument {
		ends = separator
	} else if start > at && f.text[start-1] != '\\' {
		ends = separator + f.text[start-1:start]
	}
	if end := f.until(colon, ends); strings.Trim(f.text[start:end], "0123456789:") != "" {
		f.hide(colon+1, end)
	}
}

// assignment hides the value in NAME=VALUE, "NAME": "VALUE" and a header.
func (f *search) assignment(name string, start, end int) {
	sign := f.past(end, `"'\ `)
	if sign == len(f.text) || f.text[sign] != '=' && f.text[sign] != ':' || !SecretName(name) {
		return
	}
	next := f.past(sign+1, " ")
	switch {
	case f.text[sign] == '=' && sign == end:
		f.value(sign+1, f.startsPlainArgument(start))
	case next == len(f.text):
	case strings.IndexByte(`"'\`, f.text[next]) >= 0:
		f.value(next, false)
	case isAny(name, "authorization", "proxy-authorization", "cookie", "set-cookie"):
		f.hide(next, f.until(next, separator+"\r\n\"'`"))
	// Not a file's name and a line's number, nor a host and a port.
	case f.text[sign] == ':' && !strings.Contains(name, ".") && (next > sign+1 || strings.Contains(name, "-")):
		f.value(next, false)
	}
}

// startsPlainArgument reports whether a place is the start of an argument that is not a shell's script.
func (f *search) startsPlainArgument(at int) bool {
	before, starts := strings.CutSuffix(f.text[:at], separator)
	if !starts {
		return false
	}
	option := before[strings.LastIndex(before, separator)+1:]
	return !strings.HasPrefix(option, "-") || !strings.Contains(option, "c") && option != "-l" || strings.HasPrefix(option, "--")
}

// value hides the value at a place, which may take all the rest of an argument.
func (f *search) value(at int, wholeArgument bool) {
	quote := f.past(at, `\`)
	switch {
	case wholeArgument:
		f.hide(at, f.until(at, separator))
	case quote < len(f.text) && (f.text[quote] == '"' || f.text[quote] == '\''):
		end := f.until(quote+1, separator+f.text[quote:quote+1])
		f.hide(quote+1, end-(quote-at))
	default:
		f.hide(at, f.until(at, valueEnds))
	}
}

// isToken knows the prefixes that issuers give their tokens.
func isToken(word string) bool {
	const shortestRandom = 16
	if len(word) < 4+shortestRandom || word[0] == '-' {
		return false
	}
	for _, prefix := range [...]string{
		"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "sk-", "sk_live_", "sk_test_", "rk_live_", "xoxb-", "xoxp-", "xoxa-", "xapp-",
		"AKIA", "ASIA", "AIza", "ya29.", "npm_", "pypi-", "hf_", "hvs.", "dop_v1_", "dckr_pat_", "SG.", "eyJ",
	} {
		if word[0] == prefix[0] && strings.HasPrefix(word, prefix) {
			// Not a name made of words, such as npm_config_registry.
			run, hasDigit := 0, strings.ContainsAny(word, "0123456789")
			for _, c := range []byte(word[len(prefix):]) {
				if run++; !isAlphanumeric(c) {
					run = 0
				}
				if run == shortestRandom || c-'A' < 26 && hasDigit {
					return true
				}
			}
			return false
		}
	}
	return false
}
