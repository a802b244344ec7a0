package channel

import (
	"reflect"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/text"
)

type everything struct {
	Request  Request
	Outbound Outbound
	Control  Control
	Files    map[string]string
	Negative int
}

var sample = everything{
	Request: Request{Listen: []uint16{80, 65535}, Command: &Command{
		Args: []text.Raw{"not UTF-8: \xff%", ""}, Stdio: [3]Wire{2: ToStdout}, Terminal: &Terminal{Modes: unix.Termios{Lflag: 1 << 31}},
	}},
	Outbound: Outbound{Query: []byte{0, 255}}, Control: Control{Kill: true}, Files: map[string]string{"a": "b", "c": ""}, Negative: -1,
}

func TestAMessageComesBackWholeOrNotAtAll(t *testing.T) {
	data, _ := marshal(sample)
	var got everything
	if err := unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("got %+v, %v", got, err)
	}
	for size := range data {
		if unmarshal(data[:size], new(everything)) == nil {
			t.Errorf("the first %d bytes pass for a message", size)
		}
	}
	if unmarshal(append(data, 0), new(everything)) == nil {
		t.Error("a message may have bytes left over")
	}
}

func TestAShortMessageCannotTakeMuchMemory(t *testing.T) {
	for count, passes := range map[int]bool{600_000: true, 3_000_000: false} {
		data, _ := marshal(Task{Args: make([]text.Raw, count)})
		if err := unmarshal(data, new(Task)); (err == nil) != passes {
			t.Errorf("%d empty arguments: %v", count, err)
		}
	}
}

func FuzzMessage(f *testing.F) {
	seed, _ := marshal(sample)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second everything
		if unmarshal(data, &first) != nil {
			return
		}
		again, _ := marshal(first)
		if err := unmarshal(again, &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v became %+v, %v", first, second, err)
		}
	})
}
