package interpreter

import (
	"slices"
	"strings"
	"testing"
)

const testMark = "\x1eMARK"

func told(output string, size int) (all string) {
	s := &stream{name: "stdout", mark: []byte(testMark)}
	for piece := range slices.Chunk([]byte(output), size) {
		s.take(piece, func(e Event) {
			switch {
			case e.Type == "stdout":
				all += e.Text
			case e.Failure != nil:
				all += "<" + e.Name + ">"
			default:
				all += "<" + e.Type + e.Text + ">"
			}
		})
	}
	return all
}

func TestEventsAreFoundHoweverTheOutputIsCut(t *testing.T) {
	output := "é😀\x1eMA" + testMark + `+{"type":"result","is_main` + "\nbetween" + testMark + `._result":true,"text":" 1"}` + "\n" +
		testMark + ".nonsense\n" + testMark + `.{"type":"stdout"}` + "\n" + testMark + `.{"type":"end"}` + "\n"
	for size := 1; size <= len(output); size++ {
		if got, want := told(output, size), "é😀\x1eMAbetween<result 1><UnreadableResult><UnreadableResult><end>"; got != want {
			t.Fatalf("in pieces of %d: %q", size, got)
		}
	}
}

func TestAResultThatIsTooLargeCostsOnlyItself(t *testing.T) {
	piece := testMark + "+" + strings.Repeat("a", 4000) + "\n"
	if got := told(strings.Repeat(piece, LargestResult/4000+1)+testMark+".a\n"+testMark+`.{"type":"end"}`+"\n", 1<<16); got != "<ResultTooLarge><end>" {
		t.Fatal(got)
	}
}
