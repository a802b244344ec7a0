package mcpserver

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/scan"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// The limits of a reply. Of longer output, the start and the end are kept.
const (
	longestText  = 64 << 10
	largestFile  = scan.MaxFile
	mostPictures = 8
)

// reply gathers what a call has to tell.
type reply struct {
	head, tail []byte
	dropped    int64
	notes      []string
	pictures   []*mcp.ImageContent
	failed     bool
}

func (r *reply) print(output string) {
	room := min(longestText/2-len(r.head), len(output))
	r.head, r.tail = append(r.head, output[:room]...), append(r.tail, output[room:]...)
	if over := len(r.tail) - longestText/2; over > 0 {
		r.tail, r.dropped = r.tail[over:], r.dropped+int64(over)
	}
}

func (r *reply) note(format string, args ...any) {
	const mostNotes = 8
	if len(r.notes) < mostNotes {
		r.notes = append(r.notes, text.Clip(fmt.Sprintf(format, args...), longestText/mostNotes))
	}
}

func (r *reply) fail(format string, args ...any) {
	r.note(format, args...)
	r.failed = true
}

// show reports whether some bytes are a picture that a model can see.
func (r *reply) show(data []byte) bool {
	kind := http.DetectContentType(data)
	fits := slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) && len(data) <= largestFile && len(r.pictures) < mostPictures
	if fits {
		r.pictures = append(r.pictures, &mcp.ImageContent{Data: data, MIMEType: kind})
	}
	return fits
}

func vet(s *session, name string, data []byte) error { return frontend.Vet(s.Sandbox, name, data) }

func (r *reply) result(s *session) (*mcp.CallToolResult, error) {
	gap := ""
	if r.dropped > 0 {
		gap = fmt.Sprintf("\n[%s are left out here]\n", text.Size(r.dropped))
	}
	result := &mcp.CallToolResult{IsError: r.failed}
	for _, part := range append([]string{string(r.head) + gap + string(r.tail)}, r.notes...) {
		if err := vet(s, "", []byte(part)); err != nil {
			return nil, err
		}
		if part != "" {
			result.Content = append(result.Content, &mcp.TextContent{Text: strings.ToValidUTF8(part, "\ufffd")})
		}
	}
	for _, picture := range r.pictures {
		if err := vet(s, "", picture.Data); err != nil {
			return nil, err
		}
		result.Content = append(result.Content, picture)
	}
	if len(result.Content) == 0 {
		result.Content = append(result.Content, &mcp.TextContent{Text: "(no output)"})
	}
	return result, nil
}
