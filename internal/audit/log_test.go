package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/text"
)

var anExec = Event{
	Kind: Exec, Source: Guest, Verdict: Allowed, PID: 312, Parent: 7, Program: "/usr/bin/gcc", Dir: "/home/user/project/build",
	Args: text.Convert[text.Raw](strings.Fields("gcc -O2 -g -Wall -Wextra -DNDEBUG -Iinclude -I/usr/include/glib-2.0 -MMD -MF obj/parser.d -c src/parser.c -o obj/parser.o")),
}

type testLog struct {
	*Log
	t   testing.TB
	key *Key
}

func newLog(t testing.TB, options Options) testLog {
	folder := t.TempDir()
	key, err := LoadOrMakeKey(filepath.Join(folder, "key"))
	must(t, err)
	l, err := Create(folder, Event{Kind: Start, Sandbox: "0123abcd"}, options)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return testLog{l, t, key}
}

func (l testLog) seal() Account {
	l.t.Helper()
	must(l.t, l.Seal(nil, 0, Event{Kind: End, Name: "exit"}, l.key))
	return l.verified().Receipt.Predicate
}

func (l testLog) verified() Checked {
	l.t.Helper()
	checked, err := Verify(l.folder, l.key.Public(), nil)
	must(l.t, err)
	return checked
}

func (l testLog) events(kind Kind) (list []Event) {
	for e, err := range Read(l.folder) {
		if must(l.t, err); e.Kind == kind {
			list = append(list, e)
		}
	}
	return list
}

func TestALargeParallelBuildLosesNothing(t *testing.T) {
	l := newLog(t, Options{})
	var jobs sync.WaitGroup
	for range 8 {
		jobs.Go(func() {
			for range 100_000 / 8 {
				l.Add(anExec)
			}
		})
	}
	jobs.Wait()
	if a := l.seal(); a.Lost != 0 || a.Record.Lines != 100_002 || len(a.Flags) != 0 {
		t.Fatalf("got %+v", a)
	}
	l.Add(anExec)
	l.Uploading("a.test", 1<<30)
	l.verified()
}

func TestAFloodIsCountedAndPushesNothingElseOut(t *testing.T) {
	l := newLog(t, Options{})
	l.budgetFor(&anExec).room = 10 << 10
	l.budgetFor(&Event{Kind: File}).pace = rate.NewLimiter(0, 5)
	l.budgetFor(&Event{Kind: Answer, Answer: "no"}).room = 0
	for range 1000 {
		l.Add(anExec)
		l.Add(Event{Kind: File, Path: "a"})
		l.Add(Event{Kind: Answer, Answer: "no"})
	}
	if len(l.events(Loss)) == 0 {
		t.Fatal("a crash now would leave the loss untold")
	}
	l.Add(Event{Kind: Exec, Verdict: Denied, Program: "/tmp/xmrig"})
	l.Add(Event{Kind: Answer, Answer: "once", By: "me"})
	a, lost := l.seal(), map[string]int{}
	for _, e := range l.events(Loss) {
		lost[e.Name] += int(e.Count)
	}
	execs := l.events(Exec)
	if len(execs) > 40 || len(execs)+lost["exec"] != 1001 || lost["file"] != 995 || lost["answer"] != 1000 || int(a.Lost) != lost["exec"]+1995 || len(a.Losses) != 3 {
		t.Errorf("%d execs kept; lost %v, and the receipt says %d", len(execs), lost, a.Lost)
	}
	if execs[len(execs)-1].Verdict != Denied || len(l.events(Answer)) != 1 || len(l.events(Flag)) != 1 || a.Approvals[len(a.Approvals)-1].By != "me" {
		t.Errorf("the refusal, the approval or the flag is missing: %+v", a)
	}
}

func TestAFullDiskIsToldAndLeavesAWholeChain(t *testing.T) {
	l := newLog(t, Options{})
	var before unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &before))
	// Like a full disk, this limit takes a part of a line before it refuses.
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 2000, Max: before.Max}))
	for range 20 {
		l.Add(anExec)
	}
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &before))
	l.Add(anExec)
	_, failure := l.Account()
	if a := l.seal(); !errors.Is(failure, unix.EFBIG) || a.Lost == 0 || int(a.Lost)+len(l.events(Exec)) != 21 || !strings.Contains(a.Losses[0].Reason, "the disk") {
		t.Fatalf("got %v and %+v", failure, a)
	}
}

func TestLongFieldsAreClippedAfterRedaction(t *testing.T) {
	const value = "hunter2hunter2"
	l := newLog(t, Options{Redactor: NewRedactor(value)})
	l.Add(Event{Kind: Exec, Reason: strings.Repeat("é", longestField/2-4) + value + "éééé", Args: []text.Raw{"echo", text.Raw(strings.Repeat("x", 1<<20)), "last"}})
	l.Add(Event{Kind: Exec, Args: make([]text.Raw, 1<<20)})
	execs := l.events(Exec)
	if e := execs[0]; strings.Contains(e.Reason, "hunt") || !strings.HasSuffix(e.Reason, clipMark) || len(e.Args) != 2 || e.Clipped < 1<<20-longestArgs {
		t.Errorf("got %d bytes clipped, %d arguments, and %q", e.Clipped, len(e.Args), e.Reason[longestField-20:])
	}
	if e := execs[1]; e.Clipped == 0 || l.chain.Bytes > 3*longestArgs {
		t.Errorf("got %d bytes clipped, and %d written", e.Clipped, l.chain.Bytes)
	}
}

func TestFlagsComeAtTheirThresholds(t *testing.T) {
	exec := func(words ...text.Raw) func(int) Event {
		return func(int) Event { return Event{Kind: Exec, Program: words[0], Args: words} }
	}
	lookup := func(format string) func(int) Event {
		return func(i int) Event { return Event{Kind: Lookup, Host: fmt.Sprintf(format, i)} }
	}
	same := func(e Event) func(int) Event { return func(int) Event { return e } }
	for name, c := range map[string]struct {
		flag  string
		at    int
		event func(i int) Event
	}{
		"ports": {PortScan, 25, func(i int) Event { return Event{Kind: Connect, Verdict: Denied, Host: "db.test", Port: uint16(i)} }},
		"addresses": {PortScan, 50, func(i int) Event {
			return Event{Kind: Connect, Verdict: Failed, Host: fmt.Sprint("192.0.2.", i%250), Port: 22}
		}},
		"retries":    {"", 0, same(Event{Kind: Connect, Verdict: Denied, Host: "192.0.2.1", Port: 443})},
		"open ports": {"", 0, func(i int) Event { return Event{Kind: Connect, Verdict: Allowed, Host: "localhost", Port: uint16(i)} }},
		"miner":      {Mining, 1, exec("/tmp/XMRig")},
		"pool URL":   {Mining, 1, exec("./build", "--url=stratum+tcp://pool.test:3333")},
		"mention":    {"", 0, exec("grep", "stratum+tcp://", "xmrig")},
		"pool":       {Mining, 1, same(Event{Kind: Lookup, Host: "pool.supportxmr.com"})},
		"protocol":   {Mining, 1, same(Event{Kind: Close, Host: "a.test", Protocol: "stratum"})},
		"long names": {DNSTunnel, 20, lookup("%032d.t.evil.co.uk")},
		"many names": {DNSTunnel, 250, lookup("%d.evil.test")},
		"many sites": {"", 0, lookup("www.site%d.co.uk")},
		"upload":     {Upload, 50, func(i int) Event { return Event{Kind: Close, Host: fmt.Sprint(i, ".files.test"), Sent: 1 << 20} }},
		"seen twice": {Upload, 99, func(i int) Event { return Event{Kind: []Kind{Request, Close}[i%2], Host: "a.test", Sent: 1 << 20} }},
		"model":      {"", 0, same(Event{Kind: Request, Host: "model.test", Sent: 1 << 20})},
		"install":    {"", 0, same(Event{Kind: Close, Host: "registry.test", Sent: 4 << 10, Received: 50 << 20})},
	} {
		var got []string
		count := 0
		l := newLog(t, Options{
			IsModel: func(host string) bool { return host == "model.test" },
			Flagged: func(e Event) { got = append(got, fmt.Sprint(e.Name, " ", count)) },
		})
		for count = 1; count <= 2000; count++ {
			l.Add(c.event(count))
		}
		if want := []string{fmt.Sprint(c.flag, " ", c.at)}[:min(c.at, 1)]; !slices.Equal(got, want) || len(l.events(Flag)) != len(want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
		if n := max(len(l.detector.names), len(l.detector.ports), len(l.detector.uploads)); n > mostWatched {
			t.Errorf("%s: %d hosts are remembered", name, n)
		}
	}
}

func TestANameThatIsDressedAsASecretStillRaisesItsFlag(t *testing.T) {
	l := newLog(t, Options{Redactor: NewRedactor("made-up-value")})
	l.Add(Event{Kind: Lookup, Host: "sk-0123456789abcdef.made-up-value.nanopool.org"})
	if flags := l.events(Flag); len(flags) != 1 || strings.Contains(fmt.Sprint(flags), "made-up") {
		t.Fatalf("got %v", flags)
	}
}

func TestAnUploadIsFlaggedWhileItIsUnderWay(t *testing.T) {
	l := newLog(t, Options{})
	l.Uploading("a.test", uploadBytes-1)
	before := len(l.events(Flag))
	if l.Uploading("a.test", 1); before != 0 || len(l.events(Flag)) != 1 {
		t.Fatalf("got %d flags, then %v", before, l.events(Flag))
	}
}

func TestAnExtensionCutShortAtAnyByteIsNoTampering(t *testing.T) {
	l := newLog(t, Options{})
	sealed := l.seal().Record
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(l.folder, name))
		must(t, err)
		return data
	}
	write := func(name string, data []byte) { must(t, os.WriteFile(filepath.Join(l.folder, name), data, 0o600)) }
	oldReceipt := read(ReceiptFile)
	must(t, l.verified().Extend(Event{Kind: Apply, Count: pathsInLine + 1, Paths: slices.Repeat([]text.Raw{"a"}, pathsInLine+1)}, l.key))
	record, receipt := read(RecordFile), read(ReceiptFile)
	for size := int(sealed.Bytes); size <= len(record); size = max(size+1, min(size+97, len(record))) {
		write(extensionFile, slices.Concat(receipt, record[sealed.Bytes:]))
		write(RecordFile, record[:size])
		write(ReceiptFile, oldReceipt)
		if l.verified().Extending != (size > int(sealed.Bytes)) {
			t.Fatalf("at %d bytes, it is not told", size)
		}
		must(t, CompleteExtension(l.folder, l.key))
		if a := l.verified().Receipt.Predicate; len(a.Reviews) != 1 || a.Record.Lines != sealed.Lines+2 || Extending(l.folder) {
			t.Fatalf("at %d bytes: %+v", size, a)
		}
	}
	// An extension is no cover for other lines.
	write(extensionFile, slices.Concat(receipt, record[sealed.Bytes:]))
	write(RecordFile, append(record[:sealed.Bytes:sealed.Bytes], "{}\n"...))
	write(ReceiptFile, oldReceipt)
	must(t, CompleteExtension(l.folder, l.key))
	if _, err := Verify(l.folder, l.key.Public(), nil); err == nil || !strings.Contains(err.Error(), "extended") {
		t.Fatalf("got %v", err)
	}
}

func BenchmarkAddExec(b *testing.B) {
	l := newLog(b, Options{Redactor: NewRedactor("a-made-up-Secret/value")})
	unbounded := l.budgetFor(&anExec)
	unbounded.pace, unbounded.room = rate.NewLimiter(1e9, 1e9), 1<<62
	for b.Loop() {
		l.Add(anExec)
	}
}
