package segment

import (
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
)

// MaxSize returns the size of the largest segment that [Create] can make: ulimit -f bounds a memfd as it does any file.
func MaxSize() int64 {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) != nil {
		return math.MaxInt64
	}
	return int64(min(limit.Cur, math.MaxInt64))
}

// AddressBudget returns how much address space all the segments that this process maps may take under ulimit -v.
// It is a quarter of the limit, or a third of what is left of it if that is less: Go's runtime alone has reserved over
// a gigabyte, the program needs its share, and aligning a segment takes up to twice its size for a moment.
func AddressBudget() int64 {
	limit := sys.AddressSpaceLimit()
	if limit == 0 {
		return math.MaxInt64
	}
	return max(min(limit/4, (limit-addressSpaceInUse())/3), 0)
}

// addressSpaceInUse returns 0 if it cannot tell.
func addressSpaceInUse() int64 {
	statm, _ := os.ReadFile("/proc/thread-self/statm")
	first, _, _ := strings.Cut(string(statm), " ")
	pages, _ := strconv.ParseInt(first, 10, 64)
	return pages * pageSize()
}
