package memory

import (
	"path/filepath"

	"github.com/farside/farside/internal/config"
)

// Reserve returns a space for memory that is wanted before there is a job. Only Alloc, Free and Locate work on it.
func Reserve(settings *config.Settings) (*Space, error) {
	// The ranks that will map the segment are not known yet, so each CPU counts for one, bound to this rank or not.
	cpus, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*")
	m := &Space{ranksOnHost: int64(max(len(cpus), 1))}
	if err := m.makeSegment(m.chooseReserve(settings, false, 1), false); err != nil {
		return nil, err
	}
	return m, nil
}

// Inherit makes the segment of a space from [Reserve] this rank's main one, with all that has been allocated in it.
// It comes before Start, and early is not used again.
func (m *Space) Inherit(early *Space) {
	m.segment, m.reserve, m.checkedUpTo, m.arenaEnd = early.segment, early.reserve, early.checkedUpTo, early.arenaEnd
	m.heapBlocks, m.arenaBlocks = early.heapBlocks, early.arenaBlocks
}

// Outlive keeps what is still allocated at Close in place until the process ends. It comes before Start.
func (m *Space) Outlive() { m.outlives = true }
