package remote

import (
	"bufio"
	"errors"
	"io"
	"math"
	"time"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/limits"
)

// Host is a guest's handle on its supervisor.
type Host struct {
	mux    *channel.Mux
	orders channel.Conversation
}

// Answer takes over a byte stream, and receives the setup.
func Answer(bytes io.ReadWriteCloser, setup any) (*Host, error) {
	mux, err := channel.NewMux(bytes, channel.GuestSide)
	if err != nil {
		return nil, err
	}
	orders, err := mux.Accept()
	if err == nil {
		err = channel.Take(orders, setup)
	}
	return &Host{mux, orders}, err
}

// Workings are the parts of a guest. One that was started only to export has no other.
type Workings struct {
	Commands *guest.Guest
	Network  *guest.Network
	Meter    limits.Meter
	// Fill takes in what Link.Fill sends.
	Fill func(from io.Reader) error
	// Export packs the changes to one of the folders that are kept.
	Export func(folder int, to *archive.Packer) error
}

// Fail tells why the guest cannot start, and returns when the host has hung up.
func (h *Host) Fail(err error) {
	_ = h.orders.Send(Ready{Failure: err.Error()})
	<-h.mux.Gone()
}

// Serve returns when the host has hung up, and no command is left.
func (h *Host) Serve(ready Ready, w Workings) {
	if w.Commands != nil {
		defer w.Commands.EndAll()
		if w.Network.Undiverted != nil {
			ready.Undiverted = w.Network.Undiverted.Error()
		}
		go w.Commands.Serve(h.mux, w.Network)
	}
	for err := h.orders.Send(ready); err == nil; {
		var o order
		if err = channel.Take(h.orders, &o); err == nil {
			err = h.orders.Send(h.carryOut(o, w))
		}
	}
}

func (h *Host) carryOut(o order, w Workings) (r reply) {
	var err error
	switch o.Verb {
	case measure:
		r.Usage = w.Meter.Read()
	case gauge:
		r.Usage = w.Meter.Gauge()
	case pause:
		w.Meter.Pause()
	case resume:
		w.Meter.Resume()
	case end:
		if w.Commands != nil {
			w.Commands.EndAll()
		}
		// What a command sent as its last act is still on its way.
		const patience = 2 * time.Second
		err = h.mux.Finish(patience)
	case fill:
		pieces := &pieceReader{from: h.orders, room: math.MaxInt64, progress: func() {}}
		err = w.Fill(pieces)
		// The host hears nothing until it has sent all.
		_, _ = io.Copy(io.Discard, pieces)
	case export:
		pieces := bufio.NewWriterSize(pieceWriter{h.orders, func() {}}, pieceSize)
		packer := archive.NewPacker(pieces)
		if err = w.Export(o.Folder, packer); err == nil {
			err = errors.Join(packer.Close(), pieces.Flush())
		}
	}
	if err != nil {
		r.Error = err.Error()
	}
	return r
}
