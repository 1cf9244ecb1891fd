package convey

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

// An error from another PE means the same when it is passed on.
func FuzzError(f *testing.F) {
	f.Add((&Error{PE: 3, Err: context.Canceled}).append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if len(b) >= errorHeaderSize && len(b) <= errorHeaderSize+maxErrorText {
			e := parseError(b)
			require.Equal(t, e, parseError(e.append(nil)))
		}
	})
}
