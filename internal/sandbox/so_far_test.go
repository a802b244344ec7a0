package sandbox

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/errand"
)

func TestAGuestThatNamesAFolderAgainAndAgainGetsNoEndlessListOfChanges(t *testing.T) {
	const names = 500
	s := &Sandbox{}
	s.Project = t.TempDir()
	for i := range names {
		if err := os.WriteFile(s.Project+"/"+strconv.Itoa(i), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	emptied := []errand.Entry{{Path: ".", Kind: errand.Folder}}
	if changes, err := s.compareWithStart(t.Context(), emptied); err != nil || len(changes) != names {
		t.Errorf("once: %d changes, %v", len(changes), err)
	}
	if changes, err := s.compareWithStart(t.Context(), slices.Repeat(emptied, 2*errand.MostEntries/names)); !errors.Is(err, syscall.E2BIG) {
		t.Errorf("again and again: %d changes, %v", len(changes), err)
	}
}
