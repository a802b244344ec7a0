package engine

import (
	"github.com/tetratelabs/wazero/experimental"
	"golang.org/x/sys/unix"
)

// memory is a module's linear memory, outside Go's heap. It grows in place, so the memory limit
// counts the pages that the module has touched, and no copies of them.
type memory struct{ space []byte }

func reserve(_, most uint64) experimental.LinearMemory {
	space, _ := unix.Mmap(-1, 0, int(most), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	return &memory{space}
}

// Reallocate gives nil if the memory cannot grow.
func (m *memory) Reallocate(size uint64) []byte {
	if size == 0 {
		return []byte{}
	}
	if size > uint64(len(m.space)) || unix.Mprotect(m.space[:size], unix.PROT_READ|unix.PROT_WRITE) != nil {
		return nil
	}
	return m.space[:size:size]
}

// Free leaves that to the end of the process, which follows.
func (m *memory) Free() {}
