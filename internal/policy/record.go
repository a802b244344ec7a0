package policy

// The keys of the record.
const (
	KeyTrace  Key = "record.trace"
	KeyStopOn Key = "record.stop_on"
)

// Record is what is written down, and which findings end the run.
type Record struct {
	Trace bool
	// StopOn holds names of flags, each once.
	StopOn []string
}

func parseFlagName(value string) (string, error) {
	return Choose(value, "port_scan", "mining", "dns_tunnel", "upload")
}
