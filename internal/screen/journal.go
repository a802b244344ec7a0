package screen

const longestJournal = 1 << 20

// journal holds all that has been drawn on the alternate screen since it was last cleared. A
// terminal has no third screen to keep that on, and playing it again needs no emulator.
type journal struct {
	open, overflowed bool
	data             []byte
	// move is the last absolute move of the cursor, and movedAt the length of data after it.
	move    []byte
	movedAt int
}

func (j *journal) add(drawn []byte) {
	switch {
	case !j.open:
	case j.overflowed || len(j.data)+len(drawn) > longestJournal:
		j.overflowed = true
		if len(drawn) > 0 {
			j.movedAt = -1
		}
	default:
		j.data = append(j.data, drawn...)
	}
}

func (j *journal) noteMove(sequence []byte) {
	if j.open {
		j.move, j.movedAt = append(j.move[:0], sequence...), len(j.data)
	}
}

// restart begins again on an empty screen, with some settings. Clearing does not move the cursor.
func (j *journal) restart(settings []byte) {
	if j.movedAt != len(j.data) {
		j.move = j.move[:0]
	}
	j.open, j.overflowed = true, false
	j.data = append(append(j.data[:0], settings...), j.move...)
}
