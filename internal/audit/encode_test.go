package audit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// fill gives every field of a value a setting, so that one which the encoder forgets is noticed.
func fill(v reflect.Value, s string, n int64) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(s)
	case reflect.Int, reflect.Int64:
		v.SetInt(n)
	case reflect.Uint16:
		v.SetUint(uint64(uint16(n)))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), s, n)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0), s, n)
		fill(v.Index(1), "second", n)
	default:
		if moment, ok := v.Addr().Interface().(*time.Time); ok {
			*moment = time.Unix(1<<30, n%1e9).UTC()
			return
		}
		for i := range v.NumField() {
			fill(v.Field(i), s, n)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sameAsJSON checks that some JSON reads as package json's for the value does.
func sameAsJSON[T any](t *testing.T, ours []byte, value T) {
	t.Helper()
	theirs, err := json.Marshal(value)
	must(t, err)
	var got, want T
	must(t, json.Unmarshal(ours, &got))
	must(t, json.Unmarshal(theirs, &want))
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("\n got %s\nwant %s", ours, theirs)
	}
	if text.Line(string(ours)) != string(ours) {
		t.Fatalf("not fit for a terminal: %q", ours)
	}
}

func FuzzEncoder(f *testing.F) {
	for i, s := range []string{"plain", "", "100% \"q\" \\ \n\t\x00\x1b[2J\x7f", "\xff\xc3 é \u202e\u0085\u2028 \U000e0001 😀 \ufffd", "{", "["} {
		f.Add(s, int64(i*1000-1000))
	}
	f.Fuzz(func(t *testing.T, s string, n int64) {
		var e Event
		fill(reflect.ValueOf(&e).Elem(), s, n)
		w := encoder{}
		w.event("", &e)
		sameAsJSON(t, w.out, e)

		var a Account
		fill(reflect.ValueOf(&a).Elem(), s, n)
		sameAsJSON(t, a.statement("00"), Statement{statementType, []Subject{{RecordFile, Digests{"00"}}, {changesName, Digests{s}}}, predicateType, a})
	})
}

func FuzzDecode(f *testing.F) {
	c := newChain()
	for _, e := range []Event{anExec, {Kind: Close, Host: "a.test", Port: 443, Sent: 1, Received: 2}, {Kind: Change, Path: "50%\xff"}} {
		c.advance(nil)
		line := c.link(nil, &e, time.Now())
		if d := (decoder{rest: string(line)}); e.Kind != Change && !d.event(&Event{}) {
			f.Fatalf("the quick way does not read %s", line)
		}
		f.Add(line)
	}
	for _, line := range []string{`{"seq":01}`, `{"seq":`, `{"port":65536}`, `{"args":[]}`, `{"KIND":"x"}`, `{"time":"x"}`, `{"host":"a","host":""}`} {
		f.Add([]byte(line + "\n"))
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		var want Event
		wantErr := json.Unmarshal(line, &want)
		if got, err := Decode(line); (err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
	})
}

func TestTheReaderWaitsForWholeLinesAndBoundsThem(t *testing.T) {
	folder := t.TempDir()
	file, err := os.Create(filepath.Join(folder, RecordFile))
	must(t, err)
	defer file.Close()
	r, err := OpenReader(folder)
	must(t, err)
	defer r.Close()
	long := strings.Repeat("x", 200<<10)
	for _, step := range [][2]string{{long, "EOF"}, {"y\nz", long + "y\n"}, {"", "EOF"}, {strings.Repeat(long, 50), "line 2 of the record is damaged: it is not an event"}} {
		_, err := file.WriteString(step[0])
		must(t, err)
		line, err := r.Line()
		if err != nil {
			line = []byte(err.Error())
		}
		if string(line) != step[1] {
			t.Fatalf("got %.60q, want %.60q", line, step[1])
		}
	}
}
