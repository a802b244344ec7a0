package command

import "strings"

// dialect is the language of a database client.
type dialect int

const (
	standard dialect = iota
	postgres
	mysql
	oracle
	transact
	redis
	mongo
)

type tokenKind int

const (
	atEnd tokenKind = iota
	// A keyword is any bare word.
	keyword
	quotedName
	literal
	// A body is between PostgreSQL's dollar quotes.
	body
	// A directive is a line for the client itself, such as \i file.
	directive
	symbol
)

type token struct {
	kind tokenKind
	text string
}

// lexer cuts a script into tokens, and drops its comments. What is not closed runs to the end.
type lexer struct {
	dialect dialect
	rest    string
	// midLine says that the line has had a token.
	midLine bool
}

func (l *lexer) next() token {
	l.skipBlanks()
	if l.rest == "" {
		return token{}
	}
	first, d, midLine := l.rest[0], l.dialect, l.midLine
	l.midLine = true
	switch {
	case first == '\\' && d == postgres:
		return l.psqlDirective()
	case !midLine && (first == '@' && d == oracle || first == ':' && d == transact) || d == mysql && strings.HasPrefix(l.rest, `\.`):
		return token{directive, l.line()}
	case first == '\\' && d == mysql:
		// \G and its like end a statement.
		l.take(min(2, len(l.rest)))
		return token{symbol, ";"}
	case first == '\'' || first == '"' && (d == mysql || d == mongo) || first == '`' && d == mongo:
		return token{literal, l.quoted(first, d == mysql || d == mongo)}
	case first == '"' || first == '`' && d == mysql:
		return token{quotedName, l.quoted(first, false)}
	case first == '[' && d == transact:
		return token{quotedName, l.quoted(']', false)}
	case d == postgres && (strings.HasPrefix(l.rest, "E'") || strings.HasPrefix(l.rest, "e'")):
		l.take(1)
		return token{literal, l.quoted('\'', true)}
	case d == oracle && len(l.rest) > 2 && strings.EqualFold(l.rest[:2], "q'"):
		closer := l.take(3)[2:]
		if i := strings.Index("[({<", closer); i >= 0 {
			closer = "])}>"[i : i+1]
		}
		return token{literal, l.until(closer + "'")}
	case first == '$' && d == postgres:
		if tag := 1 + wordLength(l.rest[1:], false); tag < len(l.rest) && l.rest[tag] == '$' {
			return token{body, l.until(l.take(tag + 1))}
		}
	case first != '$' && wordLength(l.rest, false) > 0:
		// In MySQL, $$ is a common delimiter.
		return token{keyword, l.take(wordLength(l.rest, d != mysql))}
	}
	return token{symbol, l.take(1)}
}

func wordLength(s string, dollars bool) int {
	for i := range len(s) {
		if c := s[i]; c != '_' && c < 0x80 && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') && (c != '$' || !dollars) {
			return i
		}
	}
	return len(s)
}

func (l *lexer) take(n int) (taken string) {
	taken, l.rest = l.rest[:n], l.rest[n:]
	return taken
}

func (l *lexer) until(closer string) (inside string) {
	inside, l.rest, _ = strings.Cut(l.rest, closer)
	return inside
}

// line takes the rest of the line, without its end.
func (l *lexer) line() string {
	if end := strings.IndexAny(l.rest, "\r\n"); end >= 0 {
		return l.take(end)
	}
	return l.take(len(l.rest))
}

// psqlDirective ends at the line's end or at the next backslash. After two of them, SQL goes on.
func (l *lexer) psqlDirective() token {
	if strings.HasPrefix(l.rest, `\\`) || strings.HasPrefix(l.rest, `\;`) {
		l.take(2)
		return token{symbol, ";"}
	}
	if end := strings.IndexAny(l.rest[1:], "\\\r\n"); end >= 0 {
		return token{directive, l.take(end + 1)}
	}
	return token{directive, l.line()}
}

// quoted needs no care for a doubled quote, which reads as two strings.
func (l *lexer) quoted(closer byte, backslashes bool) string {
	l.take(1)
	for i := 0; i < len(l.rest); i++ {
		if l.rest[i] == closer {
			return l.take(i + 1)[:i]
		}
		if backslashes && l.rest[i] == '\\' {
			i++
		}
	}
	return l.take(len(l.rest))
}

func (l *lexer) skipBlanks() {
	for l.rest != "" {
		has := func(prefix string) bool { return strings.HasPrefix(l.rest, prefix) }
		switch d := l.dialect; {
		case l.rest[0] <= ' ':
			l.midLine = l.take(1) != "\n" && l.midLine
		// To MySQL, 1--1 is a sum.
		case has("--") && d != mongo && (d != mysql || len(l.rest) == 2 || l.rest[2] <= ' '), has("#") && d == mysql, has("//") && (d == mongo || d == standard):
			l.line()
		case d == mysql && (has("/*!") || has("/*M!")):
			// MySQL runs what is in such a comment.
			l.until("!")
			l.rest = strings.TrimLeft(l.rest, "0123456789")
		case has("/*"):
			l.skipComment(d == postgres || d == transact)
		default:
			return
		}
	}
}

func (l *lexer) skipComment(nests bool) {
	l.take(2)
	for depth := 1; depth > 0 && l.rest != ""; {
		switch {
		case strings.HasPrefix(l.rest, "*/"):
			depth--
			l.take(2)
		case nests && strings.HasPrefix(l.rest, "/*"):
			depth++
			l.take(2)
		default:
			l.take(1)
		}
	}
}
