package test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// These tests run the examples in which a framework's published client drives its own server in a sandbox.
// The lab's DNS does not know *.localhost, so they also show that the examples do without.

// inOneLab is inLab for a slow test, which only the ordinary user runs.
func inOneLab(t *testing.T, test func(l *lab)) {
	slow(t)
	t.Parallel()
	if os.Getenv(labVariable) == "" {
		runInLab(t)
	} else {
		test(newLab(ordinaryWorld(t)))
	}
}

// framework gives a folder that .ci/install-frameworks makes.
func (w *world) framework(name string) string {
	w.Helper()
	if _, err := os.Stat(filepath.Join(hostsCache, "clients", name+".done")); err != nil {
		lacking(w.T, "needs the frameworks that .ci/install-frameworks gets")
	}
	return w.client(name)
}

// runExample checks what both examples do, and gives the ID of the sandbox. It has them work at a path that the host has too.
func (s *served) runExample(name, python string, env []string, args ...string) (r result, id string) {
	s.Helper()
	script, err := os.ReadFile(filepath.Join("..", "examples", name, "example.py"))
	s.must(err)
	s.write("example.py", string(script))
	s.write("hello.txt", "the host's")
	before := s.tree()

	r = s.drive(env, python, append([]string{"example.py", "--folder", s.project}, args...)...).exits(0).has("sandbox: ")
	_, rest, _ := strings.Cut(r.stdout, "sandbox: ")
	id, _, _ = strings.Cut(rest, "\n")
	r.check(id != "", "want a sandbox's ID").has("the shell runs in: " + id + "\n")
	s.equal("the host's folder", s.tree(), before)
	s.call("GET /v2/sandboxes").is(200).lacks(id)
	return r, id
}

func TestSWEReXRunsInASandbox(t *testing.T) {
	inOneLab(t, func(l *lab) {
		packages := l.framework("swe-rex")
		s := l.serve("--pool", "0", "--read", packages, "--env", "PYTHONPATH="+packages, "--env", "PATH="+packages+"/bin:/usr/bin:/bin")
		r, _ := s.runExample("swe-rex", "/usr/bin/python3", []string{"PYTHONPATH=" + packages})
		r.has("hello.txt: written through SWE-ReX\n")
	})
}

func TestSWEReXRunsInATemplateThatItsExampleBuilds(t *testing.T) {
	inOneLab(t, func(l *lab) {
		l.web("", http.FileServer(http.Dir(l.framework("swe-rex-wheels"))).ServeHTTP)
		l.paddock("image", "import", filepath.Join(hostsCache, "images", "python.tar"), "with-python").exits(0)
		s := l.serve(append([]string{"--pool", "0"}, indexFlags...)...)
		r, _ := s.runExample("swe-rex", "/usr/bin/python3", []string{"PYTHONPATH=" + l.framework("swe-rex")}, "swe-rex", "--build-from", "with-python")
		r.has("hello.txt: written through SWE-ReX\n")
	})
}

const openHandsKey = "made-up-key-of-the-model"

// openHandsModel speaks OpenAI's chat API. It asks for one command, and then repeats what that printed.
func openHandsModel(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Messages []struct {
			Role    string
			Content json.RawMessage
		}
	}
	if r.Header.Get("Authorization") != "Bearer "+openHandsKey || json.NewDecoder(r.Body).Decode(&request) != nil || len(request.Messages) == 0 {
		http.Error(w, "want the key and some messages", http.StatusBadRequest)
		return
	}
	arguments := jsonOf(map[string]any{"command": `echo $E2B_SANDBOX_ID > agent.txt; echo "ran in $(cat agent.txt)"`, "security_risk": "LOW"})
	call := map[string]any{"id": "call_1", "type": "function", "function": map[string]any{"name": "terminal", "arguments": string(arguments)}}
	message, reason := map[string]any{"role": "assistant", "tool_calls": []any{call}}, "tool_calls"
	if last := request.Messages[len(request.Messages)-1]; last.Role == "tool" {
		message, reason = map[string]any{"role": "assistant", "content": "I saw " + string(last.Content)}, "stop"
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(jsonOf(map[string]any{
		"id": "reply", "object": "chat.completion", "model": "mock",
		"choices": []any{map[string]any{"index": 0, "message": message, "finish_reason": reason}},
	}))
}

func TestOpenHandsRunsInASandbox(t *testing.T) {
	inOneLab(t, func(l *lab) {
		python := l.framework("openhands") + "/env"
		l.web("", openHandsModel)
		l.env = append(l.env, "LLM_API_KEY="+openHandsKey)
		s := l.serve("--pool", "0", "--read", python, "--env", "PATH="+python+"/bin:/usr/bin:/bin", "--secret", "LLM_API_KEY=model.test")
		r, id := s.runExample("openhands", python+"/bin/python", []string{"LITELLM_LOCAL_MODEL_COST_MAP=true"}, "--model", "openai/mock", "--base-url", "https://model.test/v1")
		r.has("hello.txt: written through OpenHands\n", "the agent says: I saw ", "ran in "+id, "agent.txt: "+id+"\n")
		// These come over a WebSocket, without which the client does not start a conversation.
		r.has("event: ActionEvent\n", "event: ObservationEvent\n")
	})
}
