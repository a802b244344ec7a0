package test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

type envelope struct {
	PayloadType string `json:"payloadType"`
	Payload     []byte `json:"payload"`
	Signatures  []struct {
		KeyID string `json:"keyid"`
		Sig   []byte `json:"sig"`
	} `json:"signatures"`
}

type statement struct {
	Type    string `json:"_type"`
	Subject []struct {
		Name   string
		Digest map[string]string
	}
	Predicate struct {
		Isolation, Image, Policy string
		PolicyDigest             string `json:"policy_sha256"`
		BaseCommit               string `json:"base_commit"`
		Controls                 []struct{ Name, Grade, Evidence string }
	}
}

func (w *world) receipt(args ...string) (e envelope, s statement) {
	w.Helper()
	w.must(json.Unmarshal([]byte(w.paddock(append([]string{"receipt", "--json"}, args...)...).exits(0).stdout), &e))
	w.must(json.Unmarshal(e.Payload, &s))
	return e, s
}

func TestTheReceiptBindsTheRunAndOpensslAgrees(t *testing.T) {
	eachUser(t, func(w *world) {
		need(w.T, "openssl")
		w.repo()
		base := w.sh(`git rev-parse HEAD`)
		r, report := w.reported(`echo new > a.txt; git commit -qam second; readlink /proc/self/ns/net`, "--memory", "1G", "--name", "job")
		e, s := w.receipt()
		p := s.Predicate
		w.equal("the statement", fmt.Sprintln(e.PayloadType, s.Type, p.Isolation, p.Image, p.BaseCommit),
			fmt.Sprintln("application/vnd.in-toto+json https://in-toto.io/Statement/v1 container host-root", base))
		w.equal("the policy's digest", p.PolicyDigest, fmt.Sprintf("%x", sha256.Sum256([]byte(p.Policy))))
		w.equal("the limit in "+p.Policy, strings.Contains(p.Policy, "limits.memory = 1G"), true)
		w.equal("controls", len(p.Controls), len(report.Grades))
		evidence := map[string]string{"files": "ro,nosuid", "network": r.output(), "syscalls": "Seccomp 2", "privileges": "NoNewPrivs 1", "memory": "1073741824"}
		for _, c := range p.Controls {
			w.equal("the grade of "+c.Name, c.Grade, report.Grades[c.Name])
			w.equal("the evidence of "+c.Name+": "+c.Evidence, strings.Contains(c.Evidence, evidence[c.Name]) || c.Name == "memory" && c.Grade == "watched", true)
		}
		w.paddock("receipt").has(base, "the host's own programs", "NoNewPrivs 1", "by your own key")

		w.write("../statement", string(e.Payload))
		w.write("../signature", string(e.Signatures[0].Sig))
		w.try(`paddock receipt --export ~/out; paddock receipt --key > ~/key.pem; cd
			printf 'DSSEv1 28 application/vnd.in-toto+json %d ' $(wc -c < statement) | cat - statement |
				openssl dgst -sha256 -verify key.pem -signature signature
			openssl pkey -pubin -in key.pem -outform der | sha256sum | head -c 64; echo
			sha256sum < out/record.jsonl | head -c 64`).
			prints("Verified OK", e.Signatures[0].KeyID, s.Subject[0].Digest["sha256"])
		changes := sha256.New()
		for _, c := range w.logged("--kind", "change") {
			fmt.Fprintf(changes, "%s %s %s %s\x00", c.Name, c.Mode, c.Digest+c.Commit, c.Path)
		}
		w.equal("the digest of the changes", s.Subject[1].Digest["sha256"], fmt.Sprintf("%x", changes.Sum(nil)))
		w.try(`paddock receipt --export ~/out`).exits(1).says("name a new folder")
	})
}

func TestTheBaseCommitIsFoundWhereverGitKeepsIt(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.repo()
	for _, c := range [][2]string{{`git pack-refs --all`, "overlay"}, {`git commit -qm 2 --allow-empty`, "copy"}, {`git checkout -q --detach HEAD^`, "direct"}, {`git worktree add -q ../other main`, "overlay"}} {
		if w.sh(c[0]); strings.Contains(c[0], "worktree") {
			w.project = w.home + "/other"
		}
		w.run(`true`, "--workspace", c[1]).exits(0)
		_, s := w.receipt()
		w.equal(c[0], s.Predicate.BaseCommit, w.sh(`git rev-parse HEAD`))
	}
}

func TestVerifyFindsTampering(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.repo()
	w.run(`true`, "--name", "other").exits(0)
	w.run(`echo new > a.txt; touch c d e f; git commit -qam second`, "--name", "job").exits(0)
	e, _ := w.receipt()
	e.Payload = bytes.Replace(e.Payload, []byte(`"status":0`), []byte(`"status":1`), 1)
	forged, _ := json.Marshal(e)
	w.write("../forged.json", string(forged))
	w.sh(`cp -a ` + folderOf("job") + ` ~/sound; PADDOCK_HOME=~/stranger paddock run --changes discard -- true`)
	last, other := w.sh(`wc -l < ~/sound/record.jsonl`), folderOf("other")
	// rechain mends the chain after an edit, as a careful forger would.
	const rechain = `; for n in $(seq 2 $(wc -l < $R)); do
		sed -i "${n}s/\"prev\":\"[0-9a-f]*/\"prev\":\"$(sed -n $((n-1))p $R | sha256sum | head -c 64)/" $R; done`
	for _, c := range [][2]string{
		{`sed -i '4s/"time":"2/"time":"1/' $R`, "line 4 was edited"},
		{`sed -i '1s/"job"/"bob"/' $R`, "line 1 was edited"},
		{`sed -i '4s/"prev":"/"prev":"0/' $R`, "line 4 was edited"},
		{`sed -i '4s/"seq":4/"seq":9/' $R`, "line 4 was edited"},
		{`sed -i '4s/^{/[/' $R`, "line 4 of the record is damaged"},
		{`sed -i '$s/exit/stop/' $R`, "line " + last + " is not the one that was signed"},
		{`sed -i '4s/"time":"2/"time":"1/' $R` + rechain, "the chain was rewritten"},
		{`sed -i 4d $R`, "line 4 was dropped"},
		{`sed -i 1,3d $R`, "lines 1 to 3 were dropped"},
		{`sed -i '3{h;d};5G' $R`, "reordered: line 3 holds event 4, and event 3 is at line 5"},
		{`sed -i 4p $R`, "line 5 was put in"},
		{`sed -i '$d' $R`, "cut short"},
		{`truncate -s -1 $R`, "cut short"},
		{`: > $R`, "cut short"},
		{`sed -i '$p' $R`, "extended"},
		{`printf x >> $R`, "extended"},
		{`sed -i 's/$/\r/' $R`, "saved by another program"},
		{`rm $R`, "the record was removed"},
		{`rm receipt.json`, "the receipt was removed"},
		{`rm $R receipt.json`, "were removed"},
		{`echo '{}' > receipt.json`, "the receipt is damaged"},
		{`cp ~/forged.json receipt.json`, "edited or forged"},
		{`sed -i 's/"payload":/"payload":"e30=","Payload":/' receipt.json`, "another payload"},
		{`sed -i 's/"payload":/"payload":"e30=",&/' receipt.json`, "another payload"},
		{`sed -i '1s/"version":1/"version":2/' $R`, "line 1 was edited"},
		{`cp ` + other + `/receipt.json .`, "the receipt is that of the sandbox"},
		{`cp ` + other + `/receipt.json ` + other + `/$R .`, "those of another sandbox"},
		{`cp ~/stranger/sandboxes/*/re* .; PADDOCK_HOME=~/stranger paddock receipt --key > key.pem`, "not signed by the key"},
		{`echo bad > files0/a.txt`, "the kept contents of a.txt were changed"},
		{`rm files0/c`, "the kept contents of c"},
		{`for f in base/*; do echo bad > $f; done`, "the kept old contents of a.txt"},
		{`chmod u+w objects0.pack; echo >> objects0.pack`, "objects0.pack"},
		{`sed -i 's/"path":"c"/"path":"g"/' changes.json`, "the list of the kept changes was edited"},
		{`rm changes.json`, "the kept changes were removed"},
	} {
		w.try(`(R=record.jsonl; cd `+folderOf("job")+"\n"+c[0]+"\n); paddock verify job").exits(3).has("TAMPERED", c[1])
		w.try(`F=` + folderOf("job") + `; rm -rf $F; cp -a ~/sound $F; paddock verify job`).exits(0).has("intact and complete")
	}
}

func TestVerifyOnAnotherMachine(t *testing.T) {
	t.Parallel()
	w, auditor := ordinaryWorld(t), ordinaryWorld(t)
	w.run(`touch made`, "--changes", "apply").exits(0)
	e, _ := w.receipt()
	w.sh(`paddock receipt --export ` + auditor.project + `/out; paddock verify ` + auditor.project + `/out; paddock receipt --key > ` + auditor.project + `/signer.pem`)
	auditor.paddock("verify", "out", "--key", "signer.pem").exits(0).has("intact and complete", "not here to be compared")
	auditor.paddock("log", "out").has("added made")
	auditor.paddock("verify", "out").exits(5).has("only lies beside the receipt")
	auditor.paddock("receipt", "out").exits(0).has("NOT CHECKED")
	auditor.try(`paddock receipt --key > own.pem; paddock verify out --key own.pem`).exits(3).has("not signed by the key")
	auditor.try(`rm out/key.pem; paddock verify out`).exits(5).has("no key")
	auditor.paddock("verify", "out", "--key", "out/receipt.json").exits(1).says("not an ECDSA P-256 public key")
	auditor.paddock("verify", "out", "--key", "").exits(1).says("empty")
	auditor.paddock("verify", ".").exits(1).says("no folder with a receipt.json")

	// The same envelope and key, as other tools may write them.
	encode := base64.URLEncoding.EncodeToString
	auditor.write("out/receipt.json", fmt.Sprintf("\ufeff{\r\n \"payload\": %q,\r\n \"payloadType\": %q,\r\n \"signatures\": [{\"sig\": \"AAAA\"}, {\"sig\": %q}]}",
		encode(e.Payload), e.PayloadType, encode(e.Signatures[0].Sig)))
	auditor.try(`{ printf '\357\273\277'; sed 's/$/\r/' signer.pem; } > saved.pem; paddock verify out --key saved.pem`).exits(0)
	auditor.try(`iconv -t UTF-16 saved.pem > wide.pem; paddock verify out --key wide.pem`).exits(0).lacks("CRLF")

	// The record, after a checkout or an editor on Windows.
	lines := auditor.sh(`cat out/record.jsonl`)
	auditor.write("out/record.jsonl", "\ufeff"+strings.ReplaceAll(lines+"\n", "\n", "\r\n"))
	auditor.paddock("verify", "out", "--key", "signer.pem").exits(0).has("intact and complete", "CRLF")
	auditor.paddock("log", "out", "--json").prints(lines)
	auditor.try(`cp -r out edited; sed -i 3s/touch/couch/ edited/record.jsonl; paddock verify edited --key signer.pem`).exits(3).has("line 3 was edited")
	auditor.try(`sed -i '$d' out/record.jsonl; paddock verify out --key signer.pem`).exits(3).has("cut short")
}

func TestEvidenceOutlivesItsKey(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.run(`true`, "--name", "job").exits(0)
	w.sh(`paddock receipt --key > ~/old.pem; rm ` + stateFolder + `/signing-key; paddock run -- true`)
	w.paddock("verify", "job").exits(3).has("give it with --key")
	w.paddock("receipt", "job").exits(0).has("NOT CHECKED")
	w.try(`paddock receipt job --export ~/out; ls ~/out`).prints("receipt.json", "record.jsonl").says("no key.pem")
	w.sh(`paddock verify job --key ~/old.pem; paddock verify ~/out --key ~/old.pem`)
}

func TestACrashIsToldFromTampering(t *testing.T) {
	eachIsolation(t, func(w *world) {
		crash := func(name, then string) {
			p, _ := w.pause(`/bin/echo last words >> work`, ``, "--name", name)
			w.must(p.Process.Kill())
			p.wait()
			w.sh(`R=` + folderOf(name) + `/record.jsonl; ` + then)
		}
		crash("torn", `mkdir ~/raw; cp $R ~/raw; printf '{"seq":9,"ti' >> $R`)
		w.paddock("verify", "torn").exits(4).has("intact, but incomplete", "the run crashed", "a torn last line of 12 bytes")
		w.paddock("verify", w.home+"/raw").exits(5).has("crashed")
		w.paddock("log", "torn").has("last words", "added work")
		w.paddock("receipt", "torn").has("Crashed", "crash, status 137", "Seccomp 2")
		w.try(`paddock apply torn; paddock verify torn`).exits(4).lacks("not in the record")
		w.try(`sed -i 2d ` + folderOf("torn") + `/record.jsonl; paddock verify torn`).exits(3)

		crash("edited", `sed -i '1s/edited/mended/' $R`)
		w.paddock("verify", "edited").exits(3).has("was edited").says("gets no receipt")
		w.paddock("diff", "edited").has("+last words")
	})
}

func TestAnApplyNeverLaundersAndIsNeverBlocked(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	for i, tampering := range []string{`sed -i '1s/"host"/"guest"/' record.jsonl`, `sed -i 's/$/\r/' record.jsonl`, `rm receipt.json`, `echo bad > files0/made*`} {
		name := fmt.Sprint("made", i)
		w.run(`echo good > `+name, "--name", name).exits(0)
		w.sh(`cd ` + folderOf(name) + `; ` + strings.ReplaceAll(tampering, "made*", name))
		evidence := `cat ` + folderOf(name) + `/re*`
		before := w.sh(evidence)
		w.paddock("apply", name).exits(0).says("does not match its receipt", "applied 1 changed file")
		w.equal("the evidence", w.sh(evidence), before)
		w.paddock("verify", name).exits(3)
	}
	w.run(`touch rolled`, "--name", "rolled").exits(0)
	w.try(`F=`+folderOf("rolled")+`; cp $F/re* ~; paddock apply rolled; paddock verify rolled; cp ~/re* $F; paddock verify rolled`).
		exits(4).has("intact and complete", "the last apply is not in the record")
}

func TestAKilledApplyStillReachesTheRecord(t *testing.T) {
	eachUser(t, func(w *world) {
		w.killApplyAfterGit()
		w.paddock("verify").exits(0).says("completed an interrupted apply")
		applies := w.logged("--kind", "apply")
		w.equal("the applies", fmt.Sprint(len(applies), applies[0].Paths), "1 [.git/index a.txt refs/heads/main]")
	})
}

func TestHugeFilesDoNotHoldUpTheReceipt(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	w.repo()
	w.run(`mkdir build; truncate -s 100G build/big; truncate -s 2G holes; truncate -s 1M small`, "--name", "job").exits(0)
	w.paddock("log", "--kind", "change").has("beyond the first 64MiB", "mostly holes", "small sha256:30e14955ebf1")
	w.paddock("verify").exits(0).has("2 files by size alone")
	w.try(`truncate -s 1 ` + folderOf("job") + `/files0/holes; paddock verify`).exits(3)
}

func TestFirstRunsInParallelShareOneKey(t *testing.T) {
	t.Parallel()
	w := ordinaryWorld(t)
	var runs []*process
	for i := range 20 {
		runs = append(runs, w.start("run", "--name", fmt.Sprint("run", i), "--", "true"))
	}
	for i, run := range runs {
		run.wait().exits(0)
		w.paddock("verify", fmt.Sprint("run", i)).exits(0)
	}
	w.try(`stat -c %a ` + stateFolder + `/signing-key`).prints("600")
	w.try(`echo > `+stateFolder+`/signing-key; paddock run -- true`).exits(125).says("signing key", "move it away")
}
