package agent

import (
	"encoding/json"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

// keyEnd is how much of a key Claude Code remembers it by.
const keyEnd = 20

// firstRunFiles gives the profile's files, with their marks filled in.
func firstRunFiles(r Request) map[string][]byte {
	var key string
	for _, entry := range r.Env {
		if value, ok := strings.CutPrefix(entry, r.Agent.Key+"="); ok {
			key = value
		}
	}
	marks := strings.NewReplacer(
		policy.FolderMark, escape(r.Agent.Path), "{{project}}", escape(r.Project), "{{url}}", escape(r.Agent.URL),
		"{{note}}", r.Note, "{{key_env}}", r.Agent.Key, "{{key_end}}", escape(key[max(len(key)-keyEnd, 0):]),
	)
	unwanted := policy.WithLogin
	if r.Agent.Key == "" {
		unwanted = policy.WithKey
	}
	contents := map[string][]byte{}
	for _, file := range r.Agent.Files {
		if file.When != unwanted {
			contents[file.Path] = append(contents[file.Path], marks.Replace(file.Text)...)
		}
	}
	return contents
}

// escape gives what stands between the quotes of a string, in JSON and TOML alike.
func escape(value string) string {
	quoted, _ := json.Marshal(value)
	return string(quoted[1 : len(quoted)-1])
}
