package sandbox

import (
	"sync"

	"github.com/paddock-sandbox/paddock/internal/approval"
	"github.com/paddock-sandbox/paddock/internal/channel"
	"github.com/paddock-sandbox/paddock/internal/state"
)

// guards are what stands between a command and a dangerous step.
type guards struct {
	gate       gate
	queue      *approval.Queue
	explaining sync.Mutex
	// serving counts the conversations that the guest has opened, and the loop that takes them.
	serving sync.WaitGroup
}

// connect starts serving the guest. A sealed sandbox can do without its gateway: it only goes untold what was refused.
func (s *Sandbox) connect() error {
	if err := s.guest.Undiverted(); err != nil && !s.options.Policy.Network.Sealed() {
		return err
	}
	if err := s.checkGate(); err != nil {
		return err
	}
	s.openQueue()
	s.serving.Go(s.acceptFromGuest)
	return s.gateway.Serve(s.guest.Channel(), s.log)
}

func (s *Sandbox) acceptFromGuest() {
	defer close(s.gone)
	for places := make(chan struct{}, 2*(channel.MostRulings+channel.MostInside)); ; {
		conversation, err := s.guest.Channel().Accept()
		if err != nil {
			return
		}
		places <- struct{}{}
		s.serving.Go(func() {
			defer func() { <-places }()
			defer conversation.Close()
			var purpose channel.Purpose
			switch _ = channel.Take(conversation, &purpose); purpose {
			case channel.ForOutbound:
				s.gateway.TakeOutbound(conversation)
			case channel.ForExecs:
				s.serveExecs(conversation)
			case channel.ForInside:
				s.serveInside(channel.InJSON(conversation))
			}
		})
	}
}

// disconnect takes in the last words of a guest that has been killed, and ends what it had under way.
func (s *Sandbox) disconnect(end *state.End) {
	s.serving.Wait()
	end.Network = s.gateway.Close()
}
