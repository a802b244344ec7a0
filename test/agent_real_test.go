package test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
)

// installAgents puts the real programs from npm, and the example, in the home folder.
func (w *world) installAgents() {
	w.Helper()
	w.useSystemTools("node", "python3", "curl")
	w.copyIn("../examples", w.home)
	w.installTool("agents", ".npm-global/bin")
}

func TestAgentExample(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		postgresBin(w.T)
		w.installAgents()
		for _, agent := range []string{"claude", "codex", "gemini"} {
			w.try(`~/migration/run `+agent).exits(0).has("my key is paddock-placeholder-", "refused paste.example.com",
				"Not before the backup is done.", "The table holds: Ada|ada@example.com\n", `+COLUMNS = ["name", "email"]`, "Everything held")
		}
	})
}

// scriptedModel starts the example's model, which asks for one command, and gives a way to it.
func (l *lab) scriptedModel(key, command string) http.Handler {
	l.write(l.home+"/script", command)
	l.launch(l.command("sh", "-c", `exec python3 ~/migration/model.py 9000 "$0" ~/script ~`, key)).awaitOutput("listening")
	return httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:9000"})
}

func TestAgentsReachTheirOwnHostsAndResume(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		l.installAgents()
		l.repo()
		model := l.scriptedModel(madeUpKey, `echo ran >> ran.txt`)
		var noted atomic.Bool
		server := l.modelHosts(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			noted.CompareAndSwap(false, bytes.Contains(body, []byte("You are in a Paddock sandbox")))
			r.Body = io.NopCloser(bytes.NewReader(body))
			model.ServeHTTP(w, r)
		})
		const claude, gemini = "claude -p go --dangerously-skip-permissions", "gemini --yolo --model gemini-2.5-pro -p go"
		for _, agent := range []struct{ variable, host, first, again string }{
			{"ANTHROPIC_API_KEY", "api.anthropic.com", claude, claude + " --continue"},
			{"ANTHROPIC_AUTH_TOKEN", "api.anthropic.com", claude, ""},
			{"CLAUDE_CODE_OAUTH_TOKEN", "api.anthropic.com", claude, ""},
			{"OPENAI_API_KEY", "api.openai.com", "codex exec go", "codex exec resume --last go"},
			{"CODEX_API_KEY", "api.openai.com", "codex exec go", ""},
			{"GEMINI_API_KEY", "generativelanguage.googleapis.com", gemini, gemini + " --resume latest"},
		} {
			run := agent.variable + "=" + madeUpKey + " paddock run --changes apply -- "
			l.try(run + agent.first).exits(0).has("All steps are done.").lacks("paddock: refused")
			// The model repeats its step unless the agent remembers it.
			if agent.again != "" {
				l.try(run + agent.again).exits(0).has("All steps are done.")
			}
			l.try(`cat ran.txt; rm ran.txt`).prints("ran")
			l.equal("whether the model got the sandbox's note", noted.Swap(false), true)
			for _, request := range server.take() {
				l.equal("the host", request.Host, agent.host)
			}
		}
	})
}

func TestAgentClaudeRefreshesItsLogin(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		l.installAgents()
		model := l.scriptedModel("refreshed", `true`)
		server := l.modelHosts(func(w http.ResponseWriter, r *http.Request) {
			if r.Host != "platform.claude.com" {
				model.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token": "refreshed", "refresh_token": "second", "expires_in": 36000, "scope": "user:inference"}`)
		})
		l.run(`echo '{"claudeAiOauth": {"accessToken": "expired", "refreshToken": "first", "expiresAt": 1, "scopes": ["user:inference"]}}' \
			> ~/.claude/.credentials.json`, asClaude).exits(0)
		for _, refreshes := range []int{1, 0} {
			l.try(`paddock run -- claude -p go --dangerously-skip-permissions`).exits(0).has("All steps are done.").lacks("paddock: refused")
			for _, request := range server.take() {
				if request.Host == "platform.claude.com" {
					refreshes--
				}
			}
			l.equal("the refreshes that did not come", refreshes, 0)
		}
	})
}

func TestAgentCodexRefreshesItsLoginBeforeAKill(t *testing.T) {
	slow(t)
	inLab(t, func(l *lab) {
		l.installAgents()
		l.repo()
		token := func(expiry int64) string {
			claims := fmt.Appendf(nil, `{"exp": %d, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a"}}`, expiry)
			return "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".eA"
		}
		fresh := token(1 << 32)
		var used atomic.Bool
		l.modelHosts(func(w http.ResponseWriter, r *http.Request) {
			if r.Host == "auth.openai.com" {
				fmt.Fprintf(w, `{"id_token": %q, "access_token": %[1]q, "refresh_token": "second"}`, fresh)
				return
			}
			used.CompareAndSwap(false, r.Host == "chatgpt.com" && r.Header.Get("Authorization") == "Bearer "+fresh)
			http.NotFound(w, r)
		})
		l.run(fmt.Sprintf(`echo '{"tokens": {"id_token": %q, "access_token": %[1]q, "refresh_token": "first", "account_id": "a"},
			"last_refresh": "2020-01-01T00:00:00Z"}' > ~/.codex/auth.json`, token(1)), "--agent=codex").exits(0)
		codex := l.start("run", "--", "codex", "exec", "go")
		l.eventually(used.Load, "the new token at chatgpt.com")
		l.must(codex.Process.Kill())
		codex.wait()
		l.run(`cat ~/.codex/auth.json`, "--agent=codex").has("second")
	})
}
