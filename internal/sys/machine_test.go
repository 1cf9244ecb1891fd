package sys

import (
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(text+"\n"), 0o644))
	}
	return root
}

func TestFindCgroup(t *testing.T) {
	const (
		v2 = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
		v1 = "31 25 0:27 / /cg/set rw - cgroup cgroup rw,cpuset\n" +
			`32 25 0:28 /docker/a /cg/my\040cpu rw - cgroup cgroup rw,cpu,cpuacct` + "\n"
	)
	for _, c := range []struct {
		name, membership, mounts string
		want                     cgroup
	}{
		{"version 2", "0::/a/b:c", v2, cgroup{[]string{"/sys/fs/cgroup/a/b:c", "/sys/fs/cgroup/a", "/sys/fs/cgroup"}, false}},
		{"a cgroup namespace", "0::/", v2, cgroup{[]string{"/sys/fs/cgroup"}, false}},
		{"outside the namespace", "0::/../b", v2, cgroup{}},
		{"version 1 beside 2", "0::/\n3:cpuset:/x\n2:cpu,cpuacct:/docker/a/job", v2 + v1, cgroup{[]string{"/cg/my cpu/job", "/cg/my cpu"}, true}},
		{"another group's mount", "2:cpu,cpuacct:/docker/ab", v1, cgroup{}},
		{"no /proc", "", "", cgroup{}},
	} {
		assert.Equal(t, c.want, findCgroup("cpu", c.membership, c.mounts), c.name)
	}
}

func TestCgroupV2Limits(t *testing.T) {
	root := tree(t, map[string]string{
		"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000",
		"job/memory.max": "1000", "job/memory.current": "900", "job/step/memory.max": "max",
		"job/memory.stat": "anon 300\nfile 550\nshmem 400\ninactive_file 100\nactive_file 50\nslab_reclaimable 7",
	})
	group := cgroup{dirs: ancestry("/job/step", "/", root)}
	assert.Equal(t, 3, group.cpus())
	bytes, limit := availableMemory("MemAvailable:    8 kB", group)
	assert.EqualValues(t, 257, bytes)
	assert.Contains(t, limit, "job/memory.max")
}

func TestCgroupV1Limits(t *testing.T) {
	root := tree(t, map[string]string{
		"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000", "memory.limit_in_bytes": "9223372036854771712",
		"job/cpu.cfs_quota_us": "50000", "job/cpu.cfs_period_us": "100000",
		"job/memory.limit_in_bytes": "10000", "job/memory.usage_in_bytes": "9000",
		"job/memory.stat": "inactive_file 1\ntotal_inactive_file 2000\ntotal_active_file 1000",
	})
	group := cgroup{ancestry("/job", "/", root), true}
	assert.Equal(t, 1, group.cpus())
	assert.Equal(t, math.MaxInt, cgroup{[]string{root}, true}.cpus())
	bytes, _ := availableMemory("MemAvailable:    8 kB", group)
	assert.EqualValues(t, 4000, bytes)
	bytes, limit := availableMemory("MemFree: 1 kB\nMemAvailable:    2 kB", group)
	assert.EqualValues(t, 2048, bytes)
	assert.Equal(t, "the host's memory", limit)
}

func TestThisMachine(t *testing.T) {
	assert.True(t, 1 <= CPUs() && CPUs() <= runtime.NumCPU())
	available, _ := AvailableMemory()
	assert.True(t, 0 < available && available <= TotalMemory())
}

func TestReadFileReadsItAll(t *testing.T) {
	long := strings.Repeat("x", 20_000)
	assert.Equal(t, long, readFile(tree(t, map[string]string{"f": long})+"/f"))
}

func lower(t *testing.T, resource int, to uint64) {
	t.Helper()
	var old unix.Rlimit
	require.NoError(t, unix.Getrlimit(resource, &old))
	require.NoError(t, unix.Setrlimit(resource, &unix.Rlimit{Cur: min(to, old.Max), Max: old.Max}))
	t.Cleanup(func() { require.NoError(t, unix.Setrlimit(resource, &old)) })
}

func TestExplainNamesTheLimit(t *testing.T) {
	assert.NoError(t, Explain(nil))
	assert.Equal(t, io.EOF, Explain(io.EOF))
	assert.ErrorContains(t, Explain(unix.ENFILE), "fs.file-max")

	t.Run("descriptors", func(t *testing.T) {
		lower(t, unix.RLIMIT_NOFILE, 3)
		_, err := os.Open(".")
		err = Explain(fmt.Errorf("again: %w", Explain(err)))
		assert.ErrorIs(t, err, unix.EMFILE)
		assert.EqualError(t, err, "again: open .: too many open files (ulimit -n is 3)")
	})
	t.Run("address space", func(t *testing.T) {
		lower(t, unix.RLIMIT_AS, 1<<46)
		if AddressSpaceLimit() != 1<<46 {
			t.Skip("cannot set ulimit -v here")
		}
		_, err := unix.Mmap(-1, 0, 1<<46, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		assert.ErrorIs(t, Explain(err), unix.ENOMEM)
		assert.Regexp(t, `ulimit -v is 68719476736 KiB, of which [1-9]\d+ are in use`, Explain(err))
	})
}

// inChild reports whether this is the process that the calling test should do its work in.
// If not, it runs the test again in a new process and returns what that printed.
func inChild(t *testing.T, attr *syscall.SysProcAttr) (child bool, output string, err error) {
	const variable = "FARSIDE_TEST_SYS_CHILD"
	if os.Getenv(variable) != "" {
		return true, "", nil
	}
	// The kernel could not execute this binary, and qemu-user can deadlock in the fork before finding that out.
	if emulator := os.Getenv("FARSIDE_TEST_EXEC"); emulator != "" {
		t.Skipf("this binary runs under %s", emulator)
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), variable+"=1"), attr
	out, err := cmd.CombinedOutput()
	if cmd.Process == nil {
		t.Skipf("cannot start such a process here: %v", err)
	}
	return false, string(out), err
}

// spareTheRuntimeNewMappings is for a process that is about to use them up: Go's runtime dies if it
// cannot map the heap profiler's table, a thread's stack or more heap.
func spareTheRuntimeNewMappings() {
	runtime.MemProfileRate = 0
	var held, done sync.WaitGroup
	const threads = 8
	held.Add(threads)
	for range threads {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			held.Done()
			held.Wait()
			_ = memoryLimits()
		})
	}
	done.Wait()
	runtime.GC()
}

func TestExplainNamesTheMappingLimit(t *testing.T) {
	most, _ := number(readFile("/proc/sys/vm/max_map_count"))
	if most == 0 || most > 1<<17 || RaceEnabled {
		t.Skipf("needs a small vm.max_map_count (it is %d), and no race detector, which maps as it goes", most)
	}
	child, out, err := inChild(t, nil)
	if !child {
		require.NoError(t, err, out)
		assert.Contains(t, out, fmt.Sprintf("vm.max_map_count is %d, and this process has reached it", most))
		return
	}
	spareTheRuntimeNewMappings()
	page := os.Getpagesize()
	mem, err := unix.Mmap(-1, 0, int(most+2)*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	for off := 0; err == nil; off += 2 * page {
		err = unix.Mprotect(mem[off:off+page], unix.PROT_READ)
	}
	err = Explain(err)
	require.NoError(t, unix.Munmap(mem))
	fmt.Println(err)
}

func TestMachineIDFollowsTheNetworkNamespace(t *testing.T) {
	id := fmt.Sprintf("id %x\n", MachineID())
	child, out, err := inChild(t, nil)
	if child {
		fmt.Print(id)
		return
	}
	require.NoError(t, err, out)
	assert.Contains(t, out, id)
	_, out, err = inChild(t, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET})
	require.NoError(t, err, out)
	assert.NotContains(t, out, id)
}
