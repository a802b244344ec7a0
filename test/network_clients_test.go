package test

import (
	"archive/zip"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// serverWorld is a scratch home for a third party's daemon, which never runs as root. Its user is
// called git, in the lab's own /etc/passwd: sshd and PostgreSQL insist on an account.
func (l *lab) serverWorld() *world {
	l.Helper()
	uid, gid := os.Geteuid(), os.Getegid()
	var user *syscall.Credential
	if uid == 0 {
		uid, gid = ordinaryID+1, ordinaryID+1
		user = &syscall.Credential{Uid: ordinaryID + 1, Gid: ordinaryID + 1}
	}
	w := newWorld(l.T, user)
	accounts, err := os.ReadFile("/etc/passwd")
	l.must(err)
	file := filepath.Join(w.base, "passwd")
	l.must(os.WriteFile(file, fmt.Appendf(nil, "git:*:%d:%d::%s:/bin/sh\n%s", uid, gid, w.home, accounts), 0o644))
	l.must(unix.Mount(file, "/etc/passwd", "", unix.MS_BIND, ""))
	return w
}

// daemon runs a server until the test ends, and waits until it listens.
func (w *world) daemon(address, program string, args ...string) {
	w.Helper()
	command := w.command(program, args...)
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	p := w.launch(command)
	w.Cleanup(func() { _ = p.Wait() })
	w.eventually(func() bool {
		if !isAlive(p.Process.Pid) {
			p.wait().check(false, "the server has ended")
		}
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, program)
}

// splice copies both ways until the server has no more to say.
func splice(client, server net.Conn) {
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.(halfCloser).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}

// makeServedRepo makes ~/repo.git, with one commit.
const makeServedRepo = `git init -q ~/seed; cd ~/seed; echo from the server > served; git add -A; git commit -qm first
	git clone -q --bare . ~/repo.git; git -C ~/repo.git config http.receivepack true`

// gitOverHTTP serves /repo.git with git's own backend.
func (l *lab) gitOverHTTP() http.Handler {
	w := newWorld(l.T, nil)
	w.sh(makeServedRepo)
	backend := &cgi.Handler{Path: need(l.T, "git"), Args: []string{"http-backend"}, Dir: w.home,
		Env: append(w.env, "GIT_PROJECT_ROOT="+w.home, "GIT_HTTP_EXPORT_ALL=1")}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A large push comes in chunks. Package cgi refuses those, and git reads to the end.
		r.TransferEncoding = nil
		backend.ServeHTTP(w, r)
	})
}

// serveSSH serves repo.git on port 22 with a real sshd. The project's ssh/config has a key for it.
func (l *lab) serveSSH() *mock {
	l.Helper()
	need(l.T, "ssh-keygen")
	sshd, w := l.toolPiece("daemons")+"/usr/sbin/sshd", l.serverWorld()
	hostKey := w.sh(makeServedRepo + `; ssh-keygen -q -t ed25519 -N '' -f ~/host; cat ~/host.pub`)
	w.write("../sshd_config", fmt.Sprintf("HostKey %s/host\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n", w.home))
	// ssh-keygen too insists on an account, which the lab's user lacks.
	l.write("ssh/key", w.sh(`ssh-keygen -q -t ed25519 -N '' -f ~/key; mkdir ~/.ssh; cp ~/key.pub ~/.ssh/authorized_keys; cat ~/key`)+"\n")
	l.sh(`chmod 600 ssh/key`)
	l.write("ssh/known", "* "+hostKey+"\n")
	l.write("ssh/config", fmt.Sprintf("BatchMode yes\nIdentityFile %[1]s/ssh/key\nUserKnownHostsFile %[1]s/ssh/known\nKexAlgorithms curve25519-sha256\n", l.project))
	serve := func(conn halfCloser) {
		command := w.command(sshd, "-i", "-e", "-f", w.home+"/sshd_config")
		command.Stdout, command.Stderr = conn, os.Stderr
		if input, err := command.StdinPipe(); err == nil {
			go func() {
				_, _ = io.Copy(input, conn)
				_ = input.Close()
			}()
			_ = command.Run()
		}
	}
	return l.tcp(":22", serve)
}

// mayPush lifts the built-in question, so that a push gets as far as the gateway.
const mayPush = "--allow-command=git push"

// pushLarge pushes more than git sends in one piece, and reads it back.
const pushLarge = `cd /tmp/clone; cat served; head -c 2000000 /dev/urandom > large; git add large; git commit -qm large; git push -q
	git clone -q "$(git remote get-url origin)" /tmp/again; cmp large /tmp/again/large; echo pushed`

func TestGitClonesAndPushesOverSSH(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		sshd := l.serveSSH()
		const clone = `export GIT_SSH_COMMAND="ssh -F $PWD/ssh/config"; git clone -q git@git.test:repo.git /tmp/clone; `
		l.run(clone, "--allow", "git.test").fails().says("--allow git.test:22")
		sshd.sawNothing()
		l.run(clone+pushLarge, mayPush, "--allow", "git.test:22").prints("from the server", "pushed").lacks("paddock:")
	})
}

func TestGitClonesAndPushesOverHTTPS(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		server := l.web("", l.gitOverHTTP().ServeHTTP)
		const clone = `git clone -q https://git.test/repo.git /tmp/clone; `
		l.run(clone, "--allow", "other.test").fails().says("--allow git.test")
		server.sawNothing()
		l.run(clone+pushLarge, mayPush, "--allow", "git.test").prints("from the server", "pushed").lacks("paddock:")
	})
}

func TestGitLogsInWithASecretThatItNeverSees(t *testing.T) {
	inLab(t, func(l *lab) {
		backend := l.gitOverHTTP()
		server := l.web("", func(w http.ResponseWriter, r *http.Request) {
			if user, password, _ := r.BasicAuth(); user != "me" || password != madeUpToken {
				w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			backend.ServeHTTP(w, r)
		})
		l.env = append(l.env, "TOKEN="+madeUpToken)
		flag := l.policy("[[secret]]\nenv = 'TOKEN'\nhosts = ['git.test']")
		l.run(`git clone -q https://stranger:another@git.test/repo.git /tmp/clone`, flag).fails().says("takes only the credential in $TOKEN")
		for _, r := range server.take() {
			l.equal("the credential that arrived", r.Header.Get("Authorization"), "")
		}
		l.run(`git clone -q https://me:$TOKEN@git.test/repo.git /tmp/clone; `+pushLarge+`; cat .git/config`, flag, mayPush).
			exits(0).has("from the server\npushed\n", "https://me:").lacks(madeUpToken, "paddock:")
	})
}

func TestARuleLetsGitFetchButNotPush(t *testing.T) {
	inLab(t, func(l *lab) {
		server := l.web("", l.gitOverHTTP().ServeHTTP)
		flag := l.policy("[network]\nallow = ['git.test']\n[[network.rule]]\nhost = 'git.test'\npath = '/**/git-receive-pack'\naction = 'deny'")
		l.run(`git clone -q https://git.test/repo.git /tmp/clone; cd /tmp/clone; git commit -qm second --allow-empty
			git push -q || echo refused; git fetch -q; git log --format=%s origin/main`, flag, mayPush).
			prints("refused", "first").says("403", "refused POST /repo.git/git-receive-pack")
		l.equal("a push arrived", slices.ContainsFunc(server.take(), func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "receive-pack") }), false)
	})
}

// pipIndex serves, below /simple/, a wheel of any name whose module prints that name.
func pipIndex() http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name, _, isWheel := strings.Cut(path.Base(r.URL.Path), "-")
		if !isWheel {
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprintf(w, `<!DOCTYPE html><a href="../%[1]s-1.0-py3-none-any.whl">%[1]s-1.0-py3-none-any.whl</a>`, name)
			return
		}
		wheel := zip.NewWriter(w)
		defer wheel.Close()
		for suffix, contents := range map[string]string{
			".py":                     "print('this is " + name + "')\n",
			"-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n",
			"-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"-1.0.dist-info/RECORD":   "",
		} {
			if file, err := wheel.Create(name + suffix); err == nil {
				_, _ = io.WriteString(file, contents)
			}
		}
	}
}

func TestPipInstallsFromTheUsersMirrorAfterInit(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		l.needPip()
		l.point("pip.corp.test", privateAddress)
		index := l.web(privateAddress, pipIndex())
		l.write(l.home+"/.config/pip/pip.conf", "[global]\nindex-url = https://pip.corp.test/simple\n")
		l.write("requirements.txt", "greeting\n")
		const script = `pip3 install -q --retries 0 --target /tmp/site -r requirements.txt; PYTHONPATH=/tmp/site python3 -c 'import greeting'`
		l.run(script).fails().says("--allow pip.corp.test")
		l.paddock("init").exits(0).says("pip.corp.test")
		index.sawNothing()
		l.run(script).prints("this is greeting").lacks("paddock:")
	})
}

func TestNpmInstallsFromTheUsersMirrorAfterInit(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		l.useSystemTools("node", "npm")
		l.point("npm.corp.test", privateAddress)
		l.write("../package/package.json", `{"name": "greeting", "version": "1.0.0"}`)
		l.write("../package/index.js", `console.log("this is greeting")`)
		l.sh(`tar -C ~ -czf ~/greeting.tgz package`)
		index := l.web(privateAddress, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/greeting":
				fmt.Fprint(w, `{"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
					{"name": "greeting", "version": "1.0.0", "dist": {"tarball": "https://npm.corp.test/greeting.tgz"}}}}`)
			case "/greeting.tgz":
				http.ServeFile(w, r, l.home+"/greeting.tgz")
			default:
				http.NotFound(w, r)
			}
		})
		l.write(l.home+"/.npmrc", "registry=https://npm.corp.test/\n")
		l.write("package.json", `{"dependencies": {"greeting": "1.0.0"}}`)
		const script = `npm install --fetch-retries 0 >&2; node -e 'require("greeting")'`
		l.run(script).fails().says("--allow npm.corp.test")
		l.paddock("init").exits(0).says("npm.corp.test")
		index.sawNothing()
		l.run(script).prints("this is greeting").lacks("paddock: refused")
		l.run(script, l.policy("[[network.rule]]\nhost = 'npm.corp.test'\nmethods = ['GET']\naction = 'allow'")).prints("this is greeting")
	})
}

// keyAndCertificate gives a server's private key and certificate, as PEM.
func (l *lab) keyAndCertificate(host string) string {
	l.Helper()
	certificate, err := l.authority.Issue(host)
	l.must(err)
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	l.must(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))
}

func TestPsqlReachesPostgreSQLByNameAndAsLocalhost(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		bin, w := postgresBin(l.T), l.serverWorld()
		w.write("tls.pem", l.keyAndCertificate("db.test"))
		w.sh(`chmod 600 tls.pem; echo made-up > password; ` + bin + `/initdb --no-sync -U me -A scram-sha-256 --pwfile password -D data`)
		w.daemon("127.0.0.1:5433", bin+"/postgres", "-D", "data", "-p", "5433", "-k", "", "-h", "127.0.0.1", "-F", "-l",
			"--ssl_cert_file=../tls.pem", "--ssl_key_file=../tls.pem")
		w.sh(`for _ in $(seq 600); do ` + bin + `/pg_isready -q -h 127.0.0.1 -p 5433 && exit; sleep 0.1; done; false`)
		// In front of it, to count what arrives.
		front := l.tcp(":5432", func(conn halfCloser) {
			if server, err := net.Dial("tcp", "127.0.0.1:5433"); err == nil {
				splice(conn, server)
			}
		})
		l.point("db.test", privateAddress)
		l.putOnPath(bin)
		const script = `ask() { psql "user=me password=made-up dbname=postgres $*" -Atc 'select ssl from pg_stat_ssl where pid = pg_backend_pid()' || echo failed; }
			ask host=db.test sslmode=disable; ask host=db.test sslmode=verify-full sslrootcert=$SSL_CERT_FILE channel_binding=require
			ask host=localhost sslmode=disable; ask host=localhost sslmode=require channel_binding=require`
		l.run(script, "--allow", "db.test", "--allow", "localhost:5431").prints("failed", "failed", "failed", "failed").says("--allow db.test:5432")
		front.sawNothing()
		l.run(script, "--allow", "db.test:5432").prints("f", "t", "failed", "failed")
		l.equal("the connections by name", front.connections.Swap(0), int64(2))
		l.run(script, "--allow", "localhost:5432").prints("failed", "failed", "f", "t")
		l.equal("the connections as localhost", front.connections.Load(), int64(2))
	})
}
