package soak

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/sys"
	"github.com/farside/farside/launcher"
	"github.com/farside/farside/osc"
	"github.com/farside/farside/shmem"
	"github.com/farside/farside/wpool"
)

// exhaust runs a rank into the limit that its arguments name.
func exhaust(args []string) {
	victim := os.Getenv("FARSIDE_RANK") == "1"
	if victim && args[0] == "address space" {
		var pages uint64
		must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &pages))
		limit := pages*uint64(os.Getpagesize()) + 1<<30
		check(unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit}))
	}
	shmem.Main(func(world *shmem.Team) error {
		switch args[0] {
		case "heap":
			must(shmem.Alloc[byte](world, int(2*sys.TotalMemory())))
		case "windows": // each would fit alone
			available, _ := sys.AvailableMemory()
			must(osc.Allocate[byte](must(osc.Init(wpool.WithPool(world.Pool()))), int(available*2/3)))
		case "descriptors":
			if victim {
				check(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 48, Max: 48}))
			}
			word := must(shmem.New[int64](world))
			for i := 0; i < 100 && fmt.Sprint(world.MyPE()) == args[1]; i++ {
				shmem.AtomicFetch(must(world.NewCtx()).PE(1-world.MyPE()), word)
			}
		}
		return nil
	})
}

func TestALimitThatIsReachedIsNamed(t *testing.T) {
	needNativeExec(t)
	for _, c := range []struct{ args, setting, want string }{
		{"heap", "heap.max=1G", "heap.max"},
		{"heap", "heap.max=4T", "this host needs"},
		{"windows", "heap.max=4T", "this host needs"},
		{"address space", "heap.max=64G", "ulimit -v"},
		{"descriptors,1", "transports=tcp sockets=1000", "ulimit -n"},
		{"descriptors,0", "transports=tcp sockets=1000", "ulimit -n"},
		{"descriptors,1", "shm.direct=false sockets=1000", "ulimit -n"},
		{"descriptors,0", "shm.direct=false sockets=1000", "ulimit -n"},
	} {
		t.Run(c.args+" "+c.setting, func(t *testing.T) {
			output, err := runToExhaust(t, c.args, c.setting)
			assert.NotErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorContains(t, err, c.want, output)
		})
	}
}

func TestIdleConnectionsAreClosedBeforeDescriptorsRunOut(t *testing.T) {
	needNativeExec(t)
	for _, args := range []string{"descriptors,0", "descriptors,1"} { // the target is short of them, or the origin
		for _, setting := range []string{"transports=tcp", "shm.direct=false"} {
			output, err := runToExhaust(t, args, setting)
			assert.NoError(t, err, "%s with %s: %s", args, setting, output)
		}
	}
}

func runToExhaust(t *testing.T, args, settings string) (stderr string, err error) {
	var output bytes.Buffer
	job := launcher.Job{
		Programs: []launcher.Program{{Ranks: 2, Path: must(os.Executable()), Args: append([]string{"role", "exhaust"}, strings.Split(args, ",")...)}},
		Settings: strings.Fields(settings), Stderr: &output, Timeout: patience,
	}
	err = job.Run(t.Context())
	return output.String(), err
}
