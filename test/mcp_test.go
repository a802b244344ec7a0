package test

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// mcpClient runs testdata/clients/mcp_client.py, which uses the protocol's own Python SDK.
func (l *lab) mcpClient(env []string, args ...string) result {
	l.Helper()
	script, err := os.ReadFile("testdata/clients/mcp_client.py")
	l.must(err)
	command := l.command("/usr/bin/python3", append([]string{l.outside("mcp_client.py", script)}, args...)...)
	command.Env = slices.Concat(l.env, env, []string{"PYTHONPATH=" + l.client("python")})
	return l.launch(command).wait()
}

func TestAnMCPClientWorksInASandboxAndCannotApply(t *testing.T) {
	inEachLab(t, func(l *lab) {
		l.repo()
		l.sh("echo PLANTED > .env")
		flags := append(l.withKernels(), "--ask-command", "id")
		l.mcpClient(nil, append([]string{"work", "paddock", "mcp"}, flags...)...).exits(0).lacks("PLANTED")
		l.equal("the project", l.sh("cat a.txt; ls"), "one\na.txt\nb.txt\nsrc")
		l.eventually(func() bool { return l.list()[0].State != "running" }, "the sandbox to end")
		l.paddock("diff", "--name-status").prints("M\ta.txt", "D\tb.txt", "A\tnew/file.txt")
	})
}

func TestAnMCPClientGetsPlotsOverHTTPWithItsToken(t *testing.T) {
	inLab(t, func(l *lab) {
		l.repo()
		token := fakeGitHubToken()
		l.write("leak.txt", "token = "+token+"\n")
		server := l.start(append([]string{"mcp", "--listen", "127.0.0.1:0", l.policy("[scan]\noutput = true\n")}, l.withKernels()...)...)
		l.eventually(func() bool { return strings.Contains(server.stdout.String(), "PADDOCK_MCP_URL") }, "its address")
		env := strings.Fields(strings.ReplaceAll(server.stdout.String(), "export ", ""))
		l.equal("the status without the token", l.sh("curl -s -o /dev/null -w '%{http_code}' -d {} "+lastOf(env, "PADDOCK_MCP_URL")), "401")
		l.mcpClient(env, "plot").exits(0).lacks(token)
		l.must(server.Process.Signal(syscall.SIGTERM))
		server.wait().exits(0).says("paddock apply")
		l.paddock("apply").exits(0)
		l.sh("test -s chart.png")
	})
}
