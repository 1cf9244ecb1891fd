package apply

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/farside/farside/internal/sys"
)

// Publish is word.Store, for a word that another core polls, after plain stores to its cache line.
//
// On amd64 an atomic store is an exchange, which starts only when those have finished. The poller
// takes the line back in between, and it has to be fetched twice. A plain store leaves with them.
func Publish(word *atomic.Uint64, v uint64) {
	if runtime.GOARCH != "amd64" || sys.RaceEnabled {
		word.Store(v)
		return
	}
	*(*uint64)(unsafe.Pointer(word)) = v
	Fence()
}
