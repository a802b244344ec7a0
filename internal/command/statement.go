package command

import (
	"cmp"
	"path"
	"strings"
)

// scan gives the verb of the first statement that destroys or overwrites, and the files that the
// script includes. The script is from a file, or from "".
func (d dialect) scan(text, from string) (verb string, included []string) {
	switch d {
	case redis:
		return scanRedis(text), nil
	case mongo:
		return scanMongo(text), nil
	default:
		s := scanner{lexer: lexer{dialect: d, rest: text}, from: from}
		verb = s.run()
		return verb, s.included
	}
}

func scanRedis(text string) string {
	for line := range strings.Lines(text) {
		// A script has it as redis.call('flushall').
		line = strings.ToUpper(line)
		if _, called, isCall := strings.Cut(line, "CALL("); isCall {
			line = called
		}
		line = strings.TrimLeft(line, " \t\"'")
		if verb := line[:wordLength(line, false)]; verb == "FLUSHALL" || verb == "FLUSHDB" {
			return verb
		}
	}
	return ""
}

func scanMongo(text string) string {
	const verbs = "drop dropDatabase dropIndex dropIndexes dropUser dropAllUsers deleteOne deleteMany remove findOneAndDelete updateMany"
	l := lexer{dialect: mongo, rest: text}
	for before, t := (token{}), l.next(); t.kind != atEnd; before, t = t, l.next() {
		// A call, or a key as in runCommand({dropDatabase: 1}).
		if before.kind == keyword && t.kind == symbol && (t.text == "(" || t.text == ":") && hasWord(verbs, before.text) {
			return before.text
		}
	}
	return ""
}

// scanner looks for verbs anywhere, and not only after a semicolon: they can be in a WITH or a
// block, and Transact-SQL needs no semicolons.
type scanner struct {
	lexer
	from     string
	included []string
	// depth counts the strings that this text is inside of.
	depth     int
	statement statement
}

type statement struct {
	// first and last are tokens in upper case. verb may be one, if the right token follows.
	first, last, verb string
	// inert says that the statement only names verbs. dynamic says that it runs its strings.
	inert, dynamic bool
	// quotedVerb is the first verb in one of its strings.
	quotedVerb string
	hasData    bool
}

func (s *scanner) run() string {
	for {
		s.skipBlanks()
		startsLine := !s.midLine
		t := s.next()
		now := &s.statement
		upper := "'"
		if t.kind == keyword || t.kind == symbol {
			upper = strings.ToUpper(t.text)
		}
		if now.verb != "" && confirms(now.verb, t.kind, upper) {
			return now.verb
		}
		now.verb = ""
		var verb string
		switch {
		case t.kind == atEnd:
			return ""
		case t.kind == directive:
			verb = s.directive(t.text)
		case t.kind == literal || t.kind == body:
			verb = s.quotedText(t)
		case upper == ";" || startsLine && (upper == "GO" && s.dialect == transact || upper == "/" && s.dialect == oracle):
			s.endStatement()
		case now.first == "" && s.isDirective(upper):
			verb = s.directive(t.text + s.directiveLine(upper))
		default:
			now.add(upper, s.dialect, startsLine)
		}
		if verb != "" {
			return verb
		}
	}
}

// confirms tells a verb from a function or a column of the same name, by the token after it.
func confirms(verb string, kind tokenKind, next string) bool {
	switch verb {
	case "REPLACE":
		return next == "INTO" || next == "TABLE"
	case "MERGE":
		return next == "INTO"
	case "DELETE":
		if next == "FROM" {
			return true
		}
	}
	// ALTER SESSION changes nothing that lasts.
	if verb == "ALTER" && next == "SESSION" {
		return false
	}
	// A client's variable can stand for the name, and a string can end before it.
	return kind == quotedName || kind == atEnd || kind == symbol && strings.Contains(":&$%@#", next) || kind == keyword && !hasWord("FROM AS", next)
}

func (now *statement) add(word string, d dialect, startsLine bool) {
	// After these, a verb names an event, a lock or a column.
	const harmlessAfter = "ON FOR KEY DO BEFORE AFTER OF OR COMMIT SELECT . , @ :"
	if d == transact && startsLine && now.last != "," && !hasWord("GRANT REVOKE DENY", now.last) {
		now.inert = false
	}
	if now.first == "" {
		now.first, now.inert = word, hasWord("GRANT REVOKE DENY EXPLAIN SHOW HELP", word)
	}
	switch word {
	case "ANALYZE", "ANALYSE":
		now.inert = now.inert && now.first != "EXPLAIN"
	case "EXEC", "EXECUTE", "PREPARE", "DBLINK_EXEC":
		now.dynamic = true
	case "STDIN":
		now.hasData = now.first == "COPY" && now.last == "FROM"
	case "DROP", "TRUNCATE", "DELETE", "UPDATE", "ALTER", "MERGE", "REPLACE":
		// In Transact-SQL, a statement can follow SET NOCOUNT ON.
		newStatement := d == transact && (startsLine || word == "DROP" || word == "TRUNCATE" || word == "ALTER") && hasWord("ON COMMIT", now.last)
		if !now.inert && (newStatement || !hasWord(harmlessAfter, now.last)) || word == "REPLACE" && now.last == "OR" {
			now.verb = word
		}
	}
	now.last = word
}

// quotedText looks into a string that is run: the body of a DO, or what EXECUTE is given.
func (s *scanner) quotedText(t token) string {
	const deepest = 3
	now := &s.statement
	now.last = "'"
	if now.quotedVerb == "" && s.depth < deepest && (now.first != "CREATE" || now.dynamic) {
		inner := scanner{lexer: lexer{dialect: s.dialect, rest: t.text}, depth: s.depth + 1}
		now.quotedVerb = inner.run()
	}
	if now.dynamic || now.first == "DO" {
		return now.quotedVerb
	}
	return ""
}

func (s *scanner) endStatement() {
	// The rows after COPY FROM stdin are no SQL, and may have a lone quote.
	if s.statement.hasData && s.dialect == postgres {
		s.until("\n\\.")
	}
	s.statement = statement{}
}

// isDirective is for those that start with a plain word.
func (s *scanner) isDirective(word string) bool {
	return s.dialect == mysql && hasWord("SOURCE DELIMITER USE", word) || s.dialect == standard && word == "SOURCE" ||
		s.dialect == oracle && hasWord("START REM REMARK PROMPT SPOOL SET SHOW HELP WHENEVER COLUMN COL DEFINE CONNECT CONN DESCRIBE DESC", word)
}

// directiveLine leaves what follows on the line, as in mysql -e 'use shop; drop table t'.
func (s *scanner) directiveLine(word string) string {
	if end := strings.IndexAny(s.rest, ";\r\n"); end >= 0 && hasWord("USE SOURCE SET", word) {
		return s.take(end)
	}
	return s.line()
}

func (s *scanner) directive(line string) string {
	word, argument := line, ""
	if strings.HasPrefix(line, "@") {
		argument = strings.TrimLeft(line, "@")
		word = line[:len(line)-len(argument)]
	} else if end := strings.IndexAny(line, " \t"); end >= 0 {
		word, argument = line[:end], line[end:]
	}
	switch word = strings.ToLower(word); word {
	case `\gexec`:
		if verb := s.statement.quotedVerb; verb != "" {
			return verb
		}
	case `\i`, `\include`, `\ir`, `\include_relative`, `\.`, "source", "start", "@", "@@", ":r":
		s.include(argument, hasWord(`\ir \include_relative @@`, word))
	}
	s.statement = statement{}
	return ""
}

func (s *scanner) include(argument string, besideScript bool) {
	argument = strings.TrimSpace(argument)
	file := argument[:strings.IndexAny(argument+" ", " \t;")]
	if quote := argument[:min(1, len(argument))]; quote == "'" || quote == `"` {
		file, _, _ = strings.Cut(argument[1:], quote)
	}
	if s.dialect == oracle && file != "" && path.Ext(file) == "" {
		file += ".sql"
	}
	if besideScript {
		file = absolute(path.Dir(cmp.Or(s.from, ".")), file)
	}
	if file != "" && len(s.included) <= mostFiles {
		s.included = append(s.included, file)
	}
}
