package usage

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestADayStaysSmallAndKeepsItsPeakAndItsLatestSeconds(t *testing.T) {
	const day, peak = 86_400, 1 << 40
	w := Writer{Folder: t.TempDir(), Limits: Limits{Memory: 5}, Started: time.Unix(0, 0)}
	for second := int64(1); second <= day; second++ {
		used := Used{CPU: second * 500, Memory: second}
		if second == 777 {
			used.Memory = peak
		}
		w.Add(time.Unix(second, 0), used)
	}
	h, err := Read(w.Folder)
	if err != nil || h.Limits.Memory != 5 || len(h.Samples) > mostSamples {
		t.Fatalf("%v, %+v, %d samples", err, h.Limits, len(h.Samples))
	}
	if i := slices.IndexFunc(h.Samples, func(s Sample) bool { return s.Memory == peak }); i < 0 || h.Samples[i].Time > 1000*(777+day/100) {
		t.Errorf("the peak is at %d", i)
	}
	if latest := h.Samples[len(h.Samples)-keptWhole]; latest.Time != 1000*(day-keptWhole+1) {
		t.Errorf("the latest seconds start at %d", latest.Time)
	}
}

func TestAQuietTimeIsOneSampleAndATornLineNone(t *testing.T) {
	w := Writer{Folder: t.TempDir(), Started: time.Unix(0, 0)}
	for second := range int64(100) {
		w.Add(time.Unix(second+1, 0), Used{CPU: 10 + second/99})
	}
	path := filepath.Join(w.Folder, File)
	data, _ := os.ReadFile(path)
	if err := os.WriteFile(path, append(data, `{"t":101000,"cp`...), 0o600); err != nil {
		t.Fatal(err)
	}
	want := []Sample{{1000, Used{CPU: 10}}, {99_000, Used{CPU: 10}}, {100_000, Used{CPU: 11}}}
	if h, err := Read(w.Folder); err != nil || !slices.Equal(h.Samples, want) {
		t.Fatalf("%v, %v", err, h.Samples)
	}
}

func TestTheTimeInAPoolIsLeftOut(t *testing.T) {
	h := History{Limits{Started: 5000}, []Sample{{1000, Used{CPU: 700, Memory: 9}}, {61_000, Used{CPU: 900, Memory: 8}}}}
	if got, want := h.Since(time.Unix(65, 0)).Samples, []Sample{{1000, Used{CPU: 200, Memory: 8}}}; !slices.Equal(got, want) {
		t.Fatal(got)
	}
}
