package sys

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRecoveredTellsAPanicThatIsOverFromOneThatIsNot(t *testing.T) {
	assert.True(t, mirrorHolds(), "this release of Go lays a panic out differently")
	assert.False(t, Recovered())
	defer func() {
		assert.False(t, Recovered())
		func() {
			defer func() {
				assert.Equal(t, "inner", recover())
				assert.False(t, Recovered(), "the outer one is still under way")
			}()
			panic("inner")
		}()
		assert.Equal(t, "outer", recover())
		assert.True(t, Recovered())
	}()
	panic("outer")
}
