package probe

import (
	"fmt"
	"math"
	"strings"

	"github.com/farside/farside/internal/config"
	"github.com/farside/farside/internal/trace"
)

// A Series is one sort of event.
type Series int

// The series. A wait's value is in nanoseconds, and the others' in bytes.
const (
	OtherWaits   = Series(trace.WaitOther)
	FlushWaits   = Series(trace.WaitFlush)
	LockWaits    = Series(trace.WaitLock)
	BarrierWaits = Series(trace.WaitBarrier)

	Registrations = BarrierWaits + 1
	Releases      = BarrierWaits + 2
)

const (
	allSeries = 6
	buckets   = 64
)

// A Bucket holds how many values fell in a range, and their sum.
type Bucket struct{ Count, Sum int64 }

// A Histogram holds in bucket i the values of i bits: 0, then 1, then 2 and 3, then 4 to 7, and so on.
type Histogram [buckets]Bucket

// A Snapshot has a histogram for each [Series].
type Snapshot [allSeries]Histogram

// Total sums the buckets.
func (h *Histogram) Total() (all Bucket) {
	for _, b := range h {
		all.Count, all.Sum = all.Count+b.Count, all.Sum+b.Sum
	}
	return all
}

// String draws every histogram.
func (s *Snapshot) String() string {
	return s[FlushWaits].draw("flush waits", trace.FormatDuration) +
		s[LockWaits].draw("lock waits", trace.FormatDuration) +
		s[BarrierWaits].draw("barrier waits", trace.FormatDuration) +
		s[OtherWaits].draw("other waits", trace.FormatDuration) +
		s[Registrations].draw("registrations", config.FormatSize) +
		s[Releases].draw("releases", config.FormatSize)
}

func (h *Histogram) draw(title string, format func(int64) string) string {
	const barWidth = 40
	all := h.Total()
	if all.Count == 0 {
		return title + ": none\n"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %d, mean %s, total %s\n", title, all.Count, format(all.Sum/all.Count), format(all.Sum))
	var tallest int64
	for _, bucket := range h {
		tallest = max(tallest, bucket.Count)
	}
	for i, bucket := range h {
		if bucket.Count > 0 { // without the empty ones, six histograms fit on a screen
			bar := strings.Repeat("#", int((bucket.Count*barWidth+tallest-1)/tallest))
			fmt.Fprintf(&b, "  %9s to %-9s %9d  %s\n", format(lowest(i)), format(lowest(i+1)), bucket.Count, bar)
		}
	}
	return b.String()
}

// lowest returns the least value of bucket i.
func lowest(i int) int64 {
	if i == buckets {
		return math.MaxInt64
	}
	return int64(uint64(1) << i >> 1)
}
