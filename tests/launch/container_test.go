package launch

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/testing/scratch"
	"github.com/farside/farside/osc"
)

const bulk = 96 << 20 // more than the container's /dev/shm

func init() {
	// contain runs a command as a container would: as nobody, with process_vm_readv and process_vm_writev refused.
	roles["contain"] = func(args []string) {
		runtime.LockOSThread()
		must(syscall.Setuid(65534))
		must(refuseCrossMemoryCalls())
		must(unix.Exec(args[0], args, os.Environ()))
	}
	// bulk fills the next rank's allocated window, and then a window on its Go memory.
	roles["bulk"] = func([]string) {
		c := get(osc.Init())
		data := make([]byte, bulk)
		data[bulk-1] = byte(1 + c.Rank())
		for _, w := range []*osc.Win[byte]{get(osc.Allocate[byte](c, bulk)), get(osc.Create(c, make([]byte, bulk)))} {
			must(w.Fence())
			must(w.Put(data, osc.At{Rank: (c.Rank() + 1) % c.Size()}))
			must(w.Fence())
			fmt.Println(c.Rank(), "got", w.Local()[bulk-1])
			must(w.Free())
		}
		must(c.Close())
	}
}

func TestInAContainer(t *testing.T) {
	c := newCluster(t, "ssh")
	self := scratch.Dir() + "/launch.test" // where nobody can reach it
	command(t, "cp", role("")[0], self).expect(0)
	c.on(t, "a", "mount", "-t", "tmpfs", "-o", "size=64m", "none", "/dev/shm").expect(0)
	p := c.on(t, "a", "env", "-C", "/", role("contain", farside(t)), "run", "-n", "2", self, "role", "bulk").expect(0)
	require.Equal(t, []string{"0 got 2", "0 got 2", "1 got 1", "1 got 1"}, p.lines())
	require.Empty(t, c.on(t, "a", "ls", "-A", "/dev/shm").expect(0).lines())
}
