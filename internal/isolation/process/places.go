package process

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// places relates the paths that the supervisor uses, which are those of a guest with mounts, to where things lie.
type places struct {
	all  []place
	temp string
}

type place struct{ usual, actual string }

func (p *places) add(usual, actual string) { p.all = append(p.all, place{usual, actual}) }

// move gives a path as it is on the other side of the deepest place that holds it.
func (p places) move(path string, sides func(place) (from, to string)) string {
	moved, depth := path, 0
	for _, candidate := range p.all {
		from, to := sides(candidate)
		if files.Within(from, path) && len(from) >= depth {
			moved, depth = to+path[len(from):], len(from)
		}
	}
	return moved
}

func (p places) toHost(path string) string {
	return p.move(path, func(c place) (string, string) { return c.usual, c.actual })
}

func (p places) toUsual(path string) string {
	return p.move(path, func(c place) (string, string) { return c.actual, c.usual })
}

// inText moves each path that is a whole value in a variable, a list like PATH, or a line of settings.
func (p places) inText(contents string) string {
	var moved strings.Builder
	for contents != "" {
		end := strings.IndexAny(contents, "\n=:\"")
		if end < 0 {
			end = len(contents)
		}
		value := strings.TrimLeft(contents[:end], " \t")
		moved.WriteString(contents[:end-len(value)] + p.toHost(value))
		next := min(end+1, len(contents))
		moved.WriteString(contents[end:next])
		contents = contents[next:]
	}
	return moved.String()
}

// command leaves the arguments alone, apart from the program: any of them may be plain text.
func (p places) command(c *channel.Command) error {
	env := make([]text.Raw, len(c.Env))
	for i, entry := range c.Env {
		if env[i] = entry; !strings.ContainsAny(string(entry), "\n\"") {
			env[i] = text.Raw(p.inText(string(entry)))
		}
	}
	// The host's /etc/gitconfig can be seen and not read, which git takes for damage.
	for name, value := range map[string]string{"TMPDIR=": p.temp, "GIT_CONFIG_NOSYSTEM=": "1", "GIT_ATTR_NOSYSTEM=": "1"} {
		if !slices.ContainsFunc(env, func(entry text.Raw) bool { return strings.HasPrefix(string(entry), name) }) {
			env = append(env, text.Raw(name+value))
		}
	}
	c.Env = env
	if len(c.Args) > 0 && filepath.IsAbs(string(c.Args[0])) {
		c.Args = append([]text.Raw{text.Raw(p.toHost(string(c.Args[0])))}, c.Args[1:]...)
	}
	c.Dir = text.Raw(p.toHost(string(c.Dir)))
	return nil
}

// task has rules, requests and the record name the project, and not its copy.
func (p places) task(t *channel.Task) {
	t.Program, t.Dir = text.Raw(p.toUsual(string(t.Program))), text.Raw(p.toUsual(string(t.Dir)))
}

// Translation changes the messages between a supervisor and its guest.
type Translation struct {
	// Command gets each command before the guest does. It must not write to the command's lists. An error keeps it from starting.
	Command func(*channel.Command) error
	// Task gets each process that the guest tells of.
	Task func(*channel.Task)
	// Read gets each path that the gate wants read.
	Read func(path string) string
}

type translated struct {
	channel.Channel
	Translation
}

func (t translated) Open() (channel.Conversation, error)   { return t.wrap(t.Channel.Open()) }
func (t translated) Accept() (channel.Conversation, error) { return t.wrap(t.Channel.Accept()) }

func (t translated) wrap(conversation channel.Conversation, err error) (channel.Conversation, error) {
	if err != nil {
		return nil, err
	}
	return translatedConversation{conversation, t.Translation}, nil
}

type translatedConversation struct {
	channel.Conversation
	Translation
}

func (c translatedConversation) Send(message any, streams ...io.ReadWriteCloser) error {
	switch m := message.(type) {
	case channel.Request:
		if m.Command != nil {
			command := *m.Command
			if err := c.Command(&command); err != nil {
				return err
			}
			message = channel.Request{Command: &command}
		}
	case channel.Ruling:
		m.Read = c.Read(m.Read)
		message = m
	}
	return c.Conversation.Send(message, streams...)
}

func (c translatedConversation) Receive(message any) ([]io.ReadWriteCloser, error) {
	streams, err := c.Conversation.Receive(message)
	switch m := message.(type) {
	case *channel.Exec:
		if c.Task(&m.Task); m.Traced != nil {
			file := channel.Task{Dir: m.Traced.Path}
			c.Task(&file)
			m.Traced.Path = file.Dir
		}
	case *channel.Lineage:
		for i := range m.Tasks {
			c.Task(&m.Tasks[i])
		}
	}
	return streams, err
}
