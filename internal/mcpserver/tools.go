package mcpserver

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/interpreter"
	"github.com/paddock-sandbox/paddock/internal/job"
	"github.com/paddock-sandbox/paddock/internal/text"
)

const usualTime, longestTime = 2 * time.Minute, 24 * time.Hour

// errTimeIsUp is the cause of a call's end at its time limit.
var errTimeIsUp = errors.New("its time was up, and it was stopped; timeout_seconds gives it more")

func (w *workplace) addTools(server *mcp.Server) {
	add(w, server, "run_command", "Run a shell command in the sandbox, and give its output and exit status. Files stay between calls; variables and the folder do not.", false, runCommand)
	add(w, server, "run_code", "Run Python (IPython), JavaScript or bash in the sandbox. Variables stay between calls. Gives what was printed, the last value, and plots as images.", false, runCode)
	add(w, server, "read_file", "Read a text file or an image in the sandbox, or list a folder.", true, readFile)
	add(w, server, "write_file", "Write a file in the sandbox, and make the folders above it.", false, writeFile)
	add(w, server, "show_changes", "List the files of the project that the sandbox has changed so far, with git's diff if there is a repository.", true, showChanges)
}

func add[In any](w *workplace, server *mcp.Server, name, description string, readOnly bool, call func(context.Context, *session, In, *reply) error) {
	tool := &mcp.Tool{Name: name, Description: description, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}}
	mcp.AddTool(server, tool, func(ctx context.Context, _ *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		s, err := w.session()
		if err != nil {
			return nil, nil, err
		}
		var r reply
		if err = call(ctx, s, in, &r); err != nil && !errors.As(err, new(*errand.Error)) && s.EndsSoon() {
			err = w.buried(s)
		}
		if err != nil {
			r.fail("%v", err)
		}
		result, err := r.result(s)
		return result, nil, err
	})
}

func withTime(ctx context.Context, seconds int) (context.Context, context.CancelFunc) {
	limit := usualTime
	if seconds > 0 {
		limit = time.Duration(min(seconds, int(longestTime.Seconds()))) * time.Second
	}
	return context.WithTimeoutCause(ctx, limit, errTimeIsUp)
}

type commandInput struct {
	Command string `json:"command" jsonschema:"what the shell is to run"`
	Dir     string `json:"cwd,omitempty" jsonschema:"a folder of the project; by default its top"`
	Input   string `json:"stdin,omitempty" jsonschema:"text for its standard input"`
	Seconds int    `json:"timeout_seconds,omitempty" jsonschema:"when to stop it; by default 120"`
}

func runCommand(ctx context.Context, s *session, in commandInput, r *reply) error {
	ctx, cancel := withTime(ctx, in.Seconds)
	defer cancel()
	dir := s.relative(in.Dir)
	if !filepath.IsLocal(dir) {
		return fmt.Errorf("cwd must be in the project, %s; elsewhere, start the command with cd", s.Project)
	}
	shell := s.Shell()
	// The user's own may not be of the kind that agents write for.
	if s.ImageName() == "" && files.Exists("/bin/bash") {
		shell = "/bin/bash"
	}
	command, feed, err := job.Start(s, job.Spec{Args: []string{shell, "-c", in.Command}, Dir: filepath.Join(s.Project, dir), Input: in.Input != ""})
	if err != nil {
		return err
	}
	go func() {
		_ = command.Send(ctx, []byte(in.Input))
		command.CloseInput()
	}()
	if err := feed.Drain(ctx, func(output job.Output) { r.print(string(output.Data)) }); err != nil {
		return err
	}
	if command.Exited.Status != 0 {
		r.fail("exit status %d", command.Exited.Status)
	}
	return nil
}

// relative gives a path of the project from its top, which also holds where the sandbox has it elsewhere.
func (s *session) relative(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = s.Getenv("HOME") + path[1:]
	}
	if rest, ok := files.Below(s.Project, filepath.Clean(path)); ok {
		return rest
	}
	return filepath.Clean(path)
}

type codeInput struct {
	Code     string `json:"code"`
	Language string `json:"language,omitempty" jsonschema:"python (the default), javascript or bash"`
	Restart  bool   `json:"restart,omitempty" jsonschema:"forget this language's variables first"`
	Seconds  int    `json:"timeout_seconds,omitempty" jsonschema:"when to interrupt it; by default 120"`
}

func runCode(ctx context.Context, s *session, in codeInput, r *reply) error {
	ctx, cancel := withTime(ctx, in.Seconds)
	defer cancel()
	kernel, err := s.interpreter.Default(in.Language)
	if err == nil && in.Restart {
		err = kernel.Restart(ctx)
	}
	if err != nil {
		return err
	}
	err = kernel.Run(ctx, in.Code, nil, func(e interpreter.Event) {
		switch e.Type {
		case "error":
			r.fail("%s: %s\n%s", e.Name, e.Value, e.Traceback)
		case "result":
			if picture, err := base64.StdEncoding.DecodeString(cmp.Or(e.PNG, e.JPEG)); err != nil || !r.show(picture) {
				r.print(e.Text + "\n")
			}
		default:
			r.print(e.Text)
		}
	})
	return cmp.Or(context.Cause(ctx), err)
}

type readInput struct {
	Path   string `json:"path" jsonschema:"from the project's top, or absolute"`
	Offset int64  `json:"offset,omitempty" jsonschema:"the byte to start at, for a long file"`
}

func readFile(ctx context.Context, s *session, in readInput, r *reply) error {
	ctx, cancel := withTime(ctx, 0)
	defer cancel()
	path := s.relative(in.Path)
	file, entry, err := s.Errands().Open(ctx, path, 0)
	if errors.Is(err, errand.ErrIsFolder) {
		entries, err := s.Errands().List(ctx, path, 1)
		for _, e := range entries {
			r.print(text.Path(filepath.Base(e.Path)) + map[errand.Kind]string{errand.Folder: "/"}[e.Kind] + "\n")
		}
		return err
	} else if err != nil {
		return err
	}
	defer file.Close()
	// From its start, so that no secret gets past the scanner in halves.
	data, err := io.ReadAll(io.LimitReader(file, largestFile+1))
	if err := cmp.Or(err, vet(s, path, data)); err != nil {
		return err
	}
	if len(data) > largestFile {
		return fmt.Errorf("it has more than %s; use run_command to look at a part", text.Size(largestFile))
	}
	if in.Offset == 0 && r.show(data) {
		return nil
	}
	start := int(min(max(in.Offset, 0), int64(len(data))))
	end := min(start+longestText, len(data))
	for end < len(data) && end > start+1 && !utf8.RuneStart(data[end]) {
		end--
	}
	if slices.Contains(data[start:end], 0) {
		return fmt.Errorf("it is no text, but %s of %s; use run_command to look at it", text.Size(entry.Size), http.DetectContentType(data))
	}
	if r.print(string(data[start:end])); end < len(data) {
		r.note("the file goes on at offset %d of %d", end, len(data))
	}
	return nil
}

type writeInput struct {
	Path     string `json:"path" jsonschema:"from the project's top, or absolute"`
	Contents string `json:"content"`
	Base64   bool   `json:"base64,omitempty" jsonschema:"content is in base64, for a file that is no text"`
}

func writeFile(ctx context.Context, s *session, in writeInput, r *reply) error {
	ctx, cancel := withTime(ctx, 0)
	defer cancel()
	var contents io.Reader = strings.NewReader(in.Contents)
	if in.Base64 {
		contents = base64.NewDecoder(base64.StdEncoding, contents)
	}
	entry, err := s.Errands().Write(ctx, s.relative(in.Path), contents, nil)
	if err == nil {
		r.note("wrote %s", text.Count(int(entry.Size), "byte"))
	}
	return err
}

func showChanges(ctx context.Context, s *session, _ struct{}, r *reply) error {
	ctx, cancel := withTime(ctx, 0)
	defer cancel()
	changes, err := s.ChangesSoFar(ctx)
	if err != nil {
		return err
	}
	if len(changes) == 0 {
		r.note("no file of the project has been changed")
		return nil
	}
	// Only of these, since the user may have uncommitted work too. A reply could not hold more.
	const mostCompared = 500
	var old, added []string
	for _, change := range changes {
		if r.print(change.Kind + "\t" + text.Path(change.Path) + "\n"); change.Kind == "added" {
			added = append(added, change.Path)
		} else {
			old = append(old, change.Path)
		}
	}
	// A build's outputs must not crowd out the edits.
	paths := slices.Concat(old, added)
	if base := s.BaseCommit(); base != "" {
		diff := []string{"git", "--no-optional-locks", "--literal-pathspecs", "diff", "--no-ext-diff", "--no-color", base, "--"}
		_, feed, err := job.Start(s, job.Spec{Args: append(diff, paths[:min(len(paths), mostCompared)]...), Dir: s.Project})
		if err != nil {
			// An image may have no git, and the list is enough.
			return nil
		}
		if r.print("\n"); len(paths) > mostCompared {
			r.note("the diff covers only %d of the %d files, and added ones last", mostCompared, len(paths))
		}
		return feed.Drain(ctx, func(output job.Output) { r.print(string(output.Data)) })
	}
	return nil
}
