package agree

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

func TestEveryPEGetsTheSameVerdict(t *testing.T) {
	launchtest.InProcess(t, 3, func(t testing.TB, g launchtest.Group) {
		require.NoError(t, shmem.Run(func(world *shmem.Team) error {
			me := world.MyPE()
			assert.NoError(t, On(world, "tea", nil))

			err := On(world, []string{"tea", "tea", "coffee"}[me], nil)
			assert.ErrorIs(t, err, shmem.ErrMismatch)
			assert.Regexp(t, "of tea.*of coffee", err.Error())

			err = On(world, fmt.Sprint(me), []error{nil, fmt.Errorf("no cup: %w", fs.ErrNotExist), errors.New("later")}[me])
			assert.ErrorIs(t, err, fs.ErrNotExist)
			assert.EqualError(t, err, "PE 1: no cup: file does not exist")

			assert.ErrorIs(t, On(nil, "tea", nil), shmem.ErrArgument)
			return nil
		}, wpool.WithGroup(g)))
	})
}
