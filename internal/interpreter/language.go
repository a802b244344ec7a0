package interpreter

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/text"
)

// The languages.
const (
	Python     = "python"
	JavaScript = "javascript"
	Bash       = "bash"
)

// Dockerfile builds the Template.
//
//go:embed Dockerfile
var Dockerfile string

var (
	//go:embed kernel.py
	pythonKernel string
	//go:embed charts.py
	pythonCharts string
	//go:embed kernel.js
	javaScriptKernel string
	//go:embed kernel.bash
	bashKernel string
)

// request is one run. Lasting variables stay, and Env is for this run.
type request struct {
	Code    string            `json:"code"`
	Env     map[string]string `json:"env"`
	Lasting map[string]string `json:"lasting"`
}

type language struct {
	name string
	// args start a program that reads greeting from descriptor 3.
	args     []string
	greeting func(mark string) []byte
	encode   func(request) []byte
}

func line(value any) []byte {
	encoded, _ := json.Marshal(value)
	return append(encoded, '\n')
}

func asLine(r request) []byte { return line(r) }

func findLanguage(name string) (language, error) {
	switch strings.ToLower(name) {
	case "", Python, "py", "python3":
		const start = `import json,os;r=os.fdopen(3,"rb");g=json.loads(r.readline());k={"__name__":"paddock_kernel"};exec(g["source"],k);k["serve"](r,g["mark"],g["charts"])`
		return language{Python, []string{"python3", "-c", start}, func(mark string) []byte {
			return line(map[string]string{"source": pythonKernel, "charts": pythonCharts, "mark": mark})
		}, asLine}, nil
	case JavaScript, "js", "node":
		const start = `{const r=require("readline").createInterface({input:new (require("net").Socket)({fd:3,writable:false})})[Symbol.asyncIterator]();` +
			`r.next().then(({value})=>{const g=JSON.parse(value),m={};new Function("require","module",g.source)(require,m);m.exports(r,g.mark,(...a)=>import(a[0],a[1]))})}`
		return language{JavaScript, []string{"node", "-e", start}, func(mark string) []byte {
			return line(map[string]string{"source": javaScriptKernel, "mark": mark})
		}, asLine}, nil
	case Bash, "sh", "shell":
		const start = `IFS= read -r -d '' -u 3 paddock_mark; IFS= read -r -d '' -u 3 paddock_source; eval "$paddock_source"`
		return language{Bash, []string{"bash", "-c", start}, func(mark string) []byte { return []byte(mark + "\x00" + bashKernel + "\x00") }, forBash}, nil
	}
	return language{}, fmt.Errorf("%.40q: %w", name, ErrLanguage)
}

// forBash gives the shell's words that set the variables, and then the code.
func forBash(r request) []byte {
	var words strings.Builder
	for _, part := range []struct {
		format    string
		variables map[string]string
	}{{"export %s=%s; ", r.Lasting}, {"%s=%s ", r.Env}} {
		for name, value := range part.variables {
			// The shell cannot hold any other.
			if isShellName(name) {
				fmt.Fprintf(&words, part.format, name, text.ShellWord(value))
			}
		}
	}
	return []byte(words.String() + "\x00" + strings.ReplaceAll(r.Code, "\x00", "") + "\x00")
}

func isShellName(name string) bool {
	const letters = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789") == ""
}
