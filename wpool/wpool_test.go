package wpool_test

import (
	"bytes"
	"fmt"
	"log"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/farside/farside/internal/testing/paths"
	"github.com/farside/farside/launcher/launchtest"
	"github.com/farside/farside/wpool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

// passRound has each rank write its number to the next, and read it back.
func passRound(t testing.TB, p *wpool.Pool) {
	mem, keys := make([]byte, 8), make([]byte, p.Size()*wpool.KeySize)
	region := must(p.Expose(mem))
	key := region.Key()
	require.NoError(t, p.Allgather(keys, key[:]))
	next := must(p.Remote(wpool.Key(keys[(p.Rank()+1)%p.Size()*wpool.KeySize:])))
	w, back := must(p.NewWorker()), make([]byte, 1)
	require.NoError(t, w.StartPut(next, 3, []byte{byte(p.Rank() + 1)}))
	require.NoError(t, w.Fence())
	require.NoError(t, w.StartGet(back, next, 3))
	require.NoError(t, w.FlushLocal(next.Rank()))
	assert.EqualValues(t, p.Rank()+1, back[0])
	require.NoError(t, w.Close())
	require.NoError(t, p.Barrier())
	assert.EqualValues(t, (p.Rank()+p.Size()-1)%p.Size()+1, mem[3])
	region.Close()
}

// descriptors lists a socket once: a rank that has joined its launcher keeps a duplicate of that connection, which is no pool's.
func descriptors() []string {
	var targets []string
	for _, fd := range must(filepath.Glob("/proc/self/fd/*")) {
		target, err := os.Readlink(fd)
		if err == nil && (!strings.HasPrefix(target, "socket:") || !slices.Contains(targets, target)) {
			targets = append(targets, target)
		}
	}
	return targets
}

func TestPoolsLeaveNothingBehind(t *testing.T) {
	job := func(t testing.TB, g launchtest.Group) {
		p := must(wpool.Open(wpool.WithGroup(g)))
		passRound(t, p)
		require.NoError(t, p.Close())
		assert.ErrorIs(t, p.Close(), wpool.ErrClosed)
		assert.ErrorIs(t, p.Barrier(), wpool.ErrClosed)
	}
	launchtest.InProcess(t, 2, job) // so that Go has opened what it keeps
	if os.Getenv("FI_PROVIDER") == "verbs" {
		paths.Each(t, 3, job) // and librdmacm, which keeps every device open until the process ends
	}
	before := len(descriptors())
	paths.Each(t, 3, job)
	assert.Len(t, descriptors(), before)
	assert.NotContains(t, string(must(os.ReadFile("/proc/self/maps"))), "memfd:farside")
}

// listeningIPs asks this process's own sockets. /proc/net/tcp skips and repeats lines while other processes change it.
func listeningIPs() (ips []string) {
	for _, entry := range must(os.ReadDir("/proc/self/fd")) {
		fd := must(strconv.Atoi(entry.Name()))
		if listens, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); err != nil || listens == 0 {
			continue
		}
		switch address := must(unix.Getsockname(fd)).(type) {
		case *unix.SockaddrInet4:
			ips = append(ips, netip.AddrFrom4(address.Addr).String())
		case *unix.SockaddrInet6:
			ips = append(ips, netip.AddrFrom16(address.Addr).String())
		}
	}
	return ips
}

func TestAJobOnOneMachineListensOnLoopbackOnly(t *testing.T) {
	launchtest.Run(t, 2, func(t testing.TB, g launchtest.Group) {
		p := must(wpool.Open(wpool.WithGroup(g), wpool.Set("transports", "tcp")))
		assert.Equal(t, []string{"127.0.0.1"}, listeningIPs())
		require.NoError(t, p.Close())
	})
}

func TestGoroutinesShareTheProcessPool(t *testing.T) {
	pools := make([]*wpool.Pool, 8)
	var all sync.WaitGroup
	for i := range pools {
		all.Go(func() { pools[i] = must(wpool.Open()) })
	}
	all.Wait()
	_, err := wpool.Open(wpool.WithThreadLevel(wpool.ThreadSingle))
	assert.ErrorContains(t, err, "threads")
	for _, p := range pools {
		assert.Same(t, pools[0], p)
		assert.NoError(t, p.Barrier())
		assert.NoError(t, p.Close())
	}
	assert.ErrorIs(t, pools[0].Barrier(), wpool.ErrClosed)
}

func TestArgumentsOutOfRangeAreRefused(t *testing.T) {
	p := must(wpool.Open())
	defer p.Close()
	w, r := must(p.NewWorker()), must(p.Remote(must(p.Expose(make([]byte, 8))).Key()))
	_, negative := p.Alloc(-1)
	_, noKey := p.Remote(wpool.Key{})
	for i, err := range []error{
		negative, noKey, p.Free(make([]byte, 1)), w.Flush(-1), w.Flush(1), w.FlushLocal(-1), w.FlushLocal(1),
		w.Put(r, 8, []byte{1}), w.StartPut(r, -1, []byte{1}), w.Get(make([]byte, 9), r, 0), w.StartGet(nil, r, 9),
	} {
		assert.ErrorIs(t, err, wpool.ErrRange, i)
	}
	assert.NoError(t, w.FlushLocalAll())
}

func TestEveryThreadLevelIsProvided(t *testing.T) {
	paths.Each(t, 2, func(t testing.TB, g launchtest.Group) {
		for level := wpool.ThreadSingle; level <= wpool.ThreadMultiple; level++ {
			p := must(wpool.Open(wpool.WithGroup(g), wpool.WithThreadLevel(level)))
			assert.Equal(t, level, p.ThreadLevel())
			passRound(t, p)
			require.NoError(t, p.Close())
		}
	})
}

func TestAGroupNeedsOnlyBroadcast(t *testing.T) {
	launchtest.InProcess(t, 3, func(t testing.TB, g launchtest.Group) {
		broadcast := func(buf []byte, root int) error {
			all := make([]byte, len(buf)*g.Size())
			err := g.Allgather(all, buf)
			copy(buf, all[root*len(buf):])
			return err
		}
		p := must(wpool.Open(wpool.WithGroup(wpool.GroupFromBroadcast(g.Rank(), g.Size(), broadcast))))
		passRound(t, p)
		require.NoError(t, p.Close())
	})
}

func TestAnUnusedSettingDrawsOneWarningPerJob(t *testing.T) {
	var text bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&text, &slog.HandlerOptions{Level: slog.LevelWarn}))
	launchtest.InProcess(t, 3, func(t testing.TB, g launchtest.Group) {
		p := must(wpool.Open(wpool.WithGroup(g), wpool.WithLogger(logger), wpool.Set("tcp.interface", "eth1"), wpool.Set("shm.queue", "32K")))
		passRound(t, p)
		require.NoError(t, p.Close())
	})
	assert.Equal(t, 1, strings.Count(text.String(), "\n"), text.String())
	assert.Contains(t, text.String(), "rank=0 component=engine keys=[tcp.interface]")
}

func Example() {
	pool := must(wpool.Open())
	defer pool.Close()

	// Every rank exposes some memory, and hands out its key.
	inbox := must(pool.Alloc(5))
	key, keys := must(pool.Expose(inbox)).Key(), make([]byte, pool.Size()*wpool.KeySize)
	if err := pool.Allgather(keys, key[:]); err != nil {
		log.Panic(err)
	}
	next := must(pool.Remote(wpool.Key(keys[(pool.Rank()+1)%pool.Size()*wpool.KeySize:])))

	worker := must(pool.NewWorker())
	fmt.Println(worker.Put(next, 0, []byte("hello")), worker.Flush(next.Rank()), pool.Barrier())
	fmt.Println(string(inbox))
	// Output:
	// <nil> <nil> <nil>
	// hello
}
