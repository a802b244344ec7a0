// Package usage keeps what a sandbox has used over time, for plots. In its folder, usage.jsonl has a line
// with the version and the Limits, and then a Sample a line. It is no evidence, and no receipt covers it.
package usage

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
)

const (
	// File is the name of the history.
	File = "usage.jsonl"
	// Interval is the time between two samples.
	Interval = time.Second
	version  = 1
	// At mostSamples, all but the keptWhole latest are thinned to about thinned.
	mostSamples, keptWhole, thinned = 1500, 300, 600
)

// Limits are what a sandbox may use. Zero is no limit.
type Limits struct {
	Version int `json:"version"`
	// Started is when the samples count from, in milliseconds since 1970.
	Started   int64 `json:"started,omitempty"`
	MilliCPUs int64 `json:"milli_cpus,omitempty"`
	Memory    int64 `json:"memory,omitempty"`
	Disk      int64 `json:"disk,omitempty"`
	// Bandwidth is in bytes a second, each way, and Upload in bytes.
	Bandwidth int64 `json:"bandwidth,omitempty"`
	Upload    int64 `json:"upload,omitempty"`
}

// Sample is one look. Time is in milliseconds since the start.
type Sample struct {
	Time int64 `json:"t"`
	Used
}

// Used has bytes, and for CPU milliseconds. CPU, Sent and Received are totals.
type Used struct {
	CPU      int64 `json:"cpu"`
	Memory   int64 `json:"memory"`
	Disk     int64 `json:"disk"`
	Sent     int64 `json:"sent"`
	Received int64 `json:"received"`
}

// History is the file.
type History struct {
	Limits  Limits   `json:"limits"`
	Samples []Sample `json:"samples"`
}

// Read gives the history in a folder. A run of less than a second has none, and the error is then os.ErrNotExist.
func Read(folder string) (h History, err error) {
	path := filepath.Join(folder, File)
	data, err := files.Read(path, 1<<20)
	if err != nil {
		return h, err
	}
	for line := range bytes.Lines(data) {
		var sample Sample
		switch {
		case h.Limits.Version == 0:
			if err := json.Unmarshal(line, &h.Limits); err != nil || h.Limits.Version > version {
				return History{}, fmt.Errorf("%s is damaged, or of a later release", path)
			}
		case json.Unmarshal(line, &sample) == nil:
			// One that is not may be half written.
			h.Samples = append(h.Samples, sample)
		}
	}
	return h, nil
}

// Since counts from a later start, as that of a sandbox which has waited in a pool.
func (h History) Since(start time.Time) History {
	shift := start.UnixMilli() - h.Limits.Started
	if h.Limits.Started == 0 || shift <= 0 {
		return h
	}
	var before Used
	var samples []Sample
	for _, s := range h.Samples {
		if s.Time -= shift; s.Time <= 0 {
			before = s.Used
			continue
		}
		s.CPU, s.Sent, s.Received = s.CPU-before.CPU, s.Sent-before.Sent, s.Received-before.Received
		samples = append(samples, s)
	}
	return History{h.Limits, samples}
}

// Writer adds to a history. It keeps no file open, and is not safe for concurrent use.
type Writer struct {
	Folder  string
	Limits  Limits
	Started time.Time
	last    Sample
	count   int
}

// Add notes what is used at a moment, unless nothing has changed. On a full disk it is left out.
func (w *Writer) Add(now time.Time, used Used) {
	// A counter in /proc loses the share of a process that nobody waits for.
	used.CPU = max(used.CPU, w.last.CPU)
	if used == w.last.Used && w.count > 0 {
		return
	}
	added, step := []Sample{{now.Sub(w.Started).Milliseconds(), used}}, Interval.Milliseconds()
	if added[0].Time-w.last.Time > 2*step {
		// Or else the change would seem to have taken the whole pause.
		added = []Sample{{added[0].Time - step, w.last.Used}, added[0]}
	}
	if w.store(added) == nil {
		w.last = added[len(added)-1]
	}
}

func (w *Writer) store(added []Sample) error {
	path := filepath.Join(w.Folder, File)
	if w.count > 0 && w.count < mostSamples {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		w.count += len(added)
		_, err = file.Write(appendLines(nil, added...))
		return err
	}
	old, _ := Read(w.Folder)
	samples := append(thin(old.Samples), added...)
	w.Limits.Version, w.Limits.Started = version, w.Started.UnixMilli()
	err := files.Replace(path, appendLines(appendLines(nil, w.Limits), samples...), files.Unsynced)
	if err == nil {
		w.count = len(samples)
	}
	return err
}

func appendLines[T any](data []byte, values ...T) []byte {
	for _, value := range values {
		line, _ := json.Marshal(value)
		data = append(append(data, line...), '\n')
	}
	return data
}

// thin merges the older samples that fall into the same stretch of time, and keeps their peaks.
func thin(samples []Sample) (kept []Sample) {
	older := max(0, len(samples)-keptWhole)
	if older == 0 {
		return samples
	}
	stretch := samples[older-1].Time/thinned + 1
	for _, sample := range samples[:older] {
		if last := len(kept) - 1; last >= 0 && kept[last].Time/stretch == sample.Time/stretch {
			sample.Memory, sample.Disk = max(sample.Memory, kept[last].Memory), max(sample.Disk, kept[last].Disk)
			kept = kept[:last]
		}
		kept = append(kept, sample)
	}
	return append(kept, samples[older:]...)
}
