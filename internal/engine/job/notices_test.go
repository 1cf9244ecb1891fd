package job

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

// A notice of the job's end is dropped, or else passed on as it came.
func FuzzAbortNotice(f *testing.F) {
	f.Add(encodeAbort(&AbortError{Rank: Launcher, Status: 3, Cause: errors.New("why")}))
	f.Fuzz(func(t *testing.T, notice []byte) {
		if e := decodeAbort(notice); e != nil {
			require.Equal(t, notice, encodeAbort(e))
		} else {
			require.Less(t, len(notice), 8)
		}
	})
}
