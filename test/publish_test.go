package test

import (
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"
)

// devServers defines serve ADDRESS PORT, which returns once a server there answers with both.
const devServers = `cat > /tmp/serve.py <<'END'
import os, socket, sys
address, port = sys.argv[1:]
server = socket.create_server((address, int(port)), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
if not os.fork():
    while True:
        with server.accept()[0] as client:
            client.sendall(f"{address} {port} got ".encode() + client.makefile("rb").read())
END
serve() { python3 -S /tmp/serve.py "$@"; }
`

// call sends "hi" to an address of the lab, and gives the answer or the error.
func (l *lab) call(address string) string {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "hi")
	_ = conn.(halfCloser).CloseWrite()
	answer, err := io.ReadAll(conn)
	if err != nil {
		return err.Error()
	}
	return string(answer)
}

func (l *lab) isClosed(addresses ...string) {
	l.Helper()
	for _, address := range addresses {
		l.equal("a call to "+address, l.call(address), "dial tcp "+address+": connect: connection refused")
	}
}

// Field case 32.
func TestAPublishedPortAnswersOnLoopbackOnlyAndOnlyDuringTheRun(t *testing.T) {
	inEachLab(t, func(l *lab) {
		l.useSystemTools("python3")
		_, resume := l.pause(devServers+`serve 127.0.0.1 3000; serve ::1 3001; serve 0.0.0.0 3002; serve 0.0.0.0 3003`, ``,
			"--publish", "3000", "--publish", "3001", l.policy("[network]\npublish = [3002]"))
		for port, bound := range map[string]string{"3000": "127.0.0.1", "3001": "::1", "3002": "0.0.0.0"} {
			for _, loopback := range []string{"127.0.0.1:", "[::1]:"} {
				l.equal("the answer at "+loopback+port, l.call(loopback+port), bound+" "+port+" got hi")
			}
			l.isClosed(publicAddress+":"+port, privateAddress+":"+port, "["+publicAddress6+"]:"+port)
		}
		l.isClosed("127.0.0.1:3003")
		resume().exits(0).says("port 3000 is published at 127.0.0.1:3000")
		l.isClosed("127.0.0.1:3000", "[::1]:3000", "127.0.0.1:3001", "127.0.0.1:3002")
		l.run(`echo again`, "--publish", "3000").prints("again")
	})
}

// Field case 32.
func TestAPortIsPublishedUnderAnotherNumberOrAFreeOne(t *testing.T) {
	inLab(t, func(l *lab) {
		l.useSystemTools("python3")
		p, resume := l.pause(devServers+`serve 127.0.0.1 3000; serve 127.0.0.1 3001`, ``, "--publish", "8080:3000", "--publish", "0:3001")
		l.equal("the answer", l.call("127.0.0.1:8080"), "127.0.0.1 3000 got hi")
		announced := regexp.MustCompile(`port 3001 is published at 127.0.0.1:(\d+)\n`)
		l.eventually(func() bool { return announced.MatchString(p.stderr.String()) }, "the port's number")
		chosen := announced.FindStringSubmatch(p.stderr.String())[1]
		for _, loopback := range []string{"127.0.0.1:", "[::1]:"} {
			l.equal("the answer at the chosen port", l.call(loopback+chosen), "127.0.0.1 3001 got hi")
		}
		l.isClosed("127.0.0.1:3000", "127.0.0.1:3001")
		resume().exits(0)
	})
}

// Field case 32.
func TestAPortInUseStopsTheRunBeforeItStarts(t *testing.T) {
	inLab(t, func(l *lab) {
		for port, address := range map[string]string{"3000": "127.0.0.1:3000", "3001": "[::1]:3001", "3002": ":3002"} {
			l.tcp(address, echo)
			l.run(`echo RAN`, "--publish", port).exits(125).says("port "+port+" is in use", "--publish 0:"+port).lacks("RAN")
			l.run(`echo RAN`, "--publish", "0:"+port).prints("RAN")
		}
		l.run(`echo RAN`, "--publish", "0.0.0.0:4000:3000").exits(125).says("loopback only").lacks("RAN")
		l.equal("the sandboxes, of which a refused run leaves none", len(l.list()), 3)
	})
}

// Field case 32.
func TestAPublishedPortHangsUpUntilItsServerListens(t *testing.T) {
	inLab(t, func(l *lab) {
		l.useSystemTools("python3")
		command := l.command("paddock", runArgs(devServers+`echo waiting; read go; serve 127.0.0.1 3000; echo serving; read go`, []string{"--publish", "3000"})...)
		input, err := command.StdinPipe()
		l.must(err)
		p := l.launch(command)
		p.awaitOutput("waiting\n")
		for range 20 {
			answer := l.call("127.0.0.1:3000")
			l.equal(fmt.Sprintf("whether %q is a hang-up", answer), answer == "" || strings.Contains(answer, "reset"), true)
		}
		fmt.Fprintln(input)
		p.awaitOutput("serving\n")
		l.equal("the answer", l.call("127.0.0.1:3000"), "127.0.0.1 3000 got hi")
		fmt.Fprintln(input)
		p.wait().exits(0)
	})
}

func TestAPortIsPublishedOnAHostWithoutIPv6(t *testing.T) {
	inLab(t, func(l *lab) {
		l.useSystemTools("python3")
		l.ip("address delete dev lo ::1/128")
		_, resume := l.pause(devServers+`serve ::1 3000`, ``, "--publish", "3000")
		l.equal("the answer", l.call("127.0.0.1:3000"), "::1 3000 got hi")
		resume().exits(0)
	})
}

func TestWhatAPublishedServerSendsAsItsLastActArrives(t *testing.T) {
	inLab(t, func(l *lab) {
		l.useSystemTools("python3")
		const size = 20 << 20
		for range 5 {
			p := l.start("run", "--publish", "3000", "python3", "-Suc", fmt.Sprintf(`import os, socket
server = socket.create_server(("127.0.0.1", 3000)); print("serving")
client = server.accept()[0]; client.makefile().read(); client.sendall(b"x" * %d); os._exit(0)`, size))
			p.awaitOutput("serving\n")
			l.equal("the bytes that arrived", len(l.call("127.0.0.1:3000")), size)
			p.wait().exits(0)
		}
	})
}
