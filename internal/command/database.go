package command

import (
	"slices"
	"strings"
)

const (
	postgresOptions = "--host,-h= --port,-p= --username,-U= --dbname,-d= --no-password,-w --password,-W --version,-V"
	mysqlOptions    = "--host,-h= --port,-P= --user,-u= --socket,-S= --password,-p? --version,-V"
)

// databaseTools are clients, which are judged by what they are told to do.
var databaseTools = [...]tool{
	{
		name: "psql", clusters: true, harmless: "--version --list -?", inspect: inspectPsql,
		options: postgresOptions + " --command,-c= --file,-f= --set,--variable,-v= --output,-o= --log-file,-L= --pset,-P= " +
			"--field-separator,-F= --record-separator,-R= --table-attr,-T= --list,-l",
	},
	{name: "dropdb", options: postgresOptions, clusters: true, harmless: "--version -?", asks: []ask{{erases, ""}}},
	{name: "dropuser", options: postgresOptions, clusters: true, harmless: "--version -?", asks: []ask{{erases, ""}}},
	{
		name: "pg_restore", options: postgresOptions + " --clean,-c --file,-f= --format,-F= --jobs,-j= --table,-t= --schema,-n= --list,-l", clusters: true,
		harmless: "--list", asks: []ask{{erases, "--clean --dbname"}},
	},
	{
		name: "mysql", options: mysqlOptions + " --database,-D= --execute,-e= --init-command=", clusters: true,
		harmless: "--version --print-defaults -? -I", inspect: inspectMysql,
	},
	{name: "mysqladmin", options: mysqlOptions, clusters: true, anyOrder: true, asks: []ask{{erases, "drop"}}},
	{name: "sqlplus", harmless: "-V -v -version -H -h -help", inspect: inspectSqlplus},
	{name: "sqlcmd", options: "-S= -U= -P= -d= -o= -v= --query,-Q= --initial-query,-q= --input-file,-i=", clusters: true, harmless: "--version -?", inspect: inspectSqlcmd},
	{name: "clickhouse-client", options: "--host,-h= --query,-q= --queries-file=", clusters: true, harmless: "--version -V", inspect: inspectClickhouse},
	{name: "cqlsh", options: "--execute,-e= --file,-f= --username,-u= --password,-p= --keyspace,-k=", clusters: true, harmless: "--version -h", inspect: inspectCqlsh},
	{
		name: "redis-cli", options: "-h= -p= -s= -a= -u= -n= -r= -i= -d= -t= --user= --pass= --eval= --tls --raw -c -x",
		harmless: "--version -v --scan --stat --bigkeys --latency", inspect: inspectRedis,
	},
	{
		name: "mongosh", options: "--eval= --file,-f= --host= --port= --username,-u= --password,-p= --quiet --shell",
		harmless: "--version -h", inspect: inspectMongosh,
	},
	{name: "mongorestore", harmless: "--dryRun", asks: []ask{{erases, "--drop"}}},
}

// script is what a client is told to run.
type script struct {
	texts, files []string
	// alsoStdin says that the client reads its input even when it has texts or files.
	alsoStdin bool
}

func inspectPsql(a arguments, e Exec) finding {
	return script{texts: a.values("--command"), files: a.values("--file")}.inspect(postgres, e)
}

func inspectMysql(a arguments, e Exec) finding {
	statements := a.values("--execute")
	return script{texts: slices.Concat(statements, a.values("--init-command")), alsoStdin: len(statements) == 0}.inspect(mysql, e)
}

func inspectSqlplus(a arguments, e Exec) finding {
	// It goes on to its input unless the script exits.
	s := script{alsoStdin: true}
	for _, w := range a.words {
		if strings.HasPrefix(w.text, "@") {
			s.texts = append(s.texts, w.text)
		}
	}
	return s.inspect(oracle, e)
}

func inspectSqlcmd(a arguments, e Exec) finding {
	s := script{texts: slices.Concat(a.values("--query"), a.values("--initial-query")), alsoStdin: len(a.values("--initial-query")) > 0}
	for _, list := range a.values("--input-file") {
		s.files = append(s.files, strings.Split(list, ",")...)
	}
	return s.inspect(transact, e)
}

func inspectClickhouse(a arguments, e Exec) finding {
	return script{texts: a.values("--query"), files: a.values("--queries-file")}.inspect(mysql, e)
}

func inspectCqlsh(a arguments, e Exec) finding {
	return script{texts: a.values("--execute"), files: a.values("--file")}.inspect(standard, e)
}

func inspectRedis(a arguments, e Exec) finding {
	s := script{files: a.values("--eval")}
	for _, w := range a.words {
		if s.texts = append(s.texts, w.text); !w.doubtful {
			return s.inspect(redis, e)
		}
	}
	// Each word so far may be an option's value, and then the commands come from the input.
	s.alsoStdin = len(s.files) == 0
	return s.inspect(redis, e)
}

func inspectMongosh(a arguments, e Exec) finding {
	s := script{texts: a.values("--eval"), files: a.values("--file"), alsoStdin: a.isOn("--shell")}
	for _, w := range a.words {
		if strings.HasSuffix(w.text, ".js") || strings.HasSuffix(w.text, ".mongodb") {
			s.files = append(s.files, w.text)
		}
	}
	return s.inspect(mongo, e)
}

// mostFiles is how many files are read for one exec, with those that they include.
const mostFiles = 16

// inspect reads no further than to the first statement that destroys.
func (s script) inspect(d dialect, e Exec) finding {
	language := "SQL"
	if d == redis || d == mongo {
		language = "commands"
	}
	files := s.files
	if s.alsoStdin || len(s.texts)+len(files) == 0 {
		files = append(slices.Clip(files), Stdin)
	}
	var unread bool
	look := func(text, from string) finding {
		verb, included := d.scan(text, from)
		// One more than can be read is enough to know that some are unread.
		if len(files) <= mostFiles {
			files = append(slices.Clip(files), included...)
		}
		if verb == "" {
			return finding{}
		}
		return finding{"destructive " + language, "it runs " + verb + " on a database"}
	}
	for _, text := range s.texts {
		if found := look(text, ""); found != (finding{}) {
			return found
		}
	}
	for i := 0; i < len(files); i++ {
		if e.Read == nil || i == mostFiles {
			unread = true
			break
		}
		file := files[i]
		if hasWord("/dev/stdin /dev/fd/0 /proc/self/fd/0", file) {
			file = Stdin
		}
		contents := e.Read(file)
		if found := look(decoded(contents.Text), file); found != (finding{}) {
			return found
		}
		unread = unread || contents.Cut
	}
	if unread {
		return finding{"unread " + language, "it runs " + language + " that could not all be read beforehand"}
	}
	return finding{}
}

// decoded makes a file with a byte-order mark good enough to find keywords in. Windows tools save SQL as UTF-16.
func decoded(text string) string {
	low := 0
	switch {
	case strings.HasPrefix(text, "\xfe\xff"):
		low = 1
	case !strings.HasPrefix(text, "\xff\xfe"):
		return strings.TrimPrefix(text, "\ufeff")
	}
	narrow := make([]byte, 0, len(text)/2)
	for i := 2; i+1 < len(text); i += 2 {
		if text[i+1-low] == 0 {
			narrow = append(narrow, text[i+low])
		} else {
			narrow = append(narrow, '_')
		}
	}
	return string(narrow)
}
