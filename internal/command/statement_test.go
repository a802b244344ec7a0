package command

import (
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestOnlyStatementsThatDestroyAreFound(t *testing.T) {
	for d, scripts := range map[dialect]map[string]string{
		postgres: {
			"DrOp\nTABLE t": "DROP", "select 1;truncate t": "TRUNCATE", `delete from "T" where id = 1`: "DELETE", `update "t" set a = 1`: "UPDATE",
			"alter table t add c int": "ALTER", "with d as (delete from t returning *) select 1": "DELETE", "explain analyze delete from t": "DELETE",
			"drop/**/table t": "DROP", `select '\'; drop table t`: "DROP", "do $x$ begin drop table t; end $x$": "DROP", "truncate :table": "TRUNCATE",
			"do $$ begin execute 'truncate ' || name; end $$": "TRUNCATE", "select format('drop table %I', n) from x \\gexec": "DROP",
			"\\echo don't\ndrop table t": "DROP", "\\x \\\\ drop table t": "DROP", "copy t from stdin;\nO'Neil\n\\.\ndrop table t;": "DROP",
			"grant all on t to u; drop table t": "DROP", "explain select 1 \\g\ndrop table t": "DROP", "-- c\r\ndrop table t": "DROP",

			"select 'drop table t'": "", "-- drop table t": "", "/* a /* b */ drop table t */": "", `select E'\'; drop table t'`: "", "select $$drop table t$$": "",
			`select "drop", deleted, t.update from t for update nowait`: "", "insert into t values (1) on conflict (a) do update set b = 2": "",
			"create table t (a int references u on delete cascade on update set null)": "", "grant select, delete on t to u": "", "explain delete from t": "",
			"create trigger x before update or delete on t execute function f()": "", "select replace(a, 'x', 'y') from t": "", "\\echo drop table t": "",
			"create or replace function f() returns void as $$ delete from t $$ language sql": "", "copy t from stdin;\ndrop table t\n\\.\n": "", "": "",
		},
		mysql: {
			"/*!40000 DROP TABLE t */": "DROP", "use shop; drop table `t`": "DROP", "select 1--1; drop table t": "DROP", "replace into t values (1)": "REPLACE",
			"show tables\\G drop table t": "DROP", "prepare s from 'drop table t'": "DROP", "/* /* */ drop table t": "DROP",
			"# drop table t": "", `select 'a\'; drop table t'`: "", `select "drop table t"`: "", "select truncate(1.5, 0)": "",
		},
		oracle: {
			"prompt don't\ndrop table t;": "DROP", "begin execute immediate 'drop table t'; end;": "DROP", "delete t;": "DELETE",
			"set echo on\ndrop table t;": "DROP", "show user\ntruncate table t;": "TRUNCATE", "whenever sqlerror exit commit\ndelete t;": "DELETE",
			"set transaction read write; delete t;": "DELETE", "set define off\nprompt don't\ndrop table t;": "DROP", "set echo on\nselect 1 from dual;": "",
			"rem drop table t": "", "select q'[it's; drop table t]' from dual": "", "alter session set a = 1": "",
		},
		transact: {
			"set nocount on drop table t": "DROP", "set nocount on\ndelete from t": "DELETE", "exec('truncate table t')": "TRUNCATE", "grant select on t to u\ndelete [t]": "DELETE",
			"select [drop table] from t": "", "grant select,\ndelete on t to u": "",
		},
		redis: {"get a\nflushdb async": "FLUSHDB", "*1\r\n$8\r\nFLUSHALL\r\n": "FLUSHALL", "set flushall 1": ""},
		mongo: {"db.dropDatabase ()": "dropDatabase", "db.runCommand({drop: 'c'})": "drop", "// db.c.drop()": "", "db.drop.find({a: `x.drop()`})": ""},
	} {
		for script, want := range scripts {
			if got, _ := d.scan(script, ""); got != want {
				t.Errorf("%q: got %q, want %q", script, got, want)
			}
		}
	}
}

func TestAClientsInputIsReadOnlyWhenItWouldReadIt(t *testing.T) {
	const destructive, unread = "with destructive SQL", "with unread SQL"
	disk := map[string]Contents{
		Stdin: {Text: "drop table t;"}, "drop.sql": {Text: "\ufeffdrop table t;"}, "select.sql": {Text: "select 1;"}, "large.sql": {Text: "select 1;", Cut: true},
		"db/outer.sql": {Text: "\\ir inner.sql\n"}, "db/inner.sql": {Text: "\\i 'drop.sql'\r\n"}, "loop.sql": {Text: `\i loop.sql`},
		"wide.sql": {Text: "\xff\xfed\x00r\x00o\x00p\x00 \x00t\x00"},
	}
	for _, c := range []struct {
		line, want string
		read       []string
	}{
		{"psql shop", destructive, []string{Stdin}},
		{"psql -f -", destructive, []string{Stdin}},
		{"psql -f /dev/stdin", destructive, []string{Stdin}},
		{"psql -c select~1", "", nil},
		{"psql --version", "", nil},
		{"psql -f select.sql", "", []string{"select.sql"}},
		{"psql -f missing.sql", "", []string{"missing.sql"}},
		{"psql -1f drop.sql -f select.sql", destructive, []string{"drop.sql"}},
		{"psql -c drop~table~t -f select.sql", destructive, nil},
		{"psql -f large.sql", unread, []string{"large.sql"}},
		{"psql -f large.sql -f drop.sql", destructive, []string{"large.sql", "drop.sql"}},
		{"psql -f db/outer.sql", destructive, []string{"db/outer.sql", "db/inner.sql", "drop.sql"}},
		{"psql -f loop.sql", unread, slices.Repeat([]string{"loop.sql"}, mostFiles)},
		{"mysql -psecret shop", destructive, []string{Stdin}},
		{"mysql -e source~drop.sql;", destructive, []string{"drop.sql"}},
		{"sqlplus -S u/p@db @drop", destructive, []string{Stdin}},
		{"sqlcmd -i select.sql,wide.sql", destructive, []string{"select.sql", "wide.sql"}},
		{"redis-cli ping", "", nil},
		{"git status", "", nil},
	} {
		var read []string
		e := typed(c.line)
		e.Read = func(path string) Contents {
			read = append(read, path)
			return disk[path]
		}
		if got := strings.TrimPrefix(concernsOf(e), e.Args[0]+" "); got != c.want || !slices.Equal(read, c.read) {
			t.Errorf("%s: got %q after reading %q, want %q after %q", c.line, got, read, c.want, c.read)
		}
	}
	if got := concernsOf(Exec{Args: []string{"psql", "-f", "x"}}); got != "psql "+unread {
		t.Errorf("with nothing to read by, got %q", got)
	}
}

func FuzzAnyScriptIsScannedToItsEnd(f *testing.F) {
	f.Add("do $a$ begin execute E'x\\''; end $a$; /*! q'[a]' [b] `c` \\ir d\n@@e\n:r f\ncopy t from stdin;\n\\.")
	f.Fuzz(func(t *testing.T, script string) {
		for d := standard; d <= mongo; d++ {
			if verb, included := d.scan(decoded(script), "x"); len(included) > mostFiles+1 || wordLength(verb, false) != len(verb) {
				t.Errorf("got %q and %d files", verb, len(included))
			}
		}
	})
}

func TestAFloodOfIncludesCostsLittleMemory(t *testing.T) {
	const count = 20_000
	e := typed("psql" + strings.Repeat(` -c\i~a.sql`, count))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := concernsOf(e)
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / count; got != "psql with unread SQL" || each > 4<<10 {
		t.Errorf("got %q, with %d bytes for each argument", got, each)
	}
}
