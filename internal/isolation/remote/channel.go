package remote

import "github.com/paddock-sandbox/paddock/internal/channel"

// Channel is for an isolation's own conversations. The host must accept them before it hands its Link on.
func (h *Host) Channel() channel.Channel { return h.mux }
