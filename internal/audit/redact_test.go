package audit

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// In these tables, a bar parts arguments, and what must go is in «marks».
func checkRedacted(t *testing.T, r *Redactor, cases ...string) {
	t.Helper()
	for _, marked := range cases {
		want := marked
		for strings.Contains(want, "«") {
			want = want[:strings.Index(want, "«")] + Redacted + want[strings.Index(want, "»")+len("»"):]
		}
		args := text.Convert[text.Raw](strings.Split(strings.NewReplacer("«", "", "»", "").Replace(marked), "|"))
		before := slices.Clone(args)
		if got := strings.Join(text.Convert[string](r.Args(args)), "|"); got != want || !slices.Equal(args, before) {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestCredentialsAreRedacted(t *testing.T) {
	random := "a1B2c3D4e5F6g7H8i9J0"
	checkRedacted(t, nil,
		"psql|postgres://app:«p@ss:w0rd»@db.test:5432/app", "git|clone|https://«tok3n»@git.test/a.git", "redis://:«pw»@cache.test",
		"tool|--password=«two words»|next", "tool|--api-key|«two words»|next", "java|-Dspring.datasource.password=«x»",
		"env|PGPASSWORD=«a b»|psql", "env|AWS_SECRET_ACCESS_KEY=«a/b+c»|STRIPE_KEY=«x»|MYSQL_PWD=«y»|make",
		"sh|-c|TOKEN=«abc» make deploy", "bash|-lc|export API_TOKEN='«a b»'; make", `sh|-c|tool --token «abc» && ls`, `sh|-c|tool --password "«a b»" x`,
		"curl|-H|Authorization: «Basic dXNlcg==»|https://a.test", `sh|-c|curl -H "authorization:«Bearer x»" a.test`, "curl|-H|X-Api-Key: «k»", "curl|-H|Cookie: «a=b; c=d»",
		"curl|https://a.test/?access_token=«abc»&page=2", "curl|-u|me:«pw»|a.test", `curl|-d|{"user":"me","password":"«a b»","n":1}`,
		`sh|-c|curl -d "{\"clientSecret\": \"«a b»\"}"`, "mysql|-uroot|-p«pw»|app", "sh|-c|/usr/bin/mysqldump -p«pw» app", "docker|login|-p|«pw»", "redis-cli|-a|«pw»",
		"mysql|-hlocalhost|-p«a&b c»|app", "mysql|-p«!pw»", "sh|-c|mysql -p'«a b»' app", `sh|-c|mysql -p"«pw»" app`, "sqlcmd|-P«pw»",
		"curl|-u|me:«a;b c»|a.test", "sh|-c|curl -u 'me:«a;b»' a.test", "curl|--user=me:«a&b»|a.test", "sh|-c|curl --user=me:«pw» a.test",
		"psql|-c|ALTER USER a PASSWORD '«x y»'; DROP TABLE t", "CREATE USER a IDENTIFIED BY '«x»'", `python|-c|password = "«x»"`,
		"echo|«ghp_"+random+"»", "echo|key is «sk-ant-api03-"+random+"», use it", "«AKIA"+strings.ToUpper(random[:16])+"»", "«eyJ"+random+"."+random+".sig»",
		"echo|«-----BEGIN RSA "+"PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----»|> key",
	)
}

func TestOrdinaryCommandsAreLeftAlone(t *testing.T) {
	checkRedacted(t, nil,
		"git|clone|ssh://git@git.test/a.git", "npm|view|https://registry.test/@scope/name", "mkdir|-p|a/b", "cp|-pr|a|b", "docker|run|-u|1000:1000|-p|80:80",
		"env|PWD=/a|OLDPWD=/b|npm_config_registry_of_the_user=x|max_tokens=5", "tool|--token-file=/a|--password-stdin|--no-auth|x|--author=me", "sort|--key=2",
		"vi|token.go:12|auth:8080", "git|commit|-m|Check the password and the token first", "pip|install|sk-learn-contrib-lightning|hf_hub_download_helper",
		"mysql|--password|--host=db", "psql|-c|SELECT 1 ORDER BY 'a'", "curl|-U|http://proxy.test",
		"docker|run|--user=1000:1000", "sh|-c|mysql -p<dump.sql", "mysql|-P3306", "bash|-u|echo a:b",
	)
}

func TestKnownValuesAreRedactedInEveryField(t *testing.T) {
	const value = "Hunter2/+ok"
	r := NewRedactor(value, value+"longer", "1")
	checkRedacted(t, r, "x«"+value+"»x|«"+value+"longer»|1", "«Hunter2%2F%2Bok»", "«SHVudGVyMi8rb2s»=", "«hunter2/+ok».a.test")
	var e Event
	fill(reflect.ValueOf(&e).Elem(), value, 1)
	e = r.Event(e)
	for _, f := range e.fields() {
		if f.form != fixed && *f.value != Redacted {
			t.Errorf("%s is %q", f.key, *f.value)
		}
	}
	if e.Args[0] != Redacted || e.Paths[0] != Redacted {
		t.Errorf("the lists are %q and %q", e.Args, e.Paths)
	}
}

func TestAKnownValueIsRedactedWithinLongerBase64(t *testing.T) {
	// The value and a newline, and the value after "a:", "me:" and "app:".
	checkRedacted(t, NewRedactor("Hunter2/+ok"),
		"«SHVudGVyMi8rb2s»K", "YTp«IdW50ZXIyLytva»w==", "bWU6«SHVudGVyMi8rb2s»=", "YXBwOk«h1bnRlcjIvK29r»", "YXBwOm90aGVy",
	)
	checkRedacted(t, NewRedactor("hunter2"), "«aHVudGVyM»ng=")
}

func TestAKnownValueUncoversNoOtherSecret(t *testing.T) {
	checkRedacted(t, NewRedactor("postgres", "secret", "password", "two words", "words too"),
		"psql|«postgres»://app:«pw»@db.test", "tool|--client-«secret»=«x»", "tool|--«password»|«x»", "psql|-U|«postgres»",
		"sh|-c|TOKEN=«two words» make", "echo|«two words too»",
	)
}

// In quadratic time, any of these would outlast the test's timeout.
func TestRedactionTakesLinearTime(t *testing.T) {
	for _, shape := range [][2]string{{"AKIA", "A_"}, {"", "aa://"}, {"", "-u "}, {"", "--user="}, {"mysql ", "-p "}, {"", "-----BEGIN "}} {
		long := shape[0] + strings.Repeat(shape[1], 4<<20/len(shape[1]))
		if got := NewRedactor().Text(long + "\x00TOKEN=x"); !strings.HasSuffix(got, "\x00TOKEN="+Redacted) {
			t.Errorf("%q ends in %q", shape, got[len(got)-30:])
		}
	}
}

func FuzzRedactor(f *testing.F) {
	for _, s := range []string{"a://b:c@d", "TOKEN=\\\"", "-u '", "mysql -p", "-----BEGIN PRIVATE KEY", "password : "} {
		f.Add(s, "--token", s)
	}
	f.Fuzz(func(t *testing.T, a, b, c string) {
		if strings.Contains(a+b+c, separator) {
			return
		}
		got := NewRedactor("hunter2").Args([]text.Raw{text.Raw(a), text.Raw(b), text.Raw(c + " hunter2")})
		if len(got) != 3 || strings.Contains(string(got[2]), "hunter2") {
			t.Fatalf("got %q", got)
		}
	})
}
