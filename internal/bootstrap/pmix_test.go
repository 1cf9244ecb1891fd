package bootstrap

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/pmi/pmix"
)

// This process plays the ancestor that brought the variables.
func TestOnlyAnAncestorWithLibpmixIsTheDaemon(t *testing.T) {
	d := discovery{
		env:       environmentOf(strings.Fields(mpirun)),
		ancestors: func() []process { return []process{{os.Getpid(), environmentOf(nil)}} },
	}
	server := d.findPMIxServer()
	require.Equal(t, pmix.UnseenDaemon, d.pmixDaemon(server))
	require.Equal(t, []string{pmix.Library}, d.pmixLibraries(server))

	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	library, err := os.Create(filepath.Join(dir, pmix.Library+".6.1"))
	require.NoError(t, err)
	mapping, err := unix.Mmap(int(library.Fd()), 0, os.Getpagesize(), unix.PROT_READ, unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = unix.Munmap(mapping), library.Close() })
	server = d.findPMIxServer()
	require.Equal(t, pmix.Daemon(os.Getpid()), d.pmixDaemon(server))
	require.Equal(t, []string{library.Name(), pmix.Library}, d.pmixLibraries(server))
}
