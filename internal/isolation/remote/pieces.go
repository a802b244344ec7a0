package remote

import (
	"errors"
	"io"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/channel"
)

// pieceWriter and pieceReader carry a stream as replies. They call progress for each piece of some size.
type pieceWriter struct {
	to       channel.Conversation
	progress func()
}

func (w pieceWriter) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	if len(data) > pieceSize/2 {
		w.progress()
	}
	return len(data), w.to.Send(reply{Piece: string(data)})
}

type pieceReader struct {
	from     channel.Conversation
	progress func()
	piece    strings.Reader
	// room also bounds what comes after the archive's end, or in the place of its entries.
	room int64
	err  error
}

func (p *pieceReader) Read(buffer []byte) (int, error) {
	for p.piece.Len() == 0 && p.err == nil {
		var r reply
		if r, p.err = nextReply(p.from); errors.Is(p.err, io.EOF) {
			p.err = io.ErrUnexpectedEOF
		} else if p.err == nil && r.Piece == "" {
			p.err = io.EOF
		}
		if p.room -= int64(len(r.Piece)); p.room < 0 {
			p.err = archive.ErrTooLarge
		}
		if p.piece.Reset(r.Piece); len(r.Piece) > pieceSize/2 {
			p.progress()
		}
	}
	if p.piece.Len() == 0 {
		return 0, p.err
	}
	return p.piece.Read(buffer)
}
